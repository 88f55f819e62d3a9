"""Lifts the networks of a serialised model."""

from typing import Any

import numpy as np

from .._errors import CannotLiftError
from ..model.networks import ACTIVATIONS, GELU_CUBIC, Activation, Layer, Network
from .common import weights
from .fields import Fields

Tree = dict[str, Any]


def lift_networks(tree: Tree) -> list[Network | None]:
    with Fields(tree, "collection of networks") as fields:
        fields.expect("@version", 1)
        fields.ignore("@class ndim ntypes network_type")
        return [network and lift_network(network) for network in fields.take("networks")]


def lift_network(tree: Tree) -> Network:
    with Fields(tree, "network") as fields:
        fields.expect("@version", 1, 2)
        fields.ignore("@class in_dim out_dim neuron activation_function resnet_dt bias bias_out")
        fields.ignore("precision trainable")
        return tuple(lift_layer(layer) for layer in fields.take("layers"))


def lift_layer(tree: Tree) -> Layer:
    with Fields(tree, "layer") as fields:
        fields.expect("@version", 1, 2)
        fields.expect("precision", "default", "float64", "double", "float32", "single")
        fields.ignore("@class bias use_timestep trainable")
        weight, bias = weights(fields.take("w")), fields.take("b")
        inputs, outputs = weight.shape
        timestep = fields.take("idt")
        return Layer(
            weight=weight,
            bias=np.zeros(outputs) if bias is None else bias.ravel(),
            activation=lift_activation(fields.take("activation_function")),
            timestep=None if timestep is None else timestep.ravel(),
            skip=bool(fields.take("resnet")) and outputs in (inputs, 2 * inputs),
        )


def lift_activation(text: str | None) -> Activation:
    name, _, threshold = (text or "none").lower().partition(":")
    name = {"none": "linear", "gelu_tf": "gelu", "custom_silu": "silut"}.get(name, name)
    if name not in ACTIVATIONS or (threshold and name != "silut"):
        raise CannotLiftError(f"it has activation_function = {text!r}")
    if name == "silut":
        return Activation(name, float(threshold or 3))
    return Activation(name, GELU_CUBIC if name == "gelu" else 0.0)
