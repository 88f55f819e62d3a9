// Activation functions and their slopes, on vectors.
//
// For |x| up to 1e9, the error of a value is at most 8 epsilon * max(1, |value|), and that of a
// slope at most 64 epsilon.
#pragma once

#ifdef __AVX512DQ__
#include <immintrin.h>
#endif

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

template <class T>
struct Activated {
  Vec<T> value;
  Vec<T> slope;
};

constexpr double kLn2 = 0.69314718055994530942;

constexpr double power_of(double x, int n) { return n == 0 ? 1 : x * power_of(x, n - 1); }
constexpr double inverse_factorial(int n) { return n == 0 ? 1 : inverse_factorial(n - 1) / n; }

// Returns the Taylor series of exp(x) up to a degree, by Horner's rule from term K on.
template <class T, int Degree, int K = 0>
DPRUN_INLINE Vec<T> exp_series(Vec<T> x) {
  constexpr T coefficient = inverse_factorial(K);
  if constexpr (K == Degree) {
    return splat(coefficient);
  } else {
    return exp_series<T, Degree, K + 1>(x) * x + coefficient;
  }
}

// From this to its negative, a power of two near exp(x) is a normal number.
template <class T>
constexpr T kLowestExponent = std::is_same_v<T, float> ? -80 : -700;

// Adding this rounds to an integer, and leaves that integer in the low bits.
template <class T>
constexpr T kRounder = std::is_same_v<T, float> ? 0x1.8p23 : 0x1.8p52;

// Returns 2^n, from n + kRounder.
template <class T>
DPRUN_INLINE Vec<T> power_of_two(Vec<T> shifted) {
  constexpr bool is_single = std::is_same_v<T, float>;
  using Bits = Vec<std::conditional_t<is_single, uint32_t, uint64_t>>;
  constexpr int mantissa_bits = is_single ? 23 : 52;
  return reinterpret_cast<Vec<T>>((reinterpret_cast<Bits>(shifted) << mantissa_bits) +
                                  reinterpret_cast<Bits>(splat<T>(1)));
}

// Returns exp(x) for |x| up to -kLowestExponent, as 2^n exp(rest) with |rest| <= ln(2) / 2.
template <class T>
DPRUN_INLINE Vec<T> exponential(Vec<T> x) {
  // This is ln 2 in two parts, the first so short that its product with n is exact.
  constexpr T ln2_high = 0.693359375;
  constexpr T ln2_low = -2.1219444005469058277e-4;
  constexpr int degree = std::is_same_v<T, float> ? 7 : 12;

  const Vec<T> shifted = x * T(1 / kLn2) + kRounder<T>;
  const Vec<T> n = shifted - kRounder<T>;
  const Vec<T> rest = x - n * ln2_high - n * ln2_low;
  return exp_series<T, degree>(rest) * power_of_two<T>(shifted);
}

// Returns the series of 2^x, likewise.
template <class T, int Degree, int K = 0>
DPRUN_INLINE Vec<T> binary_series(Vec<T> x) {
  constexpr T coefficient = inverse_factorial(K) * power_of(kLn2, K);
  if constexpr (K == Degree) {
    return splat(coefficient);
  } else {
    return binary_series<T, Degree, K + 1>(x) * x + coefficient;
  }
}

// Returns exp(-x) for any x, with a relative error that grows as |x| epsilon. Far out, it is as
// good as zero or as infinity. That is enough where it is added to 1, and takes half the time.
template <class T>
DPRUN_INLINE Vec<T> quick_decay(Vec<T> x) {
  constexpr bool is_single = std::is_same_v<T, float>;
  constexpr int degree = is_single ? 6 : 12;
  const Vec<T> exponent = x * T(-1 / kLn2);
#ifdef __AVX512DQ__
  constexpr int to_nearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
  if constexpr (is_single) {
    const Vec<T> rest = _mm512_reduce_ps(exponent, to_nearest);
    return _mm512_maskz_scalef_ps(0xffff, binary_series<T, degree>(rest), exponent - rest);
  } else {
    const Vec<T> rest = _mm512_reduce_pd(exponent, to_nearest);
    return _mm512_maskz_scalef_pd(0xff, binary_series<T, degree>(rest), exponent - rest);
  }
#else
  constexpr T bound = -kLowestExponent<T> / kLn2;
  const Vec<T> bounded = at_most<T>(at_least<T>(exponent, -bound), bound);
  const Vec<T> shifted = bounded + kRounder<T>;
  return binary_series<T, degree>(bounded - (shifted - kRounder<T>)) * power_of_two<T>(shifted);
#endif
}

