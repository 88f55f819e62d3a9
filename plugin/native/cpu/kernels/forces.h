// The way from the gradient by a centre's moments to the forces and virials of its edges.
//
// The edges go through three stages, a run at a time. Only the first and the last must take them
// one by one. Each kernel copies its structs, for the reason that edges.h gives.
#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/moments.h"
#include "cpu/kernels/simd.h"

namespace dprun {
namespace {

constexpr int kRunEdges = 64;

// These are the values of some polynomials, and their slopes by t.
template <class V>
struct Sloped {
  V value;
  V slope;
};

// Returns lower + t^Power upper.
template <int Power, class V, class T>
DPRUN_INLINE Sloped<V> add_raised(Sloped<V> lower, Sloped<V> upper, T t) {
  T rate = Power;  // of t^Power
  if constexpr (Power > 1) rate *= t;
  if constexpr (Power > 2) rate *= t * t;
  static_assert(Power <= 4);
  const T factor = raised<Power>(t);
  return {lower.value + upper.value * factor,
          lower.slope + upper.slope * factor + upper.value * rate};
}

// Adds up the parts of a vector, each times its power of t.
template <int Powers, class V, class T>
DPRUN_INLINE Sloped<Vec4<T>> fold(Sloped<V> parts, T t) {
  if constexpr (Powers == 1) {
    return parts;
  } else {
    using Half = Sloped<Moments<T, Powers / 2>>;
    const Half lower = {half_of<0>(parts.value), half_of<0>(parts.slope)};
    const Half upper = {half_of<1>(parts.value), half_of<1>(parts.slope)};
    return fold<Powers / 2>(add_raised<Powers / 2>(lower, upper, t), t);
  }
}

// Evaluates, by Horner's rule in u, the polynomials whose coefficients lie `Stride` powers apart.
// Their slopes are by u.
template <int Stride, class T>
DPRUN_INLINE Sloped<Moments<T>> horner(const T* coefficients, T u) {
  const auto at = [=](int k) { return load_as<Moments<T>>(coefficients + 4 * k); };
  Moments<T> value = at(kTerms - Stride);
  Moments<T> slope = value;
  DPRUN_UNROLL
  for (int k = kTerms - 2 * Stride; k >= 0; k -= Stride) {
    value = value * u + at(k);
    if (k > 0) slope = slope * u + value;
  }
  return {value, slope};
}

// Evaluates four polynomials, coefficients[k][4], and their slopes at t.
template <class T>
DPRUN_INLINE Sloped<Vec4<T>> evaluate4(const T* coefficients, T t) {
  const T t2 = t * t;
  if constexpr (kPowers<T> == 1) {
    // The even and the odd powers are summed apart, which halves the chain of dependent operations.
    const auto even = horner<2>(coefficients, t2);
    const auto odd = horner<2>(coefficients + 4, t2);
    return {even.value + odd.value * t, odd.value + (even.slope + odd.slope * t) * (t + t)};
  } else {
    auto parts = horner<kPowers<T>>(coefficients, raised<kPowers<T>>(t));
    parts.slope *= kPowers<T> == 2 ? t + t : 4 * t * t2;
    return fold<kPowers<T>>(parts, t);
  }
}

// This is the gradient by the rows of a run of edges, and its slope by the tables' variable.
template <class T>
struct alignas(DPRUN_VECTOR_BYTES) RowGradients {
  T by_row[4][kRunEdges];
  T slope[4][kRunEdges];
};

// Finds those for `count` edges from `first` on. They are zero up to the end of a vector.
template <class T>
DPRUN_INLINE void find_row_gradients(const Edges<T>& edges, int first, int count,
                                     const PieceView<T>* pieces, const T* moments_gradient,
                                     RowGradients<T>& gradients) {
  constexpr int kStep = kLanes<double> > 4 ? kLanes<double> : 4;
  const int padded = (count + kStep - 1) / kStep * kStep;
  alignas(DPRUN_VECTOR_BYTES) T by_edge[2][kRunEdges][4];
  for (int e = 0; e < count; ++e) {
    const int piece = edges.piece[first + e];
    const auto result = evaluate4(moments_gradient + piece * (4 * kTerms), edges.t[first + e]);
    store(by_edge[0][e], result.value);
    store(by_edge[1][e], result.slope * pieces[piece].scale);
  }
  for (int e = count; e < padded; ++e) {
    store(by_edge[0][e], Vec4<T>{});
    store(by_edge[1][e], Vec4<T>{});
  }
  transpose(by_edge[0][0], 4, padded, 4, gradients.by_row[0], kRunEdges);
  transpose(by_edge[1][0], 4, padded, 4, gradients.slope[0], kRunEdges);
}

// These are the sums over a centre's edges, with a part in each lane.
struct CentreSums {
  Vec<double> force[3] = {};
  Vec<double> virial[3][3] = {};
};

// Stores g, the gradient by the vector d of each edge of a run, and adds it to the centre's sums.
template <class T>
DPRUN_INLINE void find_edge_gradients(const Edges<T>& edges, int first, int count, Lead<T> lead,
                                      const RowGradients<T>& gradients, double (&g)[3][kRunEdges],
                                      CentreSums& sums) {
  using Lanes = typename VectorOf<T, kLanes<double>>::type;
  Lanes numbers;
  for (int lane = 0; lane < kLanes<double>; ++lane) numbers[lane] = T(lane);
  for (int e = 0; e < count; e += kLanes<double>) {
    const auto is_edge = numbers < T(count - e);  // The other lanes may hold anything.
    const auto of = [&](const T* array) { return load_as<Lanes>(array + first + e); };
    const auto by_row = [&](int c) { return load_as<Lanes>(gradients.by_row[c] + e); };
    const auto slope = [&](int c) { return load_as<Lanes>(gradients.slope[c] + e); };
    const auto widened = [&](Lanes values) {
      return __builtin_convertvector(is_edge ? values : Lanes{}, Vec<double>);
    };

    const Lanes d[3] = {of(edges.x), of(edges.y), of(edges.z)};
    const Lanes q = of(edges.q);
    const Lanes along_d = by_row(1) * d[0] + by_row(2) * d[1] + by_row(3) * d[2];
    const Lanes slope_along_d = slope(1) * d[0] + slope(2) * d[1] + slope(3) * d[2];
    const Lanes by_z = slope(0) * (lead.factor * of(edges.s) + lead.offset) + slope_along_d * q;
    const Lanes radial =
        by_row(0) * of(edges.ds) * lead.factor + along_d * of(edges.dq) + by_z * of(edges.dz);
    DPRUN_UNROLL
    for (int a = 0; a < 3; ++a) {
      const Vec<double> component = widened(by_row(a + 1) * q + d[a] * radial);
      store(g[a] + e, component);
      sums.force[a] += component;
      DPRUN_UNROLL
      for (int b = 0; b < 3; ++b) sums.virial[a][b] -= component * widened(d[b]);
    }
  }
}

// Gives each neighbour of a run its force, and its virial if that is wanted.
template <class T>
DPRUN_INLINE void add_to_neighbours(const Edges<T>& edges, int first, int count,
                                    const double (&g)[3][kRunEdges], const ForceSums& sums) {
  for (int e = 0; e < count; ++e) {
    double* force = sums.forces + 3 * size_t(edges.atom[first + e]);
    DPRUN_UNROLL
    for (int a = 0; a < 3; ++a) force[a] -= g[a][e];
  }
  if (!sums.atom_virial) return;
  for (int e = 0; e < count; ++e) {
    const double d[3] = {edges.x[first + e], edges.y[first + e], edges.z[first + e]};
    double* virial = sums.atom_virial + 9 * size_t(edges.atom[first + e]);
    DPRUN_UNROLL
    for (int k = 0; k < 9; ++k) virial[k] -= g[k / 3][e] * d[k % 3];
  }
}

template <class T>
void add_forces(const Edges<T>& edges_in, Lead<T> lead, const PieceView<T>* pieces,
                const T* moments_gradient, const ForceSums& sums_in) {
  const Edges<T> edges = edges_in;
  const ForceSums sums = sums_in;
  CentreSums of_centre;
  for (int first = 0; first < edges.count; first += kRunEdges) {
    const int count = edges.count - first < kRunEdges ? edges.count - first : kRunEdges;
    RowGradients<T> gradients;
    alignas(DPRUN_VECTOR_BYTES) double g[3][kRunEdges];
    find_row_gradients(edges, first, count, pieces, moments_gradient, gradients);
    find_edge_gradients(edges, first, count, lead, gradients, g, of_centre);
    add_to_neighbours(edges, first, count, g, sums);
  }
  DPRUN_UNROLL
  for (int a = 0; a < 3; ++a) {
    sums.forces[3 * size_t(sums.centre) + a] += sum_of_lanes(of_centre.force[a]);
    DPRUN_UNROLL
    for (int b = 0; b < 3; ++b) sums.virial[3 * a + b] += sum_of_lanes(of_centre.virial[a][b]);
  }
}

}  // namespace
}  // namespace dprun
