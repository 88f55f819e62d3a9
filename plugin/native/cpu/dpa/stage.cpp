#include "cpu/dpa/stage.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "core/buffer.h"

namespace dprun {
namespace {

// A block has enough atoms to make up for reading large weights, and a multiple of the rows that a
// product takes at once.
constexpr int kBlockAtoms = 48;

// The next unit is fetched in the first half of this one, so that the last lines have time to come.
constexpr int kHaste = 2;
static_assert(sizeof(CacheLine) == kCacheLineBytes);

// These are the places of a sum's further results.
constexpr int kTotal = 1;
constexpr int kTally = 2;

using Sizes = std::vector<int>;

int size_of(Length length, const Sizes& sizes) { return length.factor * sizes[length.symbol]; }
bool is_one(Length length) { return length.symbol == kSymbolOfOne && length.factor == 1; }

void require(bool condition, const char* problem) {
  if (!condition) throw std::out_of_range(problem);
}

// Returns the row of a table that an index names. Indices are stored as all other values are.
template <class T>
T* row_named(const Matrix<T>& table, const Matrix<T>& indices, int place) {
  const T index = indices.data[place * indices.row_stride];
  require(index >= 0 && index < table.rows, "an index is out of range");
  return table.data + ptrdiff_t(index) * table.row_stride;
}

// Copies values in row-major order between matrices that may differ in shape.
template <class T>
void copy(const MatrixKernels<T>& kernels, const Matrix<T>& from, const Matrix<T>& to, bool adds) {
  int to_row = 0;
  int to_column = 0;
  for (int row = 0; row < from.rows; ++row) {
    for (int column = 0; column < from.columns;) {
      const int length = std::min(from.columns - column, to.columns - to_column);
      kernels.move_row(from.data + row * from.row_stride + column, length,
                       to.data + to_row * to.row_stride + to_column, adds);
      column += length;
      to_column += length;
      if (to_column == to.columns) {
        to_column = 0;
        ++to_row;
      }
    }
  }
}

// Tells whether an instruction needs the values that one of its operands has before it.
template <class T>
bool is_read(const Instruction<T>& instruction, int operand) {
  const bool is_tally = instruction.operation == Operation::sum && operand == kTally;
  return operand >= instruction.n_results || instruction.adds || is_tally;
}

// Returns the multiplications during which an instruction can fetch ahead.
template <class T>
double work_of(const Instruction<T>& instruction, const Matrix<T>* operands) {
  const double n_values = double(operands[0].rows) * operands[0].columns;
  if (instruction.operation == Operation::product) return n_values * operands[1].columns;
  const bool is_activation = instruction.operation == Operation::function &&
                             instruction.function.kind == FunctionKind::activation;
  return is_activation ? n_values * kWorkOfAFunction : 0;
}

}  // namespace

// This is one call of a stage. It holds the scratch, and where each operand lies for the atom.
template <class T>
class Stage<T>::Call {
 public:
  Call(const Stage& stage, const Workload<T>& work)
      : stage_(stage), work_(work), sizes_(kFixedSymbols + work.n_counts) {
    sizes_[kSymbolOfOne] = 1;
    sizes_[kSymbolOfAtoms] = kBlockAtoms;
    for (int atom = work.first_atom; atom < work.end_atom; ++atom) {
      for (int k = 0; k < work.n_counts; ++k) {
        const int count = work.counts[ptrdiff_t(atom) * work.n_counts + k];
        require(count >= 0, "a count is negative");
        sizes_[kFixedSymbols + k] = std::max(sizes_[kFixedSymbols + k], count);
      }
    }
    make_room();
  }

  void run() {
    const int step = stage_.unit_ == kSymbolOfAtoms ? kBlockAtoms : 1;
    for (int atom = work_.first_atom; atom < work_.end_atom; atom += step) {
      sizes_[kSymbolOfAtoms] = std::min(step, work_.end_atom - atom);
      std::copy_n(work_.counts + ptrdiff_t(atom) * work_.n_counts, work_.n_counts,
                  sizes_.begin() + kFixedSymbols);
      locate_operands(atom);
      const int repeats = stage_.unit_ < kFixedSymbols ? 1 : sizes_[stage_.unit_];
      for (int edge = 0; edge < repeats; ++edge) {
        look_ahead(atom, edge);
        const Matrix<T>* operands = matrices_.data();
        for (const Instruction<T>& instruction : stage_.instructions_) {
          execute(instruction, operands);
          operands += instruction.operands.size();
        }
        for (const auto& [matrix, distance] : moving_) matrix->data += distance;
      }
    }
  }

