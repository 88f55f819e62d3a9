#include "model.h"

#include "handover.h"

namespace dprun {
namespace {

Network read_network(HandoverReader& reader, int64_t inputs, int outputs) {
  Network network;
  for (int count = reader.integer(1); count > 0; --count) {
    Layer& layer = network.emplace_back();
    layer.inputs = reader.integer(1);
    layer.outputs = reader.integer(1);
    layer.activation = Activation(reader.integer(0, static_cast<int>(Activation::silut)));
    layer.parameter = reader.number();
    layer.skip = reader.flag();
    layer.weight = reader.numbers(size_t(layer.inputs) * layer.outputs);
    layer.bias = reader.numbers(layer.outputs);
    layer.timestep = reader.numbers(layer.outputs);
    reader.require(layer.inputs == inputs);
    reader.require(!layer.skip || layer.outputs == inputs || layer.outputs == 2 * inputs);
    inputs = layer.outputs;
  }
  reader.require(inputs == outputs);
  return network;
}

DescriptorModel read_descriptor(HandoverReader& reader, int n_types) {
  DescriptorModel model;
  model.selection.rcut = reader.number();
  for (int type = 0; type < n_types; ++type) model.selection.sel.push_back(reader.integer(0));
  model.selection.nearest_overall_first = reader.flag();
  model.rcut_smth = reader.number();
  model.switch_width = reader.number();
  model.protection = reader.number();
  model.normaliser = reader.number();
  reader.require(model.selection.rcut > 0 && model.switch_width > 0 && model.protection >= 0);
  model.channels = reader.integer(1);
  model.axis = reader.integer(1, model.channels);
  model.tabulate = reader.flag();
  model.mean = reader.numbers(n_types);
  model.std = reader.numbers(4 * size_t(n_types));
  const int n_embeddings = reader.integer(0);
  for (int k = 0; k < n_embeddings; ++k) {
    model.embeddings.push_back(read_network(reader, 1, model.channels));
  }
  for (int64_t k = 0; k < int64_t(n_types) * n_types; ++k) {
    model.pairs.push_back({reader.integer(-1, n_embeddings - 1), reader.flag(), reader.flag()});
  }
  return model;
}

}  // namespace

Model read_model(HandoverReader& reader, int n_types, int n_parameters) {
  Model model;
  model.n_types = n_types;
  model.descriptor = read_descriptor(reader, n_types);
  const int64_t inputs = int64_t(model.descriptor.channels) * model.descriptor.axis + n_parameters;
  for (int type = 0; type < n_types; ++type) {
    model.fittings.push_back(
        {read_network(reader, inputs, 1), reader.number(), reader.number(), reader.flag()});
  }
  model.parameter_mean = reader.numbers(n_parameters);
  model.parameter_inverse_std = reader.numbers(n_parameters);
  return model;
}

}  // namespace dprun
