// Embedding tables for the DPA engine.
//
// The fused engine sums over neighbours before it applies a table. DPA needs each neighbour's
// value.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "core/handover.h"
#include "cpu/embeddings/growing_table.h"
#include "cpu/kernels/isa.h"

namespace dprun {

// These are some points to look up, and the arrays for the results.
template <class T>
struct Lookups {
  Matrix<T> x;       // [points][1]
  Matrix<T> tables;  // [points][1]: the number of each point's table
  Matrix<T> values;  // [points][channels]
  Matrix<T> slopes;  // [points][channels]
};

// This holds embedding functions as tables of their first input x. Each table is of one function,
// with one row of its other inputs.
template <class T>
class EmbeddingTables {
 public:
  EmbeddingTables(Handover& handover, InstructionSet isa);

  // A thread has a reader for each table. They start as an empty list.
  using Readers = std::vector<TableReader<T>>;

  // Stores the value and the slope of each point. Any number of threads may call it at once.
  void evaluate(const Lookups<T>& lookups, Readers& readers) const;

 private:
  const double* other_inputs_of(size_t table) const {
    return other_inputs_.data() + table * n_other_inputs_;
  }
  void evaluate_exactly(const Lookups<T>& lookups, int table, const std::vector<int>& points) const;

  const Kernels<T>& kernels_;
  int channels_;
  int count_;
  int n_other_inputs_;
  std::vector<double> other_inputs_;  // [count_][n_other_inputs_]
  Embeddings embeddings_;
  std::vector<const Embedding*> embedding_of_;  // [count_]
  mutable std::deque<GrowingTable<T>> tables_;  // [count_]
};

}  // namespace dprun