 private:
  static constexpr int kLine = kCacheLineBytes / sizeof(T);

  // Lays out the scratch and checks the arrays, for the largest sizes of the workload.
  void make_room() {
    std::vector<size_t> slot_sizes;
    size_t n_operands = 0;
    for (const Instruction<T>& instruction : stage_.instructions_) {
      n_operands += instruction.operands.size();
      for (const Operand& operand : instruction.operands) {
        const Place& place = operand.place;
        const int rows = size_of(place.rows, sizes_);
        const int columns = size_of(place.columns, sizes_);
        if (place.kind != PlaceKind::scratch) {
          check_array(place, rows, columns);
          if (is_read(instruction, int(&operand - instruction.operands.data()))) note_stream(place);
          continue;
        }
        size_t& size = with_room(slot_sizes, place.number + 1)[place.number];
        size = std::max(size, size_t(rows) * round_up(columns, kLine));
      }
    }
    matrices_.resize(n_operands);

    size_t total = 0;
    for (size_t size : slot_sizes) {
      slot_starts_.push_back(total);
      total += size + kLine;  // A kernel may read past the end.
    }
    thread_local Buffer<T> scratch;
    scratch_ = with_room(scratch, total);
  }

  const Slab<T>& slab_of(const Place& place) const {
    return (place.kind == PlaceKind::constant ? stage_.constants_ : work_.arrays).at(place.number);
  }

  void check_array(const Place& place, int rows, int columns) const {
    const Slab<T>& slab = slab_of(place);
    if (place.kind == PlaceKind::of_edge) rows *= sizes_[stage_.unit_];
    if (place.rows.symbol == kSymbolOfAtoms) rows = place.rows.factor;
    const bool is_shared =
        place.kind == PlaceKind::constant || place.kind == PlaceKind::whole_array;
    require(is_shared || work_.end_atom <= slab.n_atoms, "an array has too few atoms");
    require(rows <= slab.rows && columns <= slab.stride, "an array is too small");
    require(slab.stride % kLine == 0, "an array is not padded");
  }

  // The matrices of each unit in turn come from memory, which is slow unless they are asked for
  // early. Those that are only stored to are faster if they are not.
  void note_stream(const Place& place) {
    const bool moves = place.kind == PlaceKind::of_atom || place.kind == PlaceKind::of_edge;
    const auto is_the_same = [&](const Place* other) {
      return other->number == place.number && other->kind == place.kind;
    };
    if (!moves || stage_.unit_ == kSymbolOfAtoms) return;
    if (std::none_of(streams_.begin(), streams_.end(), is_the_same)) streams_.push_back(&place);
  }

  // Lists the cache lines of the next unit, taking it to be as large as this one. Where the units
  // are edges, each also takes one row of the next atom's own matrices.
  void look_ahead(int atom, int edge) {
    const bool takes_edges = stage_.unit_ >= kFixedSymbols;
    const bool is_last_edge = !takes_edges || edge + 1 == sizes_[stage_.unit_];
    CacheLines* end = with_room(lines_, streams_.size());
    ptrdiff_t n_lines = 0;
    for (const Place* place : streams_) {
      const Slab<T>& slab = work_.arrays[place->number];
      int next_atom = atom + 1;
      ptrdiff_t first_row = 0;
      ptrdiff_t rows = size_of(place->rows, sizes_);
      if (place->kind == PlaceKind::of_edge && !is_last_edge) {
        next_atom = atom;
        first_row = (edge + 1) * rows;
      } else if (place->kind == PlaceKind::of_atom && takes_edges) {
        first_row = edge;
        rows = edge < rows ? 1 : 0;
      }
      if (next_atom == work_.end_atom || rows == 0) continue;

      const T* first = slab.data + (ptrdiff_t(next_atom) * slab.rows + first_row) * slab.stride;
      *end = {reinterpret_cast<const CacheLine*>(first), rows * slab.stride / kLine};
      n_lines += end->count;
      ++end;
    }
    lookahead_ = {lines_.data(), end, float(kHaste * n_lines / work_of_unit_)};
  }

  void locate_operands(int atom) {
    moving_.clear();
    work_of_unit_ = 1;
    Matrix<T>* matrix = matrices_.data();
    for (const Instruction<T>& instruction : stage_.instructions_) {
      const Matrix<T>* operands = matrix;
      for (const Operand& operand : instruction.operands) locate(operand, atom, *matrix++);
      work_of_unit_ += work_of(instruction, operands);
    }
  }

