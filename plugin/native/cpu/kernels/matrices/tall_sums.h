// A faster way to the sums of sums.h, for matrices of several rows and terms of few factors.
//
// It takes one term at a time, down a *panel* of a few vectors. What does not change from row to
// row stays in registers, and the loop is compiled for the number of factors that do.
#pragma once

#include "cpu/kernels/matrices/sums.h"
#include "cpu/kernels/matrices/table.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

constexpr int kFewestTallRows = 6;
constexpr int kWidestSumPanel = 4;
constexpr int kMostColumnFactors = 1;
constexpr int kMostFullFactors = 3;

// This points to the rows of a matrix, from some column on.
template <class T>
struct RowsOf {
  const T* data;
  ptrdiff_t step;
};

// This is one term within a panel.
template <int Width, class T>
struct PanelTerm {
  Vec<T> fixed[Width];  // the coefficient, times all factors that have a single row
  int n_columns = 0;    // the factors that have a single column
  RowsOf<T> columns[kMostColumnFactors];
  int n_full = 0;
  RowsOf<T> full[kMostFullFactors];

  DPRUN_INLINE PanelTerm(const SumTerm<T>& term, const Matrix<T>* factors, int column) {
    DPRUN_UNROLL
    for (Vec<T>& vector : fixed) vector = splat(term.coefficient);
    for (const Matrix<T>* factor = factors; factor != factors + term.n_factors; ++factor) {
      if (factor->row_stride == 0) {
        each_vector<Width>(*factor, {0, column, false}, [&](int k, Vec<T> x) { fixed[k] *= x; });
      } else if (factor->column_stride == 0) {
        columns[n_columns++] = {factor->data, factor->row_stride};
      } else {
        full[n_full++] = {factor->data + column, factor->row_stride};
      }
    }
  }

  // Calls use(row, vectors) with its values in each row.
  template <int Columns = kMostColumnFactors, int Full = kMostFullFactors, class Use>
  DPRUN_INLINE void each_row(int n_rows, Use use) const {
    if constexpr (Columns > 0) {
      if (n_columns < Columns) return each_row<Columns - 1, Full>(n_rows, use);
    }
    if constexpr (Full > 0) {
      if (n_full < Full) return each_row<Columns, Full - 1>(n_rows, use);
    }
    for (int row = 0; row < n_rows; ++row) {
      Vec<T> values[Width];
      DPRUN_UNROLL
      for (int k = 0; k < Width; ++k) {
        values[k] = fixed[k];
        for (int f = 0; f < Columns; ++f) values[k] *= columns[f].data[row * columns[f].step];
        DPRUN_UNROLL
        for (int f = 0; f < Full; ++f) {
          values[k] *= load(full[f].data + row * full[f].step + k * kLanes<T>);
        }
      }
      use(row, values);
    }
  }
};

template <class T>
bool is_tall(const Sum<T>& sum) {
  if (sum.rows < kFewestTallRows || sum.n_terms == 0) return false;
  if (sum.reduction == Reduction::over_columns && sum.columns % kLanes<T>) return false;
  const Matrix<T>* factor = sum.factors;
  for (const SumTerm<T>* term = sum.terms; term != sum.terms + sum.n_terms; ++term) {
    int n_columns = 0;
    int n_full = 0;
    for (int k = 0; k < term->n_factors; ++k, ++factor) {
      if (factor->row_stride != 0) ++(factor->column_stride == 0 ? n_columns : n_full);
    }
    if (n_columns > kMostColumnFactors || n_full > kMostFullFactors) return false;
  }
  return true;
}

// Each term is added to what is there so far. A first term that is just a matrix needs no pass.
template <int Width, class T>
void store_panel(const Sum<T>& sum, int column, const Matrix<T>& result, bool adds) {
  static constexpr T kZeros[Width * kLanes<T>] = {};
  T* const target = result.data + column;
  const ptrdiff_t step = result.row_stride;
  RowsOf<T> so_far = adds ? RowsOf<T>{target, step} : RowsOf<T>{kZeros, 0};

  const SumTerm<T>* term = sum.terms;
  const Matrix<T>* factors = sum.factors;
  const bool is_plain = term->coefficient == 1 && term->n_factors == 1 && factors->column_stride;
  if (is_plain && !adds && sum.n_terms > 1) {
    so_far = {factors->data + column, factors->row_stride};
    ++term;
    ++factors;
  }
  for (; term != sum.terms + sum.n_terms; factors += term->n_factors, ++term) {
    PanelTerm<Width, T>(*term, factors, column)
        .each_row(sum.rows, [=](int row, const Vec<T>* values) {
          DPRUN_UNROLL
          for (int k = 0; k < Width; ++k) {
            const Vec<T> before = load(so_far.data + row * so_far.step + k * kLanes<T>);
            store(target + row * step + k * kLanes<T>, before + values[k]);
          }
        });
    so_far = {target, step};
  }
}

