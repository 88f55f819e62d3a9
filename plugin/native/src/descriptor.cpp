#include "descriptor.h"

#include <algorithm>

namespace dprun {
namespace {

// Features in a chunk: few enough for a block of them to stay in L2.
constexpr int kChunkFeatures = 192;

double radial_weight(const DescriptorModel& model, double r) {
  const double v = std::clamp(1 - (r - model.rcut_smth) / model.switch_width, 0.0, 1.0);
  return v * v * v * (10 + v * (6 * v - 15)) / (r + model.protection);
}

}  // namespace

template <class T>
Descriptor<T>::Descriptor(DescriptorModel model, const InstructionSet& isa)
    : model_(std::move(model)),
      kernels_(isa.kernels<T>()),
      n_types_(int(model_.mean.size())),
      stride_(padded_channels(model_.channels, kernels_)),
      switch_{T(model_.rcut_smth + model_.switch_width), T(1 / model_.switch_width),
              T(model_.protection), T(kCells / model_.selection.rcut)},
      pairs_(model_.pairs.size()) {
  for (const Network& network : model_.embeddings) {
    embeddings_.emplace_back(network, isa.kernels<double>());
  }
  model_.embeddings.clear();
  const int n_chunks = std::min(divide_up(size(), kChunkFeatures), model_.channels);
  for (int64_t k = 0; k <= n_chunks; ++k) chunk_starts_.push_back(model_.channels * k / n_chunks);
}

template <class T>
void Descriptor<T>::prepare(const std::vector<bool>& present) {
  for (int centre = 0; centre < n_types_; ++centre) {
    for (int neighbour = 0; present[centre] && neighbour < n_types_; ++neighbour) {
      const TypePair& kind = model_.pairs[centre * n_types_ + neighbour];
      Pair& pair = pairs_[centre * n_types_ + neighbour];
      if (kind.embedding < 0) continue;
      const Embedding& embedding = embeddings_[kind.embedding];
      const Normalisation input = input_of(centre);
      if (pair.vacant.empty()) {
        for (double value : embedding.evaluate({input(0)}).values) {
          pair.vacant.push_back(T(-input.mean * value));
        }
      }
      if (pair.table.empty() && present[neighbour] && !kind.muted && !kind.hidden) {
        const auto s_at = [this](int cell) {
          return radial_weight(model_, model_.selection.rcut * cell / kCells);
        };
        pair.table = model_.tabulate ? tabulate<T>(embedding, input, s_at, kernels_, pieces_)
                                     : Table(kCells + 1, -1);
      }
    }
  }
}

template <class T>
std::vector<Chunk> Descriptor<T>::chunks() const {
  const int axis = model_.axis;
  std::vector<Chunk> chunks(chunk_starts_.size() - 1);
  for (size_t k = 0; k < chunks.size(); ++k) {
    for (int m = chunk_starts_[k]; m < chunk_starts_[k + 1]; ++m) {
      for (int n = 0; n <= m && n < axis; ++n) {
        chunks[k].push_back({m * axis + n, n < m && m < axis ? n * axis + m : -1});
      }
    }
  }
  return chunks;
}

template <class T>
size_t Descriptor<T>::memory_bytes() const {
  size_t bytes = 0;
  for (const Pair& pair : pairs_) bytes += bytes_of(pair.table, pair.vacant);
  for (const Piece<T>& piece : pieces_) bytes += bytes_of(piece.by_channel, piece.by_term);
  return bytes;
}

template <class T>
void DescriptorBlock<T>::forward(const dprun_input& input, int type, const int32_t* atoms,
                                 int count, dprun_overflow& overflow) {
  type_ = type;
  atoms_ = atoms;
  count_ = count;
  for (int c = 0; c < 4; ++c) {
    row_scale_[c] = T(1 / (shared_.model_.std[4 * type + c] * shared_.model_.normaliser));
  }
  starts_.assign(1, {0, 0});
  pieces_.clear();
  tangent_pieces_.clear();
  slot_of_piece_.resize(shared_.pieces_.size(), -1);

  const int tile = kernels_.tile, n_tiles = divide_up(count, tile), rows = 4 * shared_.stride_;
  with_room(by_atom_, tile_size());
  with_room(sums_, n_tiles * tile_size());
  for (int k = 0; k < n_tiles; ++k) {
    for (int lane = 0; lane < tile; ++lane) {
      T* sums = &by_atom_[size_t(lane) * rows];
      if (k * tile + lane < count) {
        sum_neighbours(input, atoms[k * tile + lane], overflow, sums);
      } else {
        std::fill_n(sums, rows, T(0));
      }
    }
    kernels_.transpose(by_atom_.data(), rows, tile, rows, &sums_[k * tile_size()], tile);
  }
  sums_gradient_.assign(n_tiles * tile_size(), T(0));
}

template <class T>
void DescriptorBlock<T>::sum_neighbours(const dprun_input& input, int32_t centre,
                                        dprun_overflow& overflow, T* sums) {
  const DescriptorModel& model = shared_.model_;
  const Start start = starts_.back();
  picker_.pick(model.selection, input, centre, overflow);
  const Edges<T> edges = gather(input, centre);
  kernels_.measure(shared_.switch_, edges);
  assign_pieces(input, edges);
  starts_.push_back({start.edge + edges.count, pieces_.size()});

  const int n_pieces = int(pieces_.size() - start.piece), stride = shared_.stride_;
  const size_t n_moments = size_t(n_pieces) * kTerms * 4;
  std::fill_n(with_room(moments_, n_moments), n_moments, T(0));
  kernels_.add_moments(edges, T(model.mean[type_]), moments_.data());
  kernels_.apply_pieces(pieces_.data() + start.piece, n_pieces, stride, moments_.data(), sums);

  for (int other = 0; other < shared_.n_types_; ++other) {
    const int pair = type_ * shared_.n_types_ + other;
    const T n_vacant =
        T(model.selection.sel[other] - (model.pairs[pair].hidden ? 0 : picker_.count_of(other)));
    const std::vector<T>& vacant = shared_.pairs_[pair].vacant;
    for (size_t m = 0; m < vacant.size(); ++m) sums[m] += n_vacant * vacant[m];
  }
  for (int c = 0; c < 4; ++c) {
    const T scale = row_scale_[c];
    for (int m = 0; m < stride; ++m) sums[c * stride + m] *= scale;
  }
}

// Appends the picked neighbours that add something, and takes their distances in float64.
template <class T>
Edges<T> DescriptorBlock<T>::gather(const dprun_input& input, int32_t centre) {
  const size_t first = starts_.back().edge, room = first + picker_.size() + kernels_.lanes;
  for (auto& array : edge_integers_) with_room(array, room);
  for (auto& array : edge_reals_) with_room(array, room);

  Edges<T> edges = edges_at(first, 0);
  const auto* pairs = &shared_.pairs_[type_ * shared_.n_types_];
  const double* own = input.positions + 3 * size_t(centre);
  const double x = own[0], y = own[1], z = own[2];
  const int32_t* picked = picker_.atoms();
  int count = 0;
  for (int k = 0, size = picker_.size(); k < size; ++k) {
    const int32_t atom = picked[k];
    const double* other = input.positions + 3 * size_t(atom);
    edges.atom[count] = atom;
    edges.x[count] = T(other[0] - x);
    edges.y[count] = T(other[1] - y);
    edges.z[count] = T(other[2] - z);
    count += !pairs[input.types[atom]].table.empty();
  }
  edges.count = count;
  return edges;
}

// Lists the pieces that the edges fall in, and gives each edge its slot in that list and its t.
template <class T>
void DescriptorBlock<T>::assign_pieces(const dprun_input& input, const Edges<T>& edges) {
  const auto* pairs = &shared_.pairs_[type_ * shared_.n_types_];
  const Piece<T>* all_pieces = shared_.pieces_.data();
  int32_t* slot_of_piece = slot_of_piece_.data();
  const size_t first = pieces_.size();
  const auto add = [&](const Piece<T>& piece) {
    pieces_.push_back({piece.by_channel.data(), piece.by_term.data(), piece.scale});
    return int32_t(pieces_.size() - 1 - first);
  };
  for (int e = 0, count = edges.count; e < count; ++e) {
    const int other = input.types[edges.atom[e]];
    const int32_t index = pairs[other].table[edges.slot[e]];
    if (index < 0) {
      edges.slot[e] = add(tangent_piece(other, edges.s[e]));
      edges.t[e] = 0;
      continue;
    }
    const Piece<T>& piece = all_pieces[index];
    if (slot_of_piece[index] < 0) {
      slot_of_piece[index] = add(piece);
      used_pieces_.push_back(index);
    }
    edges.slot[e] = slot_of_piece[index];
    edges.t[e] = (edges.s[e] - piece.middle) * piece.scale;
  }
  for (int32_t index : used_pieces_) slot_of_piece[index] = -1;
  used_pieces_.clear();
}

// A piece for one edge that no table covers: the network's exact value and slope at t = 0.
template <class T>
const Piece<T>& DescriptorBlock<T>::tangent_piece(int neighbour_type, T s) {
  const DescriptorModel& model = shared_.model_;
  const int embedding = model.pairs[type_ * shared_.n_types_ + neighbour_type].embedding;
  const Normalisation input = shared_.input_of(type_);
  Embedding::Samples exact = shared_.embeddings_[embedding].evaluate({input(s)});
  std::vector<double> coefficients = std::move(exact.values);
  coefficients.insert(coefficients.end(), exact.slopes.begin(), exact.slopes.end());
  coefficients.resize(size_t(kTerms) * model.channels);
  return tangent_pieces_.emplace_back(make_piece(s, 1 / input.std, coefficients, kernels_));
}

template <class T>
Edges<T> DescriptorBlock<T>::edges_at(size_t first, int count) {
  const auto integers = [&](int k) { return edge_integers_[k].data() + first; };
  const auto reals = [&](int k) { return edge_reals_[k].data() + first; };
  return {count,    integers(0), integers(1), reals(0), reals(1), reals(2),
          reals(3), reals(4),    reals(5),    reals(6), reals(7)};
}

template <class T>
void DescriptorBlock<T>::write(int chunk, Tiles<T> features) const {
  for (int k = 0; k * kernels_.tile < count_; ++k) {
    kernels_.products(&sums_[k * tile_size()], shared_.stride_, shared_.model_.axis,
                      shared_.chunk_starts_[chunk], shared_.chunk_starts_[chunk + 1],
                      features.data + k * features.stride);
  }
}

template <class T>
void DescriptorBlock<T>::add_gradient(int chunk, Tiles<T> gradient) {
  for (int k = 0; k * kernels_.tile < count_; ++k) {
    kernels_.reverse_products(&sums_[k * tile_size()], shared_.stride_, shared_.model_.axis,
                              shared_.chunk_starts_[chunk], shared_.chunk_starts_[chunk + 1],
                              gradient.data + k * gradient.stride,
                              &sums_gradient_[k * tile_size()]);
  }
}

template <class T>
void DescriptorBlock<T>::backward(ForceSums sums) {
  const int tile = kernels_.tile, channels = shared_.model_.channels, rows = 4 * channels;
  const T scale[4] = {row_scale_[0], row_scale_[1], row_scale_[2], row_scale_[3]};
  for (int atom = 0; atom < count_; ++atom) {
    if (atom % tile == 0) {
      kernels_.transpose(&sums_gradient_[atom / tile * tile_size()], tile, rows, tile,
                         by_atom_.data(), rows);
    }
    T* gradient = &by_atom_[size_t(atom % tile) * rows];
    for (int m = 0; m < channels; ++m) {
      for (int c = 0; c < 4; ++c) gradient[4 * m + c] *= scale[c];
    }
    const Start start = starts_[atom], end = starts_[atom + 1];
    const PieceView<T>* pieces = pieces_.data() + start.piece;
    kernels_.reverse_pieces(pieces, int(end.piece - start.piece), channels, gradient,
                            moments_.data());
    sums.centre = atoms_[atom];
    kernels_.add_forces(edges_at(start.edge, int(end.edge - start.edge)),
                        T(shared_.model_.mean[type_]), pieces, moments_.data(), sums);
  }
}

template <class T>
size_t DescriptorBlock<T>::memory_bytes() const {
  size_t bytes = bytes_of(pieces_, moments_, by_atom_, sums_, sums_gradient_);
  for (const auto& array : edge_integers_) bytes += bytes_of(array);
  for (const auto& array : edge_reals_) bytes += bytes_of(array);
  return bytes;
}

template class Descriptor<float>;
template class Descriptor<double>;
template class DescriptorBlock<float>;
template class DescriptorBlock<double>;

}  // namespace dprun
