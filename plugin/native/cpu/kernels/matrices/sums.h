// Sums of products of matrices, value by value.
//
// They work on a *strip* of a few vectors at once, which goes down a column of vectors or along a
// row. That spreads the cost of going through the terms.
#pragma once

#include "cpu/kernels/matrices/table.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

// A strip needs two registers for each vector: one for the sum, and one for the present term.
constexpr int kLongestStrip = kAccumulators / 3;

struct Strip {
  int row;
  int column;
  bool goes_down;
};

// Calls use(k, vector) for the vectors of a matrix in a strip.
template <int Length, class T, class Use>
DPRUN_INLINE void each_vector(const Matrix<T>& matrix, Strip strip, Use use) {
  const T* at = matrix.data + strip.row * matrix.row_stride + strip.column * matrix.column_stride;
  const ptrdiff_t step = strip.goes_down ? matrix.row_stride : kLanes<T> * matrix.column_stride;
  if (matrix.column_stride == 0) {
    DPRUN_UNROLL
    for (int k = 0; k < Length; ++k) use(k, splat(at[k * step]));
  } else {
    DPRUN_UNROLL
    for (int k = 0; k < Length; ++k) use(k, load(at + k * step));
  }
}

// Adds a strip of all terms to `totals`.
template <int Length, class T>
DPRUN_INLINE void add_terms(const Sum<T>& sum, Strip strip, Vec<T> (&totals)[Length]) {
  const Matrix<T>* factors = sum.factors;
  for (const SumTerm<T>* term = sum.terms; term != sum.terms + sum.n_terms; ++term) {
    const T coefficient = term->coefficient;
    const int last = term->n_factors - 1;
    if (last < 0) {
      DPRUN_UNROLL
      for (Vec<T>& total : totals) total += coefficient;
    } else if (last == 0) {
      each_vector<Length>(factors[0], strip,
                          [&](int k, Vec<T> x) { totals[k] += coefficient * x; });
    } else {
      Vec<T> product[Length];
      each_vector<Length>(factors[0], strip,
                          [&](int k, Vec<T> x) { product[k] = coefficient * x; });
      for (int f = 1; f < last; ++f) {
        each_vector<Length>(factors[f], strip, [&](int k, Vec<T> x) { product[k] *= x; });
      }
      each_vector<Length>(factors[last], strip,
                          [&](int k, Vec<T> x) { totals[k] += product[k] * x; });
    }
    factors += term->n_factors;
  }
}

// Calls work(first, length) for runs of up to `Longest` that cover a range. The length is a type.
template <int Longest, class Work>
DPRUN_INLINE void in_runs(int first, int end, Work work) {
  for (; first + Longest <= end; first += Longest) {
    work(first, std::integral_constant<int, Longest>());
  }
  if constexpr (Longest > 1) in_runs<(Longest + 1) / 2>(first, end, work);
}

template <int Length, class T>
DPRUN_INLINE void store_strip(const Sum<T>& sum, Strip strip, const Matrix<T>& result, bool adds) {
  T* const at = result.data + strip.row * result.row_stride + strip.column;
  const ptrdiff_t step = strip.goes_down ? result.row_stride : kLanes<T>;
  Vec<T> totals[Length];
  DPRUN_UNROLL
  for (int k = 0; k < Length; ++k) totals[k] = adds ? load(at + k * step) : Vec<T>{};
  add_terms(sum, strip, totals);
  DPRUN_UNROLL
  for (int k = 0; k < Length; ++k) store(at + k * step, totals[k]);
}

template <class T>
void sum_values(const Sum<T>& sum, const Matrix<T>& result, bool adds) {
  const int n_vectors = (sum.columns + kLanes<T> - 1) / kLanes<T>;
  if (sum.rows >= kLongestStrip || sum.rows >= n_vectors) {
    in_runs<kLongestStrip>(0, sum.rows, [&](int row, auto length) {
      for (int column = 0; column < sum.columns; column += kLanes<T>) {
        store_strip<length>(sum, {row, column, true}, result, adds);
      }
    });
    return;
  }
  for (int row = 0; row < sum.rows; ++row) {
    in_runs<kLongestStrip>(0, n_vectors, [&](int vector, auto length) {
      store_strip<length>(sum, {row, vector * kLanes<T>, false}, result, adds);
    });
  }
}

template <class T>
void sum_over_rows(const Sum<T>& sum, const Matrix<T>& result, bool adds) {
  for (int column = 0; column < sum.columns; column += kLanes<T>) {
    Vec<T> total = adds ? load(result.data + column) : Vec<T>{};
    in_runs<kLongestStrip>(0, sum.rows, [&](int row, auto length) {
      constexpr int kLength = length;
      Vec<T> totals[kLength] = {};
      add_terms(sum, {row, column, true}, totals);
      DPRUN_UNROLL
      for (int k = 1; k < kLength; ++k) totals[0] += totals[k];
      total += totals[0];
    });
    store(result.data + column, total);
  }
}

template <class T, int... Lane>
DPRUN_INLINE Vec<T> lane_numbers(std::integer_sequence<int, Lane...>) {
  return Vec<T>{T(Lane)...};
}

// It goes from right to left, so that the lanes past the end can be cleared after the first vector.
template <class T>
void sum_over_columns(const Sum<T>& sum, const Matrix<T>& result, bool adds) {
  const int last = (sum.columns + kLanes<T> - 1) / kLanes<T> * kLanes<T> - kLanes<T>;
  const Vec<T> lanes = lane_numbers<T>(std::make_integer_sequence<int, kLanes<T>>());
  in_runs<kLongestStrip>(0, sum.rows, [&](int row, auto length) {
    constexpr int kLength = length;
    Vec<T> totals[kLength] = {};
    for (int column = last; column >= 0; column -= kLanes<T>) {
      add_terms(sum, {row, column, true}, totals);
      if (column != last) continue;
      DPRUN_UNROLL
      for (Vec<T>& total : totals) total = lanes < T(sum.columns - last) ? total : Vec<T>{};
    }
    DPRUN_UNROLL
    for (int k = 0; k < kLength; ++k) {
      T& value = result.data[(row + k) * result.row_stride];
      value = sum_of_lanes(totals[k]) + (adds ? value : 0);
    }
  });
}

template <class T>
void fill_total_and_tally(const Sum<T>& sum, const Matrix<T>& result) {
  if (!sum.total) return;
  const SumTerm<T> as_it_is = {1, 1};
  Sum<T> of_result = sum;
  of_result.terms = &as_it_is;
  of_result.factors = &result;
  sum_over_rows(of_result, *sum.total, /*adds=*/false);
  if (sum.tally) sum_values(of_result, *sum.tally, /*adds=*/true);
}

template <class T>
void sum_matrices(const Sum<T>& sum, const Matrix<T>& result, bool adds) {
  switch (sum.reduction) {
    case Reduction::none:
      sum_values(sum, result, adds);
      return fill_total_and_tally(sum, result);
    case Reduction::over_rows:
      return sum_over_rows(sum, result, adds);
    case Reduction::over_columns:
      return sum_over_columns(sum, result, adds);
  }
}

}  // namespace
}  // namespace dprun
