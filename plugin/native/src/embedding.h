// An embedding network, evaluated exactly: the source of the tables, and what stands in for them
// where they have no piece.
#pragma once

#include <vector>

#include "model.h"
#include "packed.h"

namespace dprun {

class Embedding {
 public:
  struct Samples {
    std::vector<double> values;  // [points][channels]
    std::vector<double> slopes;
    bool kink_between;  // whether some activation has a kink between two of the points
  };

  Embedding(const Network& network, const Kernels<double>& kernels);

  int channels() const { return layers_.back().pointwise.view().width; }
  Samples evaluate(const std::vector<double>& points) const;

 private:
  struct PackedLayer {
    PackedMatrix<double> matrix;
    PackedPointwise<double> pointwise;
  };

  const Kernels<double>& kernels_;
  std::vector<PackedLayer> layers_;
};

}  // namespace dprun
