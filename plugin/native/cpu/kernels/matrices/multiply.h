// The product of two small matrices, neither of which is packed.
#pragma once

#include "cpu/kernels/matrices/moves.h"
#include "cpu/kernels/matrices/sums.h"
#include "cpu/kernels/matrices/table.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

// A panel of the result is at most so many vectors wide.
constexpr int kWidestPanel = DPRUN_VECTOR_BYTES == 64 ? 4 : 3;

// Computes the result's corner of Rows rows and Vectors vectors, from a row and a column on.
template <int Rows, int Vectors, class T>
DPRUN_INLINE void multiply_corner(const Product<T>& product, int row, int column,
                                  const Matrix<T>& result, bool adds) {
  // A last addend of one row, such as a bias, is what the sums start from.
  int n_addends = product.n_addends;
  Vec<T> start[Vectors] = {};
  if (n_addends > 0 && product.addends[n_addends - 1].row_stride == 0) {
    each_vector<Vectors>(product.addends[--n_addends], {0, column, false},
                         [&](int v, Vec<T> x) { start[v] = x; });
  }
  Vec<T> sums[Vectors][Rows];
  DPRUN_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    DPRUN_UNROLL
    for (int r = 0; r < Rows; ++r) sums[v][r] = start[v];
  }
  const T* a_rows[Rows];
  DPRUN_UNROLL
  for (int r = 0; r < Rows; ++r) a_rows[r] = product.a.data + (row + r) * product.a.row_stride;
  const T* b = product.b.data + column;
  const ptrdiff_t a_step = product.a.column_stride;
  const ptrdiff_t b_step = product.b.row_stride;

  ptrdiff_t at = 0;
#pragma GCC unroll 2
  for (int k = product.a.columns; k > 0; --k) {
    DPRUN_UNROLL
    for (int r = 0; r < Rows; ++r) {
      DPRUN_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[v][r] += a_rows[r][at] * load(b + v * kLanes<T>);
    }
    at += a_step;
    b += b_step;
  }

  const auto add = [&](const Matrix<T>& addend) __attribute__((always_inline)) {
    DPRUN_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Strip strip = {row, column + v * kLanes<T>, true};
      each_vector<Rows>(addend, strip, [&](int r, Vec<T> x) { sums[v][r] += x; });
    }
  };
  for (int k = adds ? -1 : 0; k < n_addends; ++k) add(k < 0 ? result : product.addends[k]);

  T* target = result.data + row * result.row_stride + column;
  const ptrdiff_t target_step = result.row_stride;
  DPRUN_UNROLL
  for (int r = 0; r < Rows; ++r) {
    DPRUN_UNROLL
    for (int v = 0; v < Vectors; ++v) store(target + r * target_step + v * kLanes<T>, sums[v][r]);
  }
}

// Computes the corners of a panel from one row up to another. Their height is at most Rows.
template <int Rows, int Vectors, class T>
void multiply_corners(const Product<T>& product, int row, int end_row, int height, int column,
                      const Matrix<T>& result, bool adds) {
  if constexpr (Rows > 1) {
    if (height < Rows) {
      return multiply_corners<Rows - 1, Vectors>(product, row, end_row, height, column, result,
                                                 adds);
    }
  }
  for (; row < end_row; row += Rows) {
    fetch_ahead(*product.lookahead, Rows * Vectors * kLanes<T> * product.a.columns);
    multiply_corner<Rows, Vectors>(product, row, column, result, adds);
  }
}

// Computes a panel of the result that is `width` vectors wide, which is at most Vectors.
template <int Vectors, class T>
void multiply_panel(const Product<T>& product, int column, int width, const Matrix<T>& result,
                    bool adds) {
  if constexpr (Vectors > 1) {
    if (width < Vectors) return multiply_panel<Vectors - 1>(product, column, width, result, adds);
  }
  // Each row needs a register for its address, which allows no more than 8.
  constexpr int kRows = kAccumulators / Vectors < 8 ? kAccumulators / Vectors : 8;
  const int n_corners = (result.rows + kRows - 1) / kRows;
  if (n_corners == 0) return;
  // A low corner is slow, so their heights differ by at most one. The higher ones come first.
  const int height = result.rows / n_corners;
  const int middle = result.rows % n_corners * (height + 1);
  if (middle > 0) {
    multiply_corners<kRows, Vectors>(product, 0, middle, height + 1, column, result, adds);
  }
  multiply_corners<kRows, Vectors>(product, middle, result.rows, height, column, result, adds);
}

// The panels are made about equally wide, since a narrow one is slow.
template <class T>
void multiply_matrices(const Product<T>& product, const Matrix<T>& result, bool adds) {
  int vectors_left = (result.columns + kLanes<T> - 1) / kLanes<T>;
  int column = 0;
  for (int panels = (vectors_left + kWidestPanel - 1) / kWidestPanel; panels > 0; --panels) {
    const int width = vectors_left / panels;
    multiply_panel<kWidestPanel>(product, column, width, result, adds);
    column += width * kLanes<T>;
    vectors_left -= width;
  }
}

}  // namespace
}  // namespace dprun
