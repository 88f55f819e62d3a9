// Kernels that only move values.
#pragma once

#include "cpu/kernels/matrices/table.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

// Returns the lanes of two vectors in turn, from the lane `First` of each on.
template <int First, class V, int... Lane>
DPRUN_INLINE V interleaved(V a, V b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kLengthOf<V>)...);
}

// Transposes a square of vectors. Interleaving its two halves once for each bit of its size does
// so.
template <class T>
DPRUN_INLINE void transpose_square(Vec<T> (&rows)[kLanes<T>]) {
  constexpr int kHalf = kLanes<T> / 2;
  constexpr auto lanes = std::make_integer_sequence<int, kLanes<T>>();
  DPRUN_UNROLL
  for (int bit = 1; bit < kLanes<T>; bit *= 2) {
    Vec<T> mixed[kLanes<T>];
    DPRUN_UNROLL
    for (int k = 0; k < kHalf; ++k) {
      mixed[2 * k] = interleaved<0>(rows[k], rows[k + kHalf], lanes);
      mixed[2 * k + 1] = interleaved<kHalf>(rows[k], rows[k + kHalf], lanes);
    }
    DPRUN_UNROLL
    for (int k = 0; k < kLanes<T>; ++k) rows[k] = mixed[k];
  }
}

template <class T>
void transpose_matrix(const Matrix<T>& from_at, const Matrix<T>& to_at) {
  const Matrix<T> from = from_at;
  const Matrix<T> to = to_at;
  if (from.columns == 1) {
    for (int row = 0; row < from.rows; ++row) to.data[row] = from.data[row * from.row_stride];
    return;
  }
  for (int row = 0; row < from.rows; row += kLanes<T>) {
    for (int column = 0; column < from.columns; column += kLanes<T>) {
      const T* source = from.data + row * from.row_stride + column;
      Vec<T> square[kLanes<T>];
      DPRUN_UNROLL
      for (int k = 0; k < kLanes<T>; ++k) {
        square[k] = row + k < from.rows ? load(source + k * from.row_stride) : Vec<T>{};
      }
      transpose_square<T>(square);
      T* target = to.data + column * to.row_stride + row;
      DPRUN_UNROLL
      for (int k = 0; k < kLanes<T>; ++k) {
        if (column + k < from.columns) store(target + k * to.row_stride, square[k]);
      }
    }
  }
}

// Asks for the lines that are due with some work. Too many at once would wait for each other.
DPRUN_INLINE void fetch_ahead(Lookahead& lookahead, int work) {
  constexpr int kForReading = 0;
  constexpr int kIntoL2 = 2;
  if (lookahead.next == lookahead.end) return;
  ptrdiff_t due = 1 + ptrdiff_t(float(work) * lookahead.lines_per_work);
  for (; lookahead.next != lookahead.end; ++lookahead.next) {
    const CacheLines lines = *lookahead.next;
    const ptrdiff_t count = due < lines.count ? due : lines.count;
    for (ptrdiff_t k = 0; k < count; ++k) __builtin_prefetch(lines.first + k, kForReading, kIntoL2);
    *lookahead.next = {lines.first + count, lines.count - count};
    due -= count;
    if (due == 0) return;
  }
}

template <class T>
void move_row(const T* from, int length, T* to, bool adds) {
  int at = 0;
  for (; at + kLanes<T> <= length; at += kLanes<T>) {
    store(to + at, adds ? load(from + at) + load(to + at) : load(from + at));
  }
  for (; at < length; ++at) to[at] = adds ? from[at] + to[at] : from[at];
}

}  // namespace
}  // namespace dprun
