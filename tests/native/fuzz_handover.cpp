// Any hand-over for the fused engine must be refused, or give an engine that can be used.
#include <algorithm>
#include <cstring>
#include <random>
#include <string_view>
#include <vector>

#include "dprun.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// Mostly it changes one number of one field, since a changed length is refused at once.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<std::pair<size_t, size_t>> fields;
  uint64_t length;
  for (size_t at = 0; at + 8 <= size; at += 8 + length) {
    std::memcpy(&length, data + at, 8);
    if (length > size - at - 8) break;
    if (length >= 8) fields.emplace_back(at + 8, length / 8);
  }
  if (fields.empty() || random() % 5 == 0) return LLVMFuzzerMutate(data, size, most);
  constexpr double values[] = {0, 1, -1, 2, 3, 8, 17, 0.5, 1e-300, 1e-9, 1e6, 1e30, 1e300, -1e300};
  const auto [start, count] = fields[random() % fields.size()];
  std::memcpy(data + start + 8 * (random() % count), &values[random() % std::size(values)], 8);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // The other kind names a library to load, so it is only ever taken from our own reader.
  if (bytes.find("python") != bytes.npos) return 0;
  dprun_engine* engine;
  dprun_error error;
  if (dprun_open(bytes.data(), size, &engine, &error)) return 0;

  // The last atom is a ghost, and the second is closer to the first than any table reaches.
  constexpr int n_local = 4, n_all = 5;
  const double positions[] = {0, 0, 0, 0.2, 0.1, 0, 2.4, 0.3, 0, 0, 2.6, 1, -2, -1, 3};
  const int32_t last = engine->info.n_types - 1, types[] = {0, last, last, 0, 0};
  const int32_t rows[n_local][4] = {{1, 2, 3, 4}, {0, 2, 3, 4}, {0, 1, 3, 4}, {0, 1, 2, 4}};
  const int32_t counts[] = {4, 4, 4, 4}, *indices[] = {rows[0], rows[1], rows[2], rows[3]};
  const dprun_list list = {counts, indices, ~0, 1};
  const dprun_info& info = engine->info;
  const std::vector<double> parameters(
      std::max({1, info.n_fparam, n_local * info.n_aparam, info.n_charge_spin}), 0.5);
  dprun_input input = {};
  input.n_local = n_local;
  input.n_all = n_all;
  input.positions = positions;
  input.types = types;
  input.list = &list;
  input.fparam = input.aparam = input.charge_spin = parameters.data();
  double forces[3 * n_all], energies[n_local], virials[9 * n_all];
  dprun_output output = {0, {}, forces, energies, virials, {}};
  engine->evaluate(engine, &input, &output, &error);
  engine->close(engine);
  return 0;
}
