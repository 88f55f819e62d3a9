// Functions of each value of a matrix, with their slopes, and the softmax.
#pragma once

#include "cpu/kernels/activations.h"
#include "cpu/kernels/matrices/moves.h"
#include "cpu/kernels/matrices/table.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

// Stores what `function` gives for each vector. Without slopes, the compiler drops their work.
template <class T, class Function>
DPRUN_INLINE void map_vectors(Matrix<T> x, Matrix<T> values, const Matrix<T>* slopes,
                              Function function) {
  const auto each = [&](auto use) __attribute__((always_inline)) {
    for (int row = 0; row < x.rows; ++row) {
      for (int column = 0; column < x.columns; column += kLanes<T>) {
        const Activated<T> result = function(load(x.data + row * x.row_stride + column));
        store(values.data + row * values.row_stride + column, result.value);
        use(row, column, result.slope);
      }
    }
  };
  if (!slopes) return each([](int, int, Vec<T>) {});
  const Matrix<T> target = *slopes;
  each([=](int row, int column, Vec<T> slope) {
    store(target.data + row * target.row_stride + column, slope);
  });
}

template <class T, Activation Kind>
void activate_rows(T parameter, const Matrix<T>& x, const Matrix<T>& values,
                   const Matrix<T>* slopes) {
  if constexpr (Kind == Activation::silut) {
    // It is mostly silu, which is much less work. A value in the padding may make it start again.
    Vec<T> largest = splat(parameter - 1);
    map_vectors(x, values, slopes, [&](Vec<T> z) __attribute__((always_inline)) {
      largest = z > largest ? z : largest;
      return activation<T, Activation::silu>(z, 0);
    });
    if (sum_of_lanes(largest < parameter ? Vec<T>{} : splat<T>(1)) == 0) return;
  }
  map_vectors(x, values, slopes, [=](Vec<T> z) __attribute__((always_inline)) {
    return activation<T, Kind>(z, parameter);
  });
}

// Goes through a few rows at a time, and fetches ahead in between.
template <class T, Activation Kind>
void activate_matrix(T parameter, const Matrix<T>& x, const Matrix<T>& values,
                     const Matrix<T>* slopes, Lookahead& lookahead) {
  constexpr int kValuesAtOnce = 64 * kLanes<T>;
  const int step = 1 + kValuesAtOnce / (x.columns + kLanes<T>);
  for (int row = 0; row < x.rows; row += step) {
    const int n_rows = step < x.rows - row ? step : x.rows - row;
    const auto part_of = [=](const Matrix<T>& whole) {
      return Matrix<T>{whole.data + row * whole.row_stride, n_rows, whole.columns, whole.row_stride,
                       whole.column_stride};
    };
    fetch_ahead(lookahead, n_rows * x.columns * kWorkOfAFunction);
    const Matrix<T> of_slopes = part_of(slopes ? *slopes : values);
    activate_rows<T, Kind>(parameter, part_of(x), part_of(values), slopes ? &of_slopes : nullptr);
  }
}

// Returns sin(x) and cos(x). It loses no digits for |x| up to 1e4.
template <class T>
DPRUN_INLINE Activated<T> sine(Vec<T> x) {
  constexpr bool is_single = std::is_same_v<T, float>;
  constexpr T rounder = kRounder<T>;
  // This is pi in three parts, the first two so short that their products with n are exact.
  constexpr T pi_high = 3.140625;
  constexpr T pi_middle = 0x1.fb4p-11;
  constexpr T pi_low = 3.141592653589793238462643383279502884L - 3.140625L - 0x1.fb4p-11L;
  const Vec<T> n = (x * T(0.31830988618379067154) + rounder) - rounder;
  const Vec<T> rest = x - n * pi_high - n * pi_middle - n * pi_low;
  const Vec<T> half = (n * T(0.5) + rounder) - rounder;
  const Vec<T> sign = half + half == n ? splat<T>(1) : splat<T>(-1);

  Vec<T> even = splat<T>(1);
  Vec<T> odd = splat<T>(1);
  DPRUN_UNROLL
  for (int k = is_single ? 12 : 22; k > 0; k -= 2) {
    even = T(1) - even * (rest * rest) * T(1.0 / (k * (k - 1)));
    odd = T(1) - odd * (rest * rest) * T(1.0 / (k * (k + 1)));
  }
  return {sign * rest * odd, sign * even};
}

