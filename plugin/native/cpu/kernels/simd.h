// Vectors of DPRUN_VECTOR_BYTES bytes, on the vector extensions of GCC and Clang.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#define DPRUN_INLINE inline __attribute__((always_inline))
#define DPRUN_UNROLL _Pragma("GCC unroll 16")

namespace dprun {
namespace {

template <class T, int N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

template <class T>
constexpr int kLanes = DPRUN_VECTOR_BYTES / sizeof(T);
template <class T>
using Vec = typename VectorOf<T, kLanes<T>>::type;
template <class T>
using Vec4 = typename VectorOf<T, 4>::type;

// A tile is two vectors wide, which leaves the most registers to broadcast weights into.
constexpr int kTileVectors = 2;
template <class T>
constexpr int kTile = kTileVectors * kLanes<T>;

// So many registers hold running sums: 24 of AVX-512's 32, and 12 of 16 elsewhere.
constexpr int kAccumulators = DPRUN_VECTOR_BYTES == 64 ? 24 : 12;

// Loads a value or a vector from an address that need not be aligned.
template <class V, class T>
DPRUN_INLINE V load_as(const T* from) {
  V value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
DPRUN_INLINE Vec<T> load(const T* from) {
  return load_as<Vec<T>>(from);
}

template <class T>
DPRUN_INLINE Vec4<T> load4(const T* from) {
  return load_as<Vec4<T>>(from);
}

// Stores a vector at an address that need not be aligned.
template <class T, class V>
DPRUN_INLINE void store(T* to, V value) {
  // Unlike memcpy, a typed store tells the compiler that it changes no pointer or integer.
  typedef T Unaligned __attribute__((vector_size(sizeof(V)), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = value;
}

// Returns a vector with one value in all lanes.
template <class T>
DPRUN_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// These two clamp each lane, and keep a NaN in x.
template <class T>
DPRUN_INLINE Vec<T> at_least(Vec<T> x, T bound) {
  return x < splat(bound) ? splat(bound) : x;
}

template <class T>
DPRUN_INLINE Vec<T> at_most(Vec<T> x, T bound) {
  return x > splat(bound) ? splat(bound) : x;
}

// Returns the root of each lane. The compiler turns the loop into vector instructions.
template <class T>
DPRUN_INLINE Vec<T> square_root(Vec<T> x) {
  T values[kLanes<T>];
  store(values, x);
  for (T& value : values) {
    if constexpr (std::is_same_v<T, float>) {
      value = __builtin_sqrtf(value);
    } else {
      value = __builtin_sqrt(value);
    }
  }
  return load(values);
}

template <class V>
constexpr int kLengthOf = sizeof(V) / sizeof(V{}[0]);

// Returns the lanes from `First` on, of two vectors in a row.
template <int First, class V, int... Lane>
DPRUN_INLINE auto lanes_from(V a, V b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(a, b, (First + Lane)...);
}

template <class V>
DPRUN_INLINE auto joined(V lower, V upper) {
  return lanes_from<0>(lower, upper, std::make_integer_sequence<int, 2 * kLengthOf<V>>());
}

// Returns the lower half of a vector for 0, and the upper half for 1.
template <int Half, class V>
DPRUN_INLINE auto half_of(V whole) {
  constexpr int kLength = kLengthOf<V> / 2;
  return lanes_from<Half * kLength>(whole, whole, std::make_integer_sequence<int, kLength>());
}

template <class V>
DPRUN_INLINE auto sum_of_lanes(V vector) {
  if constexpr (kLengthOf<V> == 2) {
    return vector[0] + vector[1];
  } else {
    return sum_of_lanes(half_of<0>(vector) + half_of<1>(vector));
  }
}

// Transposes four vectors of four values in place.
template <class V>
DPRUN_INLINE void transpose4(V (&rows)[4]) {
  const V a = __builtin_shufflevector(rows[0], rows[1], 0, 4, 2, 6);
  const V b = __builtin_shufflevector(rows[0], rows[1], 1, 5, 3, 7);
  const V c = __builtin_shufflevector(rows[2], rows[3], 0, 4, 2, 6);
  const V d = __builtin_shufflevector(rows[2], rows[3], 1, 5, 3, 7);
  rows[0] = __builtin_shufflevector(a, c, 0, 1, 4, 5);
  rows[1] = __builtin_shufflevector(b, d, 0, 1, 4, 5);
  rows[2] = __builtin_shufflevector(a, c, 2, 3, 6, 7);
  rows[3] = __builtin_shufflevector(b, d, 2, 3, 6, 7);
}

// Transposes a matrix in blocks of four by four.
template <class T>
DPRUN_INLINE void transpose(const T* from, size_t from_stride, int rows, int columns, T* to,
                            size_t to_stride) {
  for (int c = 0; c < columns; c += 4) {
    for (int r = 0; r < rows; r += 4) {
      Vec4<T> block[4];
      DPRUN_UNROLL
      for (int k = 0; k < 4; ++k) block[k] = load4(from + (r + k) * from_stride + c);
      transpose4(block);
      DPRUN_UNROLL
      for (int k = 0; k < 4; ++k) store(to + (c + k) * to_stride + r, block[k]);
    }
  }
}

}  // namespace
}  // namespace dprun
