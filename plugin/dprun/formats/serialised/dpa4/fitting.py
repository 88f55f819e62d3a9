"""Lifts the fitting net of DPA-4, whose hidden layers are gated."""

from dataclasses import replace

import numpy as np

from ...._base.arrays import Array
from ....description.networks import LINEAR, Activation, GatedLayer, Layer, Network, activate
from ...common import weights
from ...trees import Tree
from ..activations import lift_activation
from ..fields import Fields

NETWORK_TYPE = "sezm_fitting_network"
"""What a collection of such networks calls them."""
FITTING_TYPES = ("sezm_ener", "dpa4_ener")


def lift_gated_network(tree: Tree, case: Array | None) -> Network:
    """Lift a network. `case` tells the head of a multi-task model, if that acts on its layers."""
    with Fields(tree, "network") as fields:
        fields.expect("@version", 1)
        fields.ignore("@class in_dim out_dim neuron resnet_dt precision bias_out")
        fields.ignore("descriptor_dim dim_case_embd case_film_embd")
        activation = lift_activation(fields.take("activation_function"))
        network: list[Layer] = []
        for name in _hidden_layer_names(tree["@variables"]):
            weight = weights(fields.take(f"{name}.matrix"))
            network.append(GatedLayer(weight, fields.take(f"{name}.bias"), activation))
        weight = weights(fields.take("output_layer.matrix"))
        bias = fields.take("output_layer.bias", np.zeros(weight.shape[1]))
        network.append(Layer(weight, bias, LINEAR))
        if case is None:
            return tuple(network)
        return _modulated(network, fields, case, activation)


def _hidden_layer_names(arrays: Tree) -> list[str]:
    count = sum(name.endswith(".linear.matrix") for name in arrays)
    return [f"hidden_layers.{index}.linear" for index in range(count)]


def _modulated(
    network: list[Layer], fields: Fields, case: Array, activation: Activation
) -> Network:
    """Scale and shift the descriptor and the result of each hidden layer, as a head does."""
    code = activate(np, activation, case @ fields.take("case_film.case_layer1.matrix"))
    code = code @ fields.take("case_film.case_layer2.matrix")
    scale_strengths = np.exp(fields.take("case_film.adam_case_film_scale_strength_log"))
    shift_strengths = np.exp(fields.take("case_film.adam_case_film_shift_strength_log"))

    modulated = []
    for index, layer in enumerate(network):
        scales, shifts = np.split(np.tanh(code @ fields.take(f"case_film.projectors.{index}")), 2)
        untouched = (0, layer.inputs - len(scales))  # These are fparam and aparam.
        scales = 1 + np.pad(scale_strengths[index] * scales, untouched)
        shifts = np.pad(shift_strengths[index] * shifts, untouched)
        modulation = Layer(np.diag(scales).astype(layer.weight.dtype), shifts, LINEAR)
        if layer is network[-1]:  # Users can ask for what the last layer takes.
            modulated += [modulation, layer]
        else:
            modulated.append(after_linear(layer, modulation))
    return tuple(modulated)


def after_linear(layer: Layer, linear: Layer) -> Layer:
    """Return one layer that does the work of a linear one and of that which follows it."""
    return replace(
        layer, weight=linear.weight @ layer.weight, bias=linear.bias @ layer.weight + layer.bias
    )
