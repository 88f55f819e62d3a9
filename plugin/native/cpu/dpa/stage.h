// Runs one stage of a DPA model's plan: a list of instructions on small matrices, for each atom.
//
// dprun/engines/plans/ makes the plans, and its instructions.py explains the fields of these
// structs. A stage knows nothing of any model.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cpu/dpa/embedding_tables.h"
#include "cpu/kernels/isa.h"

namespace dprun {

struct Length {
  int symbol;
  int factor;
};

// These symbols have fixed meanings. Each further one counts the edges of one neighbourhood.
constexpr int kSymbolOfOne = 0;
constexpr int kSymbolOfAtoms = 1;
constexpr int kFixedSymbols = 2;

enum class PlaceKind { scratch, constant, whole_array, of_atom, of_edge };

struct Place {
  PlaceKind kind;
  int number;
  Length rows;
  Length columns;
};

struct Operand {
  Place place;
  int first_row;
  int first_column;
  Length rows;
  Length columns;
  bool is_flipped;
};

enum class Operation { sum, product, function, softmax, transpose, copy, gather, scatter, look_up };

template <class T>
struct Instruction {
  Operation operation;
  int n_results;
  std::vector<Operand> operands;  // the results, and then the inputs
  bool adds;
  Length rows;  // of a sum's terms
  Length columns;
  Reduction reduction;
  std::vector<SumTerm<T>> terms;
  Pointmap<T> function;
  std::shared_ptr<EmbeddingTables<T>> tables;
};

// This points to a dense array [atoms][rows][stride]. A constant has a single atom.
template <class T>
struct Slab {
  T* data;
  int64_t n_atoms;
  int rows;
  int stride;
};

// This is what one call of a stage works on.
template <class T>
struct Workload {
  std::vector<Slab<T>> arrays;
  const int32_t* counts;  // [atoms][n_counts]: the values of the further symbols
  int n_counts;
  int first_atom;
  int end_atom;
};

// Any number of threads may run a stage at once, on different atoms.
template <class T>
class Stage {
 public:
  // `unit` is the symbol of what the stage takes at a time: one atom, a block of atoms, or one of
  // the edges that the symbol counts.
  Stage(int unit, std::vector<Instruction<T>> instructions, std::vector<Slab<T>> constants);

  // Throws if an array is too small for the workload, or an index is out of range.
  void run(const Workload<T>& workload) const;

 private:
  class Call;

  const MatrixKernels<T>& kernels_;
  int unit_;
  std::vector<Instruction<T>> instructions_;
  std::vector<Slab<T>> constants_;
};

}  // namespace dprun
