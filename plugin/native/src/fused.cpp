// Shares the atoms out among threads, and takes each block from neighbour list to forces.
//
// The shares are fixed by the input and each thread has its own sums, which are added in order. So
// the same input and thread count give the same bits.
#include "fused.h"

#include <algorithm>
#include <array>
#include <deque>

#include "descriptor.h"
#include "fitting.h"
#include "handover.h"
#include "isa.h"
#include "thread_pool.h"

namespace dprun {
namespace {

// Atoms in a block: enough to repay reading the fitting net from beyond L2, and few enough for a
// layer's inputs and outputs to stay in it.
template <class T>
constexpr int kBlockAtoms = 768 / sizeof(T);

// Atoms of one type.
struct Block {
  int type;
  const int32_t* atoms;
  int count;
};

template <class T>
struct alignas(64) Worker {
  explicit Worker(const Descriptor<T>& shared) : descriptor(shared) {}

  std::vector<Block> blocks;
  DescriptorBlock<T> descriptor;
  typename Fitting<T>::Workspace fitting;
  Buffer<T> parameters;
  std::array<double, kBlockAtoms<T>> energies;

  double energy;
  std::array<double, 9> virial;
  dprun_overflow overflow;
  // The first worker adds straight to the output, and leaves these empty.
  std::vector<double> forces;
  std::vector<double> atom_virial;
};

template <class T>
class FusedEngine final : public Engine {
 public:
  FusedEngine(EngineInfo declared, Model model, const InstructionSet& isa, int threads)
      : Engine(std::move(declared)),
        kernels_(isa.kernels<T>()),
        threads_(threads),
        descriptor_(std::move(model.descriptor), isa),
        parameter_mean_(std::move(model.parameter_mean)),
        parameter_inverse_std_(std::move(model.parameter_inverse_std)),
        atoms_of_type_(model.n_types) {
    const std::vector<Chunk> chunks = descriptor_.chunks();
    for (FittingModel& fitting : model.fittings) {
      fittings_.emplace_back(std::move(fitting), chunks, int(parameter_mean_.size()), kernels_);
    }
  }

 private:
  void compute(const dprun_input& input, dprun_output& output) override {
    sort_by_type(input);
    const int n_workers = share_out();
    if (output.atom_energy) std::fill_n(output.atom_energy, input.n_local, 0.0);
    pool_.run(n_workers, [&](int k) { work(workers_[k], k == 0, input, output); });
    if (n_workers > 1) {
      pool_.run(n_workers, [&](int k) {
        add_up(&Worker<T>::forces, output.forces, k, n_workers);
        if (output.atom_virial) add_up(&Worker<T>::atom_virial, output.atom_virial, k, n_workers);
      });
    }

    output.energy = 0;
    output.overflow = {};
    std::fill_n(output.virial, 9, 0.0);
    for (int k = 0; k < n_workers; ++k) {
      output.energy += workers_[k].energy;
      for (int c = 0; c < 9; ++c) output.virial[c] += workers_[k].virial[c];
      note_overflow(output.overflow, workers_[k].overflow);
    }
  }

  void sort_by_type(const dprun_input& input) {
    for (std::vector<int32_t>& atoms : atoms_of_type_) atoms.clear();
    std::vector<bool> present(info.n_types);
    for (int32_t atom = 0; atom < input.n_all; ++atom) {
      const int type = input.types[atom];
      if (type < 0) continue;
      present[type] = true;
      if (atom < input.n_local) atoms_of_type_[type].push_back(atom);
    }
    descriptor_.prepare(present);
  }

  // Gives each worker an equal share of each type's tiles, and returns how many have work.
  int share_out() {
    const int tile = kernels_.tile;
    int all_tiles = 0;
    for (const auto& atoms : atoms_of_type_) all_tiles += divide_up(int(atoms.size()), tile);
    const int n_workers = std::clamp(all_tiles, 1, threads_);
    while (int(workers_.size()) < n_workers) workers_.emplace_back(descriptor_);
    for (Worker<T>& worker : workers_) worker.blocks.clear();

    int next = 0;  // the worker whose turn it is to take a spare tile
    for (int type = 0; type < info.n_types; ++type) {
      const std::vector<int32_t>& atoms = atoms_of_type_[type];
      const int n_atoms = int(atoms.size()), n_tiles = divide_up(n_atoms, tile);
      for (int k = 0, first = 0; k < n_workers; ++k) {
        int share = n_tiles / n_workers + (k < n_tiles % n_workers);
        for (int blocks = divide_up(share, kBlockAtoms<T> / tile); blocks > 0; --blocks) {
          const int tiles = divide_up(share, blocks),
                    count = std::min(tiles * tile, n_atoms - first);
          workers_[(next + k) % n_workers].blocks.push_back({type, &atoms[first], count});
          first += count;
          share -= tiles;
        }
      }
      next = (next + n_tiles) % n_workers;
    }
    return n_workers;
  }

