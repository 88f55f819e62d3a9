// The se_e2_a descriptor of a block of atoms, forward and back.
//
// With G a polynomial in t on each table piece, the sum of R^T G over an atom's neighbours is the
// sum over pieces of (the moments, sums of R t^k)^T (the coefficients). So a neighbour costs a few
// dozen operations whatever the width of G, which enters once per piece, as a small matrix product.
#pragma once

#include <deque>
#include <vector>

#include "buffer.h"
#include "dprun.h"
#include "embedding.h"
#include "fitting.h"
#include "isa.h"
#include "model.h"
#include "neighbours.h"
#include "table.h"

namespace dprun {

// What all threads share: the model, and its tables.
template <class T>
class Descriptor {
 public:
  Descriptor(DescriptorModel model, const InstructionSet& isa);

  // Builds the tables that are missing between the types that are present.
  void prepare(const std::vector<bool>& present);

  // The fitting net's inputs. The leading square of the descriptor is symmetric, so only one
  // triangle of it is computed, and a feature there stands for two inputs.
  std::vector<Chunk> chunks() const;
  int size() const { return model_.channels * model_.axis; }
  size_t memory_bytes() const;

 private:
  template <class>
  friend class DescriptorBlock;

  struct Pair {
    Table table;            // empty if these neighbours add nothing
    std::vector<T> vacant;  // what an empty slot adds to the first row of sums, if anything
  };

  Normalisation input_of(int centre) const { return {model_.mean[centre], model_.std[4 * centre]}; }

  DescriptorModel model_;
  const Kernels<T>& kernels_;
  int n_types_;
  int stride_;  // padded channels
  Switch<T> switch_;
  std::vector<int> chunk_starts_;  // the first channel of each chunk, and then the channel count
  std::vector<Embedding> embeddings_;
  std::vector<Pair> pairs_;
  std::vector<Piece<T>> pieces_;
};

// One thread's state for the block that it is working on.
template <class T>
class DescriptorBlock final : public Features<T> {
 public:
  explicit DescriptorBlock(const Descriptor<T>& descriptor)
      : shared_(descriptor), kernels_(descriptor.kernels_) {}

  // Sums over the neighbours of `count` atoms of one type. `atoms` must outlive backward().
  void forward(const dprun_input& input, int type, const int32_t* atoms, int count,
               dprun_overflow& overflow);
  void write(int chunk, Tiles<T> features) const override;
  void add_gradient(int chunk, Tiles<T> gradient) override;
  // Adds the forces and virials that follow from the gradients given since forward().
  void backward(ForceSums sums);

  size_t memory_bytes() const;

 private:
  // Where an atom's edges and pieces start.
  struct Start {
    size_t edge;
    size_t piece;
  };

  void sum_neighbours(const dprun_input& input, int32_t centre, dprun_overflow& overflow, T* sums);
  Edges<T> gather(const dprun_input& input, int32_t centre);
  void assign_pieces(const dprun_input& input, const Edges<T>& edges);
  const Piece<T>& tangent_piece(int neighbour_type, T s);
  Edges<T> edges_at(size_t first, int count);
  size_t tile_size() const { return size_t(4) * shared_.stride_ * kernels_.tile; }

  const Descriptor<T>& shared_;
  const Kernels<T>& kernels_;
  int type_ = 0;
  int count_ = 0;
  const int32_t* atoms_ = nullptr;
  T row_scale_[4] = {};  // 1 / (std * normaliser)

  NeighbourPicker picker_;
  std::vector<Start> starts_;
  Buffer<int32_t> edge_integers_[2];
  Buffer<T> edge_reals_[8];
  std::vector<PieceView<T>> pieces_;
  std::deque<Piece<T>> tangent_pieces_;
  std::vector<int32_t> slot_of_piece_;  // -1 but while an atom's pieces are being assigned
  std::vector<int32_t> used_pieces_;
  Buffer<T> moments_;
  Buffer<T> by_atom_;  // one tile of sums or of their gradient, atom by atom
  Buffer<T> sums_;
  Buffer<T> sums_gradient_;
};

}  // namespace dprun