// Returns exp(-|x|) in the same way.
template <class T>
DPRUN_INLINE Vec<T> decay(Vec<T> x) {
  return quick_decay<T>(x > 0 ? x : -x);
}

// Returns log(1 + x) for x in [0, 1], as the series of 2 atanh(x / (2 + x)).
template <class T>
DPRUN_INLINE Vec<T> log_one_plus(Vec<T> x) {
  constexpr int last_term = std::is_same_v<T, float> ? 7 : 16;
  const Vec<T> z = x / (x + T(2));
  Vec<T> sum{};
  for (int k = last_term; k >= 0; --k) {
    sum = sum * (z * z) + T(2) / T(2 * k + 1);
  }
  return sum * z;
}

// Returns 1 / (1 + exp(-x)) and its slope.
template <class T>
DPRUN_INLINE Activated<T> sigmoid(Vec<T> x) {
  const Vec<T> value = T(1) / (quick_decay<T>(x) + T(1));
  return {value, value - value * value};
}

// Returns an activation's value and slope. Pointwise explains the parameter.
template <class T, Activation Kind>
DPRUN_INLINE Activated<T> activation(Vec<T> x, [[maybe_unused]] T parameter) {
  [[maybe_unused]] const Vec<T> zero{};
  [[maybe_unused]] const Vec<T> one = splat<T>(1);
  if constexpr (Kind == Activation::linear) {
    return {x, one};
  } else if constexpr (Kind == Activation::tanh) {
    const Vec<T> small = decay<T>(x + x);
    const Vec<T> size = (one - small) / (one + small);
    return {x < 0 ? -size : size, one - size * size};
  } else if constexpr (Kind == Activation::relu) {
    return {at_least<T>(x, 0), x > 0 ? one : zero};
  } else if constexpr (Kind == Activation::relu6) {
    return {at_most<T>(at_least<T>(x, 0), 6), ((x > 0) & (x < 6)) ? one : zero};
  } else if constexpr (Kind == Activation::softplus) {
    return {at_least<T>(x, 0) + log_one_plus<T>(decay<T>(x)), sigmoid<T>(x).value};
  } else if constexpr (Kind == Activation::sigmoid) {
    return sigmoid<T>(x);
  } else if constexpr (Kind == Activation::silu) {
    const Activated<T> gate = sigmoid<T>(x);
    const Vec<T> value = x * gate.value;
    return {value, gate.value + value * (one - gate.value)};
  } else if constexpr (Kind == Activation::gelu) {
    constexpr T factor = 1.5957691216057307118;  // 2 sqrt(2 / pi)
    const Vec<T> cubic = x * x * parameter;
    const Activated<T> gate = sigmoid<T>(factor * x * (one + cubic));
    return {x * gate.value, gate.value + x * gate.slope * factor * (one + T(3) * cubic)};
  } else {
    static_assert(Kind == Activation::silut, "each activation needs a formula here");
    // One sigmoid serves both sides of the threshold, since tanh(u) = 2 sigmoid(2 u) - 1.
    const Activated<T> joint = activation<T, Activation::silu>(splat(parameter), 0);
    const auto below = x < parameter;
    const Activated<T> gate = sigmoid<T>(below ? x : T(2) * joint.slope * (x - parameter));
    return {below ? x * gate.value : T(2) * gate.value + (joint.value - one),
            below ? gate.value + x * gate.slope : T(4) * joint.slope * gate.slope};
  }
}

}  // namespace
}  // namespace dprun
