"""Writes layers and networks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...._base.arrays import Array
from ....description.attention import LayerNorm
from ....description.networks import LINEAR, Layer, Network
from ...trees import Tree
from ..activations import spell_activation


def with_other_inputs(network: Network, new_matrix: Callable[[Array], Array]) -> Network:
    """Return a network that takes other inputs, of which the old ones are a linear function.

    `new_matrix` turns a matrix for the old inputs into the one for the new.
    """
    first = network[0]
    if not first.skip:
        return (replace(first, weight=new_matrix(first.weight)), *network[1:])
    identity = np.eye(first.inputs)
    to_old_inputs = new_matrix(identity)
    if np.array_equal(to_old_inputs, identity):
        return network
    return (Layer.of_matrix(to_old_inputs), *network)


def with_fixed_inputs(network: Network, start: int, values: Array) -> Network:
    """Return a network without some of its inputs, which always have these values."""
    if network[0].skip:
        network = (Layer.of_matrix(np.eye(network[0].inputs)), *network)
    first = network[0]
    rows = slice(start, start + len(values))
    weight = np.delete(first.weight, rows, axis=0)
    bias = first.bias + values.astype(np.float64) @ first.weight[rows]
    return (replace(first, weight=weight, bias=bias), *network[1:])


def with_other_outputs(network: Network, new_values: Callable[[Array], Array]) -> Network:
    """Return a network whose outputs have gone through a linear function of their last axis."""
    last = network[-1]
    if last.activation != LINEAR or last.skip or last.timestep is not None:
        return (*network, Layer.of_matrix(new_values(np.eye(last.outputs))))
    return (*network[:-1], Layer(new_values(last.weight), new_values(last.bias), LINEAR))


def zero_layer(inputs: int, outputs: int) -> Layer:
    return Layer.of_matrix(np.zeros((inputs, outputs)))


@dataclass(frozen=True)
class Trees:
    """Turns layers and networks into trees, with their arrays in one precision."""

    precision: str

    def array(self, values: Array) -> Array:
        return np.asarray(values).astype(self.precision)

    def layer(self, layer: Layer) -> Tree:
        return {
            "@class": "Layer",
            "@version": 2,
            "bias": True,
            "use_timestep": layer.timestep is not None,
            "activation_function": spell_activation(layer.activation),
            "resnet": layer.skip,
            "precision": self.precision,
            "@variables": {
                "w": self.array(layer.weight),
                "b": self.array(layer.bias),
                "idt": None if layer.timestep is None else self.array(layer.timestep),
            },
        }

    def linear(self, layer: Layer) -> Tree:
        """Return a layer without its activation and timestep, which its user applies."""
        return self.layer(Layer(layer.weight, layer.bias, LINEAR))

    def matrix(self, weight: Array) -> Tree:
        """Return a linear layer that has no bias."""
        tree = self.layer(Layer.of_matrix(weight))
        return tree | {"bias": False, "@variables": tree["@variables"] | {"b": None}}

    def factors(self, layer: Layer) -> Array:
        """Return a layer's timestep, as the residual of the update that it gives."""
        return self.array(np.ones(layer.outputs) if layer.timestep is None else layer.timestep)

    def norm(self, norm: LayerNorm) -> Tree:
        return {
            "@class": "LayerNorm",
            "@version": 1,
            "eps": norm.epsilon,
            "trainable": True,
            "precision": self.precision,
            "@variables": {"w": self.array(norm.scale), "b": self.array(norm.shift)},
        }

    def options(self, hidden_layers: Network) -> Tree:
        """Return the options that a training input would give for these layers."""
        activation = spell_activation(hidden_layers[-1].activation) if hidden_layers else "tanh"
        return {
            "neuron": [layer.outputs for layer in hidden_layers],
            "activation_function": activation,
            "resnet_dt": any(layer.timestep is not None for layer in hidden_layers),
            "precision": self.precision,
        }

    def embedding_net(self, network: Network) -> Tree:
        return {"@version": 2, **self._layers(network), **self.options(network)}

    def embedding_nets(self, networks: list[Network | None], *, ndim: int, n_types: int) -> Tree:
        """Return one net for all types (`ndim` 0), one for each type (1), or for each pair (2)."""
        trees = [None if network is None else self.embedding_net(network) for network in networks]
        return collection(trees, "embedding_network", ndim=ndim, n_types=n_types)

    def fitting_net(self, network: Network) -> Tree:
        return {
            "@version": 1,
            "out_dim": network[-1].outputs,
            **self._layers(network),
            **self.options(network[:-1]),
        }

    def type_embedding(self, embedding: Array) -> Tree:
        """Return the net that gives an embedding [types, width]."""
        net = self.embedding_net((Layer.of_matrix(embedding),))
        return {
            "@class": "TypeEmbedNet",
            "@version": 2,
            "ntypes": len(embedding),
            **self.options((Layer.of_matrix(embedding),)),
            "padding": True,
            "use_econf_tebd": False,
            "use_tebd_bias": False,
            "embedding": net | {"bias": False, "layers": [self.matrix(embedding)]},
        }

    def _layers(self, network: Network) -> Tree:
        return {"in_dim": network[0].inputs, "layers": list(map(self.layer, network))}


def collection(networks: list[Tree | None], network_type: str, *, ndim: int, n_types: int) -> Tree:
    return {
        "@class": "NetworkCollection",
        "@version": 1,
        "ndim": ndim,
        "ntypes": n_types,
        "network_type": network_type,
        "networks": networks,
    }
