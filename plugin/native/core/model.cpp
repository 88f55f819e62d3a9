// Reads a model from a hand-over. Each record has the name of its field in dprun/description.
#include "core/model.h"

#include "core/activation_lookup.h"
#include "core/engine.h"
#include "core/handover.h"

namespace dprun {
namespace {

constexpr int kMostPieces = 1 << 26;

Activation read_activation(const Record& name) {
  const std::optional<Activation> activation = find_activation(name.text());
  name.require(activation.has_value(), "be " + activation_choices() + ", got " + name.text());
  return *activation;
}

Layer read_layer(const Record& record, int64_t inputs) {
  Layer layer;
  const Record weight = record["weight"];
  layer.outputs = weight.length(1, 2);
  layer.inputs = weight.length(0, 2);
  layer.weight = weight.numbers({inputs, layer.outputs});
  weight.require(!layer.weight.empty(), "not be empty");
  layer.bias = record["bias"].numbers({layer.outputs});
  layer.timestep.assign(layer.outputs, 1);
  if (record["timestep"].exists()) layer.timestep = record["timestep"].numbers({layer.outputs});
  layer.activation = read_activation(record["activation"]["name"]);
  layer.parameter = record["activation"]["parameter"].number();
  layer.skip = record["skip"].flag();
  const bool can_skip = layer.outputs == inputs || layer.outputs == 2 * inputs;
  record["skip"].require(!layer.skip || can_skip, "join equal or doubled widths");
  return layer;
}

Quintic read_quintic(const Record& record, int channels) {
  Quintic table;
  const Record coefficients = record["coefficients"];
  const int n_pieces = coefficients.length(0, 3, kMostPieces);
  table.coefficients = coefficients.numbers({n_pieces, channels, 6});
  table.is_single = coefficients.element_type() == "float32";
  table.last = record["last"].integer(0, n_pieces - 1);
  table.end = record["end"].number();
  for (const Record& item : record["grids"].at_least_one_item()) {
    Quintic::Grid& grid = table.grids.emplace_back();
    grid.start = item["start"].number();
    grid.step = item["step"].positive_number();
    grid.first = item["first"].integer(0, table.last);
    item["start"].require(grid.start <= table.end, "not lie beyond the table's end");
  }
  return table;
}

Selection read_selection(const Record& record, int n_types) {
  Selection selection;
  selection.rcut = record["rcut"].positive_number();
  selection.by_type = record["by_type"].flag();
  for (const Record& item : record["sel"].items(selection.by_type ? n_types : 1)) {
    selection.sel.push_back(item.integer(0));
  }
  selection.overall = record["overall"].integer(0);
  return selection;
}

Environment read_environment(const Record& record, int n_types) {
  Environment environment;
  environment.n_types = n_types;
  environment.selection = read_selection(record["selection"], n_types);
  environment.rcut_smth = record["rcut_smth"].number();
  environment.switch_width = record["switch_width"].positive_number();
  environment.protection = record["protection"].number();
  record["protection"].require(environment.protection >= 0, "not be negative");
  environment.mean = record["mean"].numbers({n_types});
  environment.std = record["std"].numbers({n_types, 4});
  environment.muted = record["muted"].flags({n_types, n_types});
  environment.hidden = record["hidden"].flags({n_types, n_types});
  const Record exponential = record["exponential_switch"];
  exponential.require(!exponential.flag(), "be false, since no kernel has that switch");
  return environment;
}

RowScaling read_row_scaling(const Record& record, int n_types) {
  RowScaling scaling;
  scaling.lead_factors = record["lead_factors"].numbers({n_types});
  scaling.lead_offsets = record["lead_offsets"].numbers({n_types});
  scaling.scales = record["scales"].numbers({n_types, 4});
  return scaling;
}

TripletModel read_triplet_model(const Record& record, int n_types) {
  TripletModel model;
  model.environment = read_environment(record["environment"], n_types);
  model.channels = record["channels"].integer(1);
  model.weights = record["weights"].numbers({n_types, n_types});
  model.functions = read_functions(record["functions"], 1, model.channels);
  model.which = record["which"].integers({n_types, n_types}, -1, int(model.functions.size()) - 1);
  bool is_complete = true;
  for (int b = 0; b < n_types; ++b) {
    for (int c = b; c < n_types; ++c) is_complete &= model.which[b * n_types + c] >= 0;
  }
  record["which"].require(is_complete, "name a function for each pair of types");
  return model;
}

// Adds the descriptors to a term, and returns the number of their features.
int64_t read_descriptors(const Record& list, int n_types, TermModel& term) {
  int64_t features = 0;
  for (const Record& item : list.at_least_one_item()) {
    if (item.kind() == "TripletDescriptor") {
      TripletModel triplets = read_triplet_model(item, n_types);
      features += triplets.channels;
      term.descriptors.emplace_back(std::move(triplets));
    } else {
      PairModel pairs = read_pair_model(item, n_types);
      features += int64_t(pairs.channels) * std::max(pairs.axis, 1);
      term.descriptors.emplace_back(std::move(pairs));
    }
  }
  return features;
}

// Appends the normalisation of fparam or aparam to a term's, and returns its size. That is 0 if the
// term does not take the parameter, and otherwise the size that the model declares.
int read_parameters(const Record& record, int declared, TermModel& term) {
  const int size = record["mean"].length(0, 1) == 0 ? 0 : declared;
  for (double value : record["mean"].numbers({size})) term.parameter_mean.push_back(value);
  for (double value : record["inverse_std"].numbers({size})) {
    term.parameter_inverse_std.push_back(value);
  }
  return size;
}

// Reads the readout of a term whose descriptors have been read.
ReadoutModel read_readout(const Record& record, const TermModel& term,
                          const Declaration& declared) {
  constexpr int kMostVectors = 1 << 14;
  ReadoutModel readout;
  readout.form = Form(record["form"].choice({"scalars", "vector", "diagonal", "triangle"}));
  readout.width = declared.outputs[0].width;
  readout.scales = record["scales"].numbers({declared.n_types, readout.width});
  readout.offsets = record["offsets"].numbers({declared.n_types, readout.width});
  readout.n_vectors = 0;
  readout.n_values = readout.width;
  if (readout.form == Form::scalars) return readout;

  record["form"].require(readout.width == (readout.form == Form::vector ? 3 : 9), "fit the output");
  for (const auto& descriptor : term.descriptors) {
    const PairModel* pairs = std::get_if<PairModel>(&descriptor);
    const bool has_vectors = pairs && pairs->axis > 0;
    record["form"].require(has_vectors && pairs->channels < kMostVectors - readout.n_vectors,
                           "have descriptors with vectors, and not too many");
    readout.n_vectors += pairs->channels;
  }
  const int count = readout.n_vectors;
  readout.n_values = readout.form == Form::triangle ? count * (count + 1) / 2 : count;
  return readout;
}

TermModel read_term(const Record& record, const Declaration& declared) {
  TermModel term;
  const int64_t features = read_descriptors(record["descriptors"], declared.n_types, term);
  term.n_type_features = record["type_features"].length(1, 2);
  term.type_features = record["type_features"].numbers({declared.n_types, term.n_type_features});
  term.vacuum_has_type = record["vacuum_has_type"].flag();
  term.n_fparam = read_parameters(record["fparam"], declared.n_fparam, term);
  term.n_aparam = read_parameters(record["aparam"], declared.n_aparam, term);

  const int64_t inputs = features + term.n_type_features + term.n_fparam + term.n_aparam;
  if (record["readout"].exists()) term.readout = read_readout(record["readout"], term, declared);
  const int n_values = term.readout ? term.readout->n_values : 1;
  for (const Record& item : record["networks"].at_least_one_item()) {
    term.networks.push_back(read_network(item, inputs, n_values));
  }
  for (const Record& item : record["fittings"].items(declared.n_types)) {
    FittingModel& fitting = term.fittings.emplace_back();
    fitting.network = item["network"].integer(0, int(term.networks.size()) - 1);
    fitting.scale = item["scale"].number();
    fitting.offset = item["offset"].number();
    fitting.subtract_vacuum = item["subtract_vacuum"].flag();
  }
  return term;
}

PairTableModel read_pair_table(const Record& record, int n_types) {
  PairTableModel table;
  table.selection = read_selection(record["selection"], n_types);
  table.start = record["start"].number();
  table.step = record["step"].positive_number();
  table.n_pieces = record["cubics"].length(2, 4);
  table.cubics = record["cubics"].numbers({n_types, n_types, table.n_pieces, 4});
  table.offsets = record["offsets"].numbers({n_types});
  table.low = record["low"].number();
  table.width = record["width"].positive_number();
  table.softness = record["softness"].positive_number();
  table.least_weight = record["least_weight"].number();
  table.shares_virial = record["shares_virial"].flag();
  return table;
}

}  // namespace

std::vector<Function> read_functions(const Record& list, int inputs, int channels) {
  std::vector<Function> functions;
  for (const Record& item : list.at_least_one_item()) {
    const bool is_network = item.element_type() == "list";
    if (is_network) {
      functions.emplace_back(read_network(item, inputs, channels));
    } else {
      functions.emplace_back(read_quintic(item, channels));
    }
  }
  return functions;
}

Network read_network(const Record& record, int64_t inputs, int outputs) {
  Network network;
  for (const Record& item : record.at_least_one_item()) {
    network.push_back(read_layer(item, inputs));
    inputs = network.back().outputs;
  }
  record.require(inputs == outputs, "end in " + std::to_string(outputs) + " outputs");
  return network;
}

PairModel read_pair_model(const Record& record, int n_types) {
  record.require(record.kind() == "PairDescriptor", "be a PairDescriptor, got " + record.kind());
  PairModel model;
  model.environment = read_environment(record["environment"], n_types);
  model.row_scaling = read_row_scaling(record["row_scaling"], n_types);
  model.channels = record["channels"].integer(1);
  model.axis = record["axis"].integer(0, model.channels);
  if (const Record inputs = record["type_inputs"]; inputs.exists()) {
    model.n_type_inputs = inputs.length(2, 3);
    model.type_inputs = inputs.numbers({n_types, n_types + 1, model.n_type_inputs});
  }
  if (const Record gate = record["gate"]; gate.exists()) {
    model.gates = gate["values"].numbers({n_types, n_types + 1, model.channels});
    model.fade = Fade(gate["fade"]["kind"].choice({"none", "switch", "cubic"}));
    model.fade_radius = gate["fade"]["radius"].number();
  }
  model.functions = read_functions(record["functions"], 1 + model.n_type_inputs, model.channels);
  const int last_function = int(model.functions.size()) - 1;
  model.which = record["which"].integers({n_types, n_types + 1}, -1, last_function);
  return model;
}

Model read_model(Handover& handover, const Declaration& declared) {
  handover["info"]["outputs"].require(declared.outputs.size() == 1, "be a single one");
  const Record record = handover["model"];
  Model model;
  for (const Record& item : record["terms"].at_least_one_item()) {
    model.terms.push_back(read_term(item, declared));
  }
  if (const Record table = record["pair_table"]; table.exists()) {
    model.pair_table = read_pair_table(table, declared.n_types);
  }
  const auto has_readout = [](const TermModel& term) { return term.readout.has_value(); };
  if (std::any_of(model.terms.begin(), model.terms.end(), has_readout)) {
    record["terms"].require(model.terms.size() == 1 && !model.pair_table, "be one, with a readout");
  } else {
    handover["info"]["outputs"].require(declared.outputs[0].width == 1, "be a single number");
  }
  return model;
}

Model read_scalar_model(Handover& handover, const Declaration& declared) {
  Model model = read_model(handover, declared);
  handover["model"]["terms"].require(!model.terms[0].readout, "give an energy, for this engine");
  return model;
}

}  // namespace dprun
