#include "cpu/dpa/embedding_tables.h"

#include <algorithm>
#include <map>

#include "cpu/embeddings/network.h"

namespace dprun {
namespace {

template <class T>
T* row_of(const Matrix<T>& matrix, int row) {
  return matrix.data + row * matrix.row_stride;
}

}  // namespace

template <class T>
EmbeddingTables<T>::EmbeddingTables(Handover& handover, InstructionSet isa)
    : kernels_(isa.kernels<T>()),
      channels_(handover["channels"].integer(1)),
      count_(handover["other_inputs"].length(0, 2)),
      n_other_inputs_(handover["other_inputs"].length(1, 2)),
      other_inputs_(handover["other_inputs"].numbers({count_, n_other_inputs_})) {
  embeddings_ =
      make_embeddings(read_functions(handover["functions"], 1 + n_other_inputs_, channels_),
                      channels_, network_loader(isa.kernels<double>()));
  for (double function : handover["which"].numbers({count_})) {
    embedding_of_.push_back(embeddings_.at(size_t(function)).get());
  }
  handover.require_all_read();
  for (int table = 0; table < count_; ++table) {
    const Curve curve = wide_curve(*embedding_of_[table], channels_, other_inputs_of(table));
    tables_.emplace_back(curve, Packing<T>{&kernels_, channels_});
  }
}

template <class T>
void EmbeddingTables<T>::evaluate(const Lookups<T>& lookups, Readers& readers) const {
  readers.resize(count_);
  std::map<int, std::vector<int>> without_piece;
  for (int point = 0; point < lookups.x.rows; ++point) {
    const T x = *row_of(lookups.x, point);
    const int table = int(*row_of(lookups.tables, point));
    TableReader<T>& reader = readers.at(table);
    if (!reader.table()) reader = TableReader<T>(&tables_[table], Gate<T>());
    const auto* entry = reader.piece_at(wide_interval_of(x));
    if (!entry) {
      without_piece[table].push_back(point);
      continue;
    }
    const PieceView<T>& piece = entry->view;
    const T t = (x - piece.middle) * piece.scale;
    kernels_.matrices.piece_row(piece.by_channel, channels_, t, piece.scale,
                                row_of(lookups.values, point), row_of(lookups.slopes, point));
  }
  for (const auto& [table, points] : without_piece) evaluate_exactly(lookups, table, points);
}

// Runs the function itself for some points of one table.
template <class T>
void EmbeddingTables<T>::evaluate_exactly(const Lookups<T>& lookups, int table,
                                          const std::vector<int>& points) const {
  std::vector<double> inputs;
  for (int point : points) inputs.push_back(*row_of(lookups.x, point));
  const Samples exact = embedding_of_[table]->evaluate(inputs, other_inputs_of(table));
  for (size_t k = 0; k < points.size(); ++k) {
    std::copy_n(&exact.values[k * channels_], channels_, row_of(lookups.values, points[k]));
    std::copy_n(&exact.slopes[k * channels_], channels_, row_of(lookups.slopes, points[k]));
  }
}

template class EmbeddingTables<float>;
template class EmbeddingTables<double>;

}  // namespace dprun