  void locate(const Operand& operand, int atom, Matrix<T>& matrix) {
    const Place& place = operand.place;
    ptrdiff_t stride = 0;
    if (place.kind == PlaceKind::scratch) {
      stride = round_up(size_of(place.columns, sizes_), kLine);
      matrix.data = scratch_ + slot_starts_[place.number];
    } else {
      const Slab<T>& slab = slab_of(place);
      stride = slab.stride;
      matrix.data = slab.data;
      if (place.kind == PlaceKind::whole_array) {
        matrix = {slab.data, int(slab.n_atoms), size_of(place.columns, sizes_), stride, 1};
        return;
      }
      if (place.kind != PlaceKind::constant) matrix.data += atom * stride * slab.rows;
    }
    if (place.kind == PlaceKind::of_edge) {
      moving_.emplace_back(&matrix, stride * size_of(place.rows, sizes_));
    }
    matrix.data += operand.first_row * stride + operand.first_column;
    matrix.rows = size_of(operand.rows, sizes_);
    matrix.columns = size_of(operand.columns, sizes_);
    matrix.row_stride = is_one(operand.rows) ? 0 : operand.is_flipped ? 1 : stride;
    matrix.column_stride = is_one(operand.columns) ? 0 : operand.is_flipped ? stride : 1;
  }

  void execute(const Instruction<T>& instruction, const Matrix<T>* results) {
    const MatrixKernels<T>& kernels = stage_.kernels_;
    const Matrix<T>& result = results[0];
    const Matrix<T>* inputs = results + instruction.n_results;
    const int n_inputs = int(instruction.operands.size()) - instruction.n_results;
    switch (instruction.operation) {
      case Operation::sum: {
        Sum<T> sum;
        sum.rows = size_of(instruction.rows, sizes_);
        sum.columns = size_of(instruction.columns, sizes_);
        sum.reduction = instruction.reduction;
        sum.n_terms = int(instruction.terms.size());
        sum.terms = instruction.terms.data();
        sum.factors = inputs;
        sum.total = instruction.n_results > kTotal ? results + kTotal : nullptr;
        sum.tally = instruction.n_results > kTally ? results + kTally : nullptr;
        return kernels.sum(sum, result, instruction.adds);
      }
      case Operation::product:
        return kernels.product({inputs[0], inputs[1], n_inputs - 2, inputs + 2, &lookahead_},
                               result, instruction.adds);
      case Operation::function:
        return kernels.function(instruction.function, inputs[0], result,
                                instruction.n_results > 1 ? results + 1 : nullptr, lookahead_);
      case Operation::softmax:
        return kernels.softmax(inputs[0], n_inputs > 1 ? inputs + 1 : nullptr, result);
      case Operation::transpose:
        return kernels.transpose(inputs[0], result);
      case Operation::copy:
        return copy(kernels, inputs[0], result, instruction.adds);
      case Operation::gather:
        for (int row = 0; row < result.rows; ++row) {
          kernels.move_row(row_named(inputs[0], inputs[1], row), result.columns,
                           result.data + row * result.row_stride, /*adds=*/false);
        }
        return;
      case Operation::scatter:
        for (int row = 0; row < inputs[0].rows; ++row) {
          kernels.move_row(inputs[0].data + row * inputs[0].row_stride, result.columns,
                           row_named(result, inputs[1], row), /*adds=*/true);
        }
        return;
      case Operation::look_up:
        return instruction.tables->evaluate({inputs[0], inputs[1], results[0], results[1]},
                                            readers_[&instruction]);
    }
  }

  const Stage& stage_;
  const Workload<T>& work_;
  Sizes sizes_;  // the present value of each symbol
  T* scratch_ = nullptr;
  std::vector<size_t> slot_starts_;
  std::vector<Matrix<T>> matrices_;  // the operands of all instructions, in order
  std::vector<std::pair<Matrix<T>*, ptrdiff_t>> moving_;  // those that move on with each edge
  std::vector<const Place*> streams_;  // the arrays in which each unit has a part of its own
  std::vector<CacheLines> lines_;
  Lookahead lookahead_ = {};
  double work_of_unit_ = 1;  // that of the kernels which fetch ahead
  std::map<const Instruction<T>*, typename EmbeddingTables<T>::Readers> readers_;
};

template <class T>
Stage<T>::Stage(int unit, std::vector<Instruction<T>> instructions, std::vector<Slab<T>> constants)
    : kernels_(choose_instruction_set().kernels<T>().matrices),
      unit_(unit),
      instructions_(std::move(instructions)),
      constants_(std::move(constants)) {}

template <class T>
void Stage<T>::run(const Workload<T>& workload) const {
  const FlushSubnormals flush;
  Call(*this, workload).run();
}

template class Stage<float>;
template class Stage<double>;

}  // namespace dprun
