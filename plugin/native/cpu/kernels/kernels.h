// The SIMD kernels, as a table of functions over raw arrays.
//
// kernels.cpp is compiled once for each instruction set. It must therefore share no inline
// function with other files, or the linker could keep a copy that the CPU cannot run: this header
// holds plain data only, and the kernels use no standard containers.
//
// Networks put one atom in each SIMD lane. A *tile* is an array [rows][Kernels::tile] of features
// by atoms, so any layer width works and no sum crosses lanes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/activation.h"
#include "cpu/kernels/matrices/table.h"
#include "tables/sizes.h"

namespace dprun {

// This follows a layer's matrix product: y = activation(z + bias) * timestep + skip.
template <class T>
struct Pointwise {
  int width;
  int skip_width;  // rows of the skip input, repeated to fill the width; 0 if there is no skip
  Activation activation;
  T parameter;  // gelu's cubic coefficient, silut's threshold
  const T* bias;
  const T* timestep;
};

// These are consecutive tiles, `stride` values apart.
template <class T>
struct Tiles {
  T* data;
  size_t stride;
};

// The switching function is 1 up to `end - 1 / inverse_width` and 0 from `end` on.
template <class T>
struct Switch {
  T end;
  T inverse_width;
  T protection;
  T intervals_per_length;  // of an embedding table's index in r
  bool by_distance;        // whether the variable z of the tables is r, and not s
};

// These are the edges of one centre, with an array for each quantity. Each array has room for a
// whole last vector. With w the switch and p the protection, an environment row is [s, q d].
template <class T>
struct Edges {
  int count;
  int32_t* atom;   // the neighbour
  int32_t* piece;  // at first the interval of r, then the number of a piece among the centre's
  T* x;            // the three components of d, from the centre to the neighbour
  T* y;
  T* z;
  T* s;   // w / (r + p)
  T* q;   // w / (r + p)^2
  T* ds;  // the derivative of s by r, divided by r
  T* dq;  // the same for q
  T* t;   // at first r, if the tables are in r; then their variable mapped to the piece's [-1, 1]
  T* dz;  // as ds, for the tables' variable; it is the same array if they are in s
};

// The first column of a row is factor * s + offset.
template <class T>
struct Lead {
  T factor;
  T offset;
};

// This points to a piece of an embedding table that some neighbour of a centre falls in. Its
// channels are padded with zeros. If it has a gate, each array is followed by a second, and a
// coefficient is the first's plus its channel's gate times the second's.
template <class T>
struct PieceView {
  const T* by_channel;  // [channels / lanes][kTerms][lanes]
  const T* by_term;     // [kTerms / lanes][channels][lanes]
  const T* gate;        // [channels], or null
  T middle;
  T scale;        // t = (z - middle) * scale
  bool is_outer;  // whether it lies in the outermost shell of a ChannelBasis
};

// These are some pieces of one centre, and some of their channels. Either all have gates, or none.
template <class T>
struct Pieces {
  const PieceView<T>* views;  // all the centre's
  const int32_t* numbers;     // [count]: which of those
  int count;
  int stride;  // their channels, with the padding
  // For apply_pieces, the ends of the range of channels must be those of vectors.
  int first_channel;
  int end_channel;
  const T* scale;  // [4]: a factor for each row of the sums
};

// This points to a matrix that is packed as [panels][stride][Kernels::panel].
template <class T>
struct Panels {
  const T* weights;
  int count;
  int stride;
  int depth;  // the inputs at the front that are in use
};

// The gradients of one centre's energy are added up here.
struct ForceSums {
  int32_t centre;
  double* forces;       // [atoms][3]
  double* virial;       // [9]
  double* atom_virial;  // [atoms][9], or null
};

// These are the tiles from which a Readout in dprun/description/readout.py makes a tensor.
template <class T>
struct Weighing {
  int rank;
  bool is_triangle;  // whether there is a value for each pair of vectors, and not for each vector
  int n_vectors;
  const T* values;   // from the fitting net
  const T* vectors;  // [n_vectors][3], from the descriptor
};

// These are the kernels of one instruction set in one precision, with the sizes that they assume.
template <class T>
struct Kernels {
  int lanes;  // values in a vector
  int tile;   // atoms in a tile
  int panel;  // outputs in a panel of packed weights

  // Stores weights * x in y, or adds it.
  void (*multiply)(Panels<T> weights, Tiles<const T> x, Tiles<T> y, int n_tiles, bool add);
  // Turns one tile of z into y in place, and stores dy/dz.
  void (*activate)(const Pointwise<T>&, T* y, T* slope, const T* skip);
  // Turns one tile of dE/dy into dE/dz in place, and stores the gradient of the skip input.
  void (*deactivate)(const Pointwise<T>&, T* gradient, const T* slope, T* skip_gradient);

  // Fills s, q, ds, dq and the interval from d.
  void (*measure)(const Switch<T>&, const Edges<T>&);
  // Adds t^k [lead, q d] of each edge to moments[piece][k][4].
  void (*add_moments)(const Edges<T>&, Lead<T>, T* moments);
  // Contracts the moments with their pieces' coefficients, into their range of sums[4][stride].
  void (*apply_pieces)(const Pieces<T>&, const T* moments, T* sums);
  // Turns dE/dsums, as [channels][4], into dE/dmoments. The range must start at 0.
  void (*reverse_pieces)(const Pieces<T>&, const T* sums_gradient, T* moments_gradient);
  // Adds the forces and virials that follow from dE/dmoments.
  void (*add_forces)(const Edges<T>&, Lead<T>, const PieceView<T>*, const T* moments_gradient,
                     const ForceSums&);

  // Adds weights[e] * t[e]^k to moments[pieces[e]][k].
  void (*add_powers)(int count, const int32_t* pieces, const T* t, const T* weights, T* moments);
  // Stores in values[e] the polynomial with the coefficients[pieces[e]][k], at t[e].
  void (*polynomials)(int count, const int32_t* pieces, const T* t, const T* coefficients,
                      T* values);

  // Stores from[r][c] in to[c][r]. The sizes must be multiples of four.
  void (*transpose)(const T* from, size_t from_stride, int rows, int columns, T* to,
                    size_t to_stride);
  // Stores one tile of the descriptor: for each m in [first, last), the dot products of channel m
  // with the channels n < min(m + 1, axis). `sums` is a tile with the rows [4][stride].
  void (*products)(const T* sums, int stride, int axis, int first, int last, T* features);
  // Adds the gradient by those sums to a tile with the rows [channels][4].
  void (*reverse_products)(const T* sums, int stride, int axis, int first, int last,
                           const T* features_gradient, T* sums_gradient);
  // Stores one tile of a tensor's components.
  void (*weigh_vectors)(const Weighing<T>&, T* outputs);
  // Given a tile of seeds for those, it stores the gradient by the values, and adds the other.
  void (*reverse_weighing)(const Weighing<T>&, const T* seeds, T* by_values, T* by_vectors);

  MatrixKernels<T> matrices;
};

// These are the kernels of one instruction set.
struct KernelSet {
  Kernels<float> float32;
  Kernels<double> float64;
};

}  // namespace dprun
