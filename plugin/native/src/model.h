// A lifted model: the C++ side of dprun/model/description.py, which explains the fields.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/kernels.h"

namespace dprun {

class HandoverReader;

struct Layer {
  int inputs;
  int outputs;
  Activation activation;
  double parameter;
  bool skip;
  std::vector<double> weight;  // [inputs][outputs]
  std::vector<double> bias;
  std::vector<double> timestep;
};

using Network = std::vector<Layer>;

struct Selection {
  double rcut;
  std::vector<int> sel;
  bool nearest_overall_first;
};

// What neighbours of one type are to a centre of another.
struct TypePair {
  int embedding;  // index of the network, or -1 if the pair adds nothing
  bool muted;
  bool hidden;
};

struct DescriptorModel {
  Selection selection;
  double rcut_smth;
  double switch_width;
  double protection;
  double normaliser;
  int channels;
  int axis;
  bool tabulate;                // if not, the networks run for every neighbour
  std::vector<double> mean;     // [types]
  std::vector<double> std;      // [types][4]
  std::vector<TypePair> pairs;  // [centre type][neighbour type]
  std::vector<Network> embeddings;
};

struct FittingModel {
  Network network;
  double scale;
  double offset;
  bool subtract_vacuum;
};

struct Model {
  int n_types;
  DescriptorModel descriptor;
  std::vector<FittingModel> fittings;  // [types]
  // Of fparam, then aparam.
  std::vector<double> parameter_mean;
  std::vector<double> parameter_inverse_std;
};

// Reads the model and checks that its sizes fit together.
Model read_model(HandoverReader& reader, int n_types, int n_parameters);

}  // namespace dprun