template <class T>
void apply_function(const Pointmap<T>& function, const Matrix<T>& x, const Matrix<T>& values,
                    const Matrix<T>* slopes, Lookahead& lookahead) {
  using Result = Activated<T>;
  const T first = function.first;
  const T second = function.second;
  switch (function.kind) {
    case FunctionKind::activation: {
      using Kernel = decltype(&activate_matrix<T, Activation::linear>);
#define DPRUN_KERNEL(name) activate_matrix<T, Activation::name>,
      static constexpr Kernel by_kind[] = {DPRUN_EACH_ACTIVATION(DPRUN_KERNEL)};
#undef DPRUN_KERNEL
      return by_kind[static_cast<int>(function.activation)](first, x, values, slopes, lookahead);
    }
    case FunctionKind::exp:
      return map_vectors(x, values, slopes, [](Vec<T> z) {
        const Vec<T> value =
            z < kLowestExponent<T> ? Vec<T>{} : exponential<T>(at_most<T>(z, -kLowestExponent<T>));
        return Result{value, value};
      });
    case FunctionKind::log:
      return map_vectors(x, values, slopes, [](Vec<T> z) {
        Vec<T> value;
        for (int lane = 0; lane < kLanes<T>; ++lane) value[lane] = T(__builtin_log(z[lane]));
        return Result{value, T(1) / z};
      });
    case FunctionKind::sin:
      return map_vectors(x, values, slopes, [](Vec<T> z) { return sine<T>(z); });
    case FunctionKind::reciprocal:
      return map_vectors(x, values, slopes, [](Vec<T> z) {
        const Vec<T> value = T(1) / z;
        return Result{value, -value * value};
      });
    case FunctionKind::rsqrt:
      return map_vectors(x, values, slopes, [](Vec<T> z) {
        const Vec<T> value = T(1) / square_root<T>(z);
        return Result{value, T(-0.5) * value * value * value};
      });
    case FunctionKind::clip:
      return map_vectors(x, values, slopes, [=](Vec<T> z) {
        const Vec<T> value = at_most<T>(at_least<T>(z, first), second);
        return Result{value, value == z ? splat<T>(1) : Vec<T>{}};
      });
  }
}

template <class T>
void softmax(const Matrix<T>& logits_at, const Matrix<T>* null, const Matrix<T>& result_at) {
  const Matrix<T> logits = logits_at;
  const Matrix<T> result = result_at;
  for (int column = 0; column < logits.columns; column += kLanes<T>) {
    const T* from = logits.data + column;
    T* to = result.data + column;
    Vec<T> null_logit = splat<T>(-__builtin_inf());
    if (null) null_logit = null->column_stride ? load(null->data + column) : splat(*null->data);

    Vec<T> largest = null_logit;
    for (int row = 0; row < logits.rows; ++row) {
      const Vec<T> logit = load(from + row * logits.row_stride);
      largest = logit > largest ? logit : largest;
    }
    Vec<T> total = decay<T>(null_logit - largest);
    for (int row = 0; row < logits.rows; ++row) {
      const Vec<T> term = decay<T>(load(from + row * logits.row_stride) - largest);
      store(to + row * result.row_stride, term);
      total += term;
    }
    const Vec<T> inverse = T(1) / total;
    for (int row = 0; row < logits.rows; ++row) {
      store(to + row * result.row_stride, load(to + row * result.row_stride) * inverse);
    }
  }
}

// Uses Horner's rule on a vector of channels at a time.
template <class T>
void piece_row(const T* by_channel, int channels, T t, T scale, T* values, T* slopes) {
  for (int m = 0; m < channels; m += kLanes<T>) {
    Vec<T> value{};
    Vec<T> slope{};
    DPRUN_UNROLL
    for (int k = kTerms - 1; k >= 0; --k) {
      slope = slope * t + value;
      value = value * t + load(by_channel + k * kLanes<T>);
    }
    store(values + m, value);
    store(slopes + m, slope * scale);
    by_channel += kTerms * kLanes<T>;
  }
}

}  // namespace
}  // namespace dprun