  void work(Worker<T>& worker, bool first, const dprun_input& input, dprun_output& output) const {
    const FlushSubnormals flush;
    const auto zeroed = [&](double* shared, std::vector<double>& own, size_t width) {
      if (!shared) return shared;
      if (!first) own.resize(width * input.n_all);
      double* sums = first ? shared : own.data();
      std::fill_n(sums, width * input.n_all, 0.0);
      return sums;
    };
    const ForceSums sums = {0, zeroed(output.forces, worker.forces, 3), worker.virial.data(),
                            zeroed(output.atom_virial, worker.atom_virial, 9)};
    worker.energy = 0;
    worker.virial = {};
    worker.overflow = {};

    for (const Block& block : worker.blocks) {
      const Fitting<T>& fitting = fittings_[block.type];
      if (fitting.is_constant()) {
        worker.energies.fill(fitting.offset());
      } else {
        worker.descriptor.forward(input, block.type, block.atoms, block.count, worker.overflow);
        fitting.run(worker.descriptor, parameters_of(block, input, worker.parameters), block.count,
                    worker.energies.data(), worker.fitting);
        worker.descriptor.backward(sums);
      }
      double block_energy = 0;
      for (int k = 0; k < block.count; ++k) {
        block_energy += worker.energies[k];
        if (output.atom_energy) output.atom_energy[block.atoms[k]] = worker.energies[k];
      }
      worker.energy += block_energy;
    }
  }

  // The normalised fparam and aparam of a block.
  Tiles<T> parameters_of(const Block& block, const dprun_input& input, Buffer<T>& buffer) const {
    const int tile = kernels_.tile, n_parameters = int(parameter_mean_.size());
    const Tiles<T> tiles = tiles_in(buffer, kernels_, n_parameters, divide_up(block.count, tile));
    for (int p = 0; p < n_parameters; ++p) {
      for (int k = 0; k < block.count; ++k) {
        const double value =
            p < info.n_fparam
                ? input.fparam[p]
                : input.aparam[size_t(block.atoms[k]) * info.n_aparam + p - info.n_fparam];
        tiles.data[k / tile * tiles.stride + p * tile + k % tile] =
            T((value - parameter_mean_[p]) * parameter_inverse_std_[p]);
      }
    }
    return tiles;
  }

  // Adds one part of the other workers' sums to the first worker's.
  void add_up(std::vector<double> Worker<T>::* sums, double* total, int part, int n_workers) const {
    for (int k = 1; k < n_workers; ++k) {
      const std::vector<double>& values = workers_[k].*sums;
      const size_t end = values.size() * (part + 1) / n_workers;
      for (size_t i = values.size() * part / n_workers; i < end; ++i) total[i] += values[i];
    }
  }

  size_t bytes_held() const override {
    size_t bytes = descriptor_.memory_bytes();
    for (const Fitting<T>& fitting : fittings_) bytes += fitting.memory_bytes();
    for (const auto& atoms : atoms_of_type_) bytes += bytes_of(atoms);
    for (const Worker<T>& worker : workers_) {
      bytes += worker.descriptor.memory_bytes() + worker.fitting.memory_bytes() +
               bytes_of(worker.parameters, worker.forces, worker.atom_virial);
    }
    return bytes;
  }

  const Kernels<T>& kernels_;
  const int threads_;
  Descriptor<T> descriptor_;
  std::vector<Fitting<T>> fittings_;
  std::vector<double> parameter_mean_;
  std::vector<double> parameter_inverse_std_;
  std::vector<std::vector<int32_t>> atoms_of_type_;
  std::deque<Worker<T>> workers_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Engine> open_fused(HandoverReader& reader) {
  EngineInfo info = read_info(reader);
  const std::string precision = reader.text();
  reader.require(precision == "float32" || precision == "float64");
  const int threads = reader.integer(1);
  Model model = read_model(reader, info.n_types, info.n_fparam + info.n_aparam);
  const InstructionSet isa = choose_instruction_set();
  info.summary = "fused engine, cpu (" + std::string(isa.name) + "), " + precision + ", " +
                 std::to_string(threads) + (threads == 1 ? " thread" : " threads");
  if (precision == "float32") {
    return std::make_unique<FusedEngine<float>>(std::move(info), std::move(model), isa, threads);
  }
  return std::make_unique<FusedEngine<double>>(std::move(info), std::move(model), isa, threads);
}

}  // namespace dprun
