// The embedding of one pair of types, as polynomial pieces in s = w(r) / (r + p).
//
// Pieces begin and end on a uniform grid in r, so that one lookup finds them, and each is as long
// as the error bound allows. Neighbouring pieces agree where they meet. A cell of the grid has no
// piece if it lies at very short range, holds a kink or cannot meet the bound; there the network
// itself is evaluated.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "buffer.h"
#include "embedding.h"

namespace dprun {

constexpr int kCells = 2048;

// Bounds on the error of an embedding G and of its slope by the network's input. They are absolute
// where the largest channel is below 1, and relative to it above.
struct TableError {
  double value;
  double slope;
};

template <class T>
constexpr TableError kTableError =
    sizeof(T) == 8 ? TableError{1e-10, 1e-8} : TableError{2e-6, 5e-5};

template <class T>
struct Piece {
  T middle;  // t = (s - middle) * scale
  T scale;
  Buffer<T> by_channel;  // see PieceView
  Buffer<T> by_term;
};

// The network's input as a function of s.
struct Normalisation {
  double mean;
  double std;
  double operator()(double s) const { return (s - mean) / std; }
};

// For each cell an index into a list of pieces, or -1. One spare entry takes r = rcut.
using Table = std::vector<int32_t>;

// Appends the table's pieces to `pieces`. `s_at(k)` is s at the start of cell k.
template <class T>
Table tabulate(const Embedding& embedding, Normalisation input,
               const std::function<double(int)>& s_at, const Kernels<T>& kernels,
               std::vector<Piece<T>>& pieces);

// The channels of a piece, padded to whole vectors and to a multiple of four.
template <class T>
int padded_channels(int channels, const Kernels<T>& kernels) {
  return round_up(round_up(channels, 4), kernels.lanes);
}

// A piece from its coefficients[kTerms][channels].
template <class T>
Piece<T> make_piece(double middle, double scale, const std::vector<double>& coefficients,
                    const Kernels<T>& kernels);

}  // namespace dprun
