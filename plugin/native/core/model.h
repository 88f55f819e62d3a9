// A lifted model: the C++ side of the classes in dprun/description, which explain the fields.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "core/activation.h"

namespace dprun {

class Handover;
class Record;
struct Declaration;

struct Layer {
  int inputs;
  int outputs;
  Activation activation;
  double parameter;  // of the activation
  bool skip;
  std::vector<double> weight;  // [inputs][outputs]
  std::vector<double> bias;
  std::vector<double> timestep;  // ones if the layer has none
};

using Network = std::vector<Layer>;

// The table that a compressed file has in place of an embedding net.
struct Quintic {
  struct Grid {
    double start;
    double step;
    int first;
  };
  int last;
  double end;
  std::vector<Grid> grids;
  bool is_single;                    // whether the file rounded it to float32
  std::vector<double> coefficients;  // [pieces][channels][6]
};

using Function = std::variant<Network, Quintic>;

struct Selection {
  double rcut;
  bool by_type;
  std::vector<int> sel;
  int overall;

  // Returns the entry of `sel` for which neighbours of a type compete.
  int group_of(int type) const { return by_type ? type : 0; }
};

struct Environment {
  int n_types;
  Selection selection;
  double rcut_smth;
  double switch_width;
  double protection;
  std::vector<double> mean;  // [types]
  std::vector<double> std;   // [types][4]
  std::vector<int> muted;    // [types][types]
  std::vector<int> hidden;   // [types][types]
};

enum class Fade { none, smooth_switch, cubic };

struct RowScaling {
  std::vector<double> lead_factors;  // [types]
  std::vector<double> lead_offsets;  // [types]
  std::vector<double> scales;        // [types][4]
};

// A PairDescriptor. Its arrays over pairs are [types][types + 1].
struct PairModel {
  Environment environment;
  RowScaling row_scaling;
  int channels;
  int axis;
  int n_type_inputs = 0;
  std::vector<double> type_inputs;  // [pairs][n_type_inputs]
  std::vector<double> gates;        // [pairs][channels], or empty
  Fade fade = Fade::none;
  double fade_radius = 0;
  std::vector<Function> functions;
  std::vector<int> which;  // [pairs]
};

// A TripletDescriptor. Its arrays over pairs are [types][types].
struct TripletModel {
  Environment environment;
  int channels;
  std::vector<double> weights;  // [pairs]
  std::vector<Function> functions;
  std::vector<int> which;  // [pairs]
};

struct FittingModel {
  int network;  // an index into the term's networks
  double scale;
  double offset;
  bool subtract_vacuum;
};

// The forms are in the order of their names in dprun/description/readout.py.
enum class Form { scalars, vector, diagonal, triangle };

struct ReadoutModel {
  Form form;
  int width;
  int n_vectors;
  int n_values;                 // that the fitting nets give
  std::vector<double> scales;   // [types][width]
  std::vector<double> offsets;  // [types][width]
};

struct TermModel {
  std::vector<std::variant<PairModel, TripletModel>> descriptors;
  int n_type_features;
  std::vector<double> type_features;  // [types][n_type_features]
  bool vacuum_has_type;
  int n_fparam;
  int n_aparam;
  std::vector<double> parameter_mean;  // of fparam, then aparam
  std::vector<double> parameter_inverse_std;
  std::vector<Network> networks;
  std::vector<FittingModel> fittings;  // [types]
  std::optional<ReadoutModel> readout;
};

struct PairTableModel {
  Selection selection;
  double start;
  double step;
  int n_pieces;
  std::vector<double> cubics;   // [types][types][n_pieces][4]
  std::vector<double> offsets;  // [types]
  double low;
  double width;
  double softness;
  double least_weight;
  bool shares_virial;
};

struct Model {
  std::vector<TermModel> terms;
  std::optional<PairTableModel> pair_table;
};

// Reads the model of a hand-over, which must be as declared.
Model read_model(Handover& handover, const Declaration& declared);
// Likewise, for an engine that gives only energies.
Model read_scalar_model(Handover& handover, const Declaration& declared);

// These read parts of a hand-over, and check that their sizes fit together.
PairModel read_pair_model(const Record& record, int n_types);
Network read_network(const Record& record, int64_t inputs, int outputs);
std::vector<Function> read_functions(const Record& list, int inputs, int channels);

// The smooth step that rises from 0 to 1 as v does, and its slope.
struct Smoothstep {
  explicit Smoothstep(double v) {
    v = std::clamp(v, 0.0, 1.0);
    value = v * v * v * (10 + v * (6 * v - 15));
    slope = 30 * v * v * (1 - v) * (1 - v);
  }
  double value;
  double slope;
};

}  // namespace dprun