// Stores a single term, and fills its total and any tally while its values are in registers.
template <int Width, bool HasTally, class T>
void store_panel_and_total(const Sum<T>& sum, int column, const Matrix<T>& result) {
  const Matrix<T> target = result;
  const Matrix<T> tally = HasTally ? *sum.tally : Matrix<T>{};
  Vec<T> totals[Width] = {};
  PanelTerm<Width, T>(*sum.terms, sum.factors, column)
      .each_row(sum.rows, [=, &totals](int row, const Vec<T>* values) {
        DPRUN_UNROLL
        for (int k = 0; k < Width; ++k) {
          const ptrdiff_t in_row = ptrdiff_t(column) + k * kLanes<T>;
          store(target.data + row * target.row_stride + in_row, values[k]);
          totals[k] += values[k];
          if (HasTally) {
            T* const at = tally.data + row * tally.row_stride + in_row;
            store(at, load(at) + values[k]);
          }
        }
      });
  DPRUN_UNROLL
  for (int k = 0; k < Width; ++k) store(sum.total->data + column + k * kLanes<T>, totals[k]);
}

template <int Width, class T>
void sum_panel_over_rows(const Sum<T>& sum, int column, const Matrix<T>& result, bool adds) {
  Vec<T> totals[Width] = {};
  const Matrix<T>* factors = sum.factors;
  for (const SumTerm<T>* term = sum.terms; term != sum.terms + sum.n_terms; ++term) {
    PanelTerm<Width, T>(*term, factors, column).each_row(sum.rows, [&](int, const Vec<T>* values) {
      DPRUN_UNROLL
      for (int k = 0; k < Width; ++k) totals[k] += values[k];
    });
    factors += term->n_factors;
  }
  DPRUN_UNROLL
  for (int k = 0; k < Width; ++k) {
    T* const target = result.data + column + k * kLanes<T>;
    store(target, adds ? load(target) + totals[k] : totals[k]);
  }
}

template <int Width, class T>
void sum_panel_over_columns(const Sum<T>& sum, int column, const Matrix<T>& result, bool adds) {
  T* const target = result.data;
  const ptrdiff_t step = result.row_stride;
  const Matrix<T>* factors = sum.factors;
  for (const SumTerm<T>* term = sum.terms; term != sum.terms + sum.n_terms; ++term) {
    const bool has_values = adds || column > 0 || term != sum.terms;
    PanelTerm<Width, T>(*term, factors, column)
        .each_row(sum.rows, [=](int row, const Vec<T>* values) {
          Vec<T> total = values[0];
          DPRUN_UNROLL
          for (int k = 1; k < Width; ++k) total += values[k];
          target[row * step] = sum_of_lanes(total) + (has_values ? target[row * step] : 0);
        });
    factors += term->n_factors;
  }
}

template <class T>
void sum_in_the_best_way(const Sum<T>& sum, const Matrix<T>& result, bool adds) {
  if (!is_tall(sum)) return sum_matrices(sum, result, adds);
  const int n_vectors = (sum.columns + kLanes<T> - 1) / kLanes<T>;
  in_runs<kWidestSumPanel>(0, n_vectors, [&](int vector, auto width) {
    const int column = vector * kLanes<T>;
    switch (sum.reduction) {
      case Reduction::none:
        if (sum.tally) return store_panel_and_total<width, true>(sum, column, result);
        if (sum.total) return store_panel_and_total<width, false>(sum, column, result);
        return store_panel<width>(sum, column, result, adds);
      case Reduction::over_rows:
        return sum_panel_over_rows<width>(sum, column, result, adds);
      case Reduction::over_columns:
        return sum_panel_over_columns<width>(sum, column, result, adds);
    }
  });
}

}  // namespace
}  // namespace dprun
