"""Writes DPA-3. An update that cannot reach the output gets weights of zero."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotWriteError
from ....description.dpa3 import Dpa3Descriptor, FlowLayer, Link
from ....description.networks import LINEAR, Layer
from ....description.parts import parts_in
from ...descriptor_kinds import DescriptorKind
from ...trees import Tree
from ..activations import spell_activation
from .local import WrittenDescriptor, descriptor_header, radii, statistics
from .networks import Trees, zero_layer


def write_dpa3(descriptor: Dpa3Descriptor, trees: Trees) -> WrittenDescriptor:
    environment = descriptor.environment
    widths = _Widths.of(descriptor)
    options = _layer_options(descriptor, widths)
    activation = spell_activation(descriptor.activation)
    layer_header = options | {
        "@class": "RepFlowLayer",
        "@version": 2,
        "ntypes": descriptor.n_types,
        "activation_function": activation,
        "precision": trees.precision,
    }
    tree = {
        **descriptor_header(DescriptorKind.DPA3, environment),
        "ntypes": descriptor.n_types,
        "precision": trees.precision,
        "activation_function": activation,
        "concat_output_tebd": descriptor.appends_embedding,
        "use_tebd_bias": False,
        "type_embedding": trees.type_embedding(descriptor.embedding),
        "repflow_args": {
            **options,
            "nlayers": len(descriptor.layers),
            "edge_init_use_dist": descriptor.uses_distance,
            "use_exp_switch": environment.exponential_switch,
        },
        "repflow_variable": {
            **statistics(environment, trees),
            "edge_embd": trees.linear(descriptor.edge_start),
            "angle_embd": trees.linear(descriptor.angle_start),
            "repflow_layers": [
                layer_header | _layer(layer, widths, options, trees) for layer in descriptor.layers
            ],
        },
    }
    if (charge_spin := descriptor.charge_spin) is not None:
        tree |= {
            "add_chg_spin_ebd": True,
            "default_chg_spin": charge_spin.default,
            "chg_embedding": trees.type_embedding(charge_spin.charges),
            "spin_embedding": trees.type_embedding(charge_spin.spins),
            "mix_cs_mlp": trees.linear(charge_spin.mix),
        }
    return WrittenDescriptor(tree)


@dataclass(frozen=True)
class _Widths:
    """The widths of the features, and how many of the first ones enter an angle."""

    node: int
    edge: int
    angle: int
    narrow_node: int
    narrow_edge: int
    rate: int
    """The option `a_compress_rate`, which is 0 if all features enter."""
    edge_rate: int
    """The option `a_compress_e_rate`."""

    @classmethod
    def of(cls, descriptor: Dpa3Descriptor) -> Self:
        node = descriptor.embedding.shape[1]
        edge = descriptor.edge_start.outputs
        angle = descriptor.angle_start.outputs
        links = [link for link in parts_in(descriptor, Link) if link.near is not None]
        taken = {(link.centre.inputs, link.far.inputs) for link in links}
        if taken != {(node, edge)}:
            for rate, edge_rate in product(range(1, angle + 1), range(1, edge + 1)):
                narrow = (angle // rate, angle // (2 * rate) * edge_rate)
                if taken == {narrow} and angle * edge_rate % (2 * rate) == 0:
                    return cls(node, edge, angle, *narrow, rate, edge_rate)
        return cls(node, edge, angle, node, edge, rate=0, edge_rate=1)


def _layer_options(descriptor: Dpa3Descriptor, widths: _Widths) -> Tree:
    """Return the options that all layers share."""
    n_slots = descriptor.environment.selection.sel[0]
    return {
        **radii(descriptor.environment, "e_"),
        **radii(descriptor.angle_environment, "a_"),
        "e_sel": n_slots,
        "a_sel": descriptor.angle_environment.selection.sel[0],
        "n_dim": widths.node,
        "e_dim": widths.edge,
        "a_dim": widths.angle,
        "a_compress_rate": widths.rate,
        "a_compress_e_rate": widths.edge_rate,
        "a_compress_use_split": widths.rate > 0,
        "n_multi_edge_message": descriptor.layers[0].nodes.from_edges.own.outputs // widths.node,
        "axis_neuron": descriptor.axis,
        "update_angle": descriptor.has_angles,
        "update_style": _update_style(descriptor),
        "smooth_edge_update": descriptor.smooth,
        "use_dynamic_sel": descriptor.edge_normaliser != n_slots,
        "sel_reduce_factor": n_slots / descriptor.edge_normaliser,
        "sequential_update": descriptor.sequential,
    }


def _update_style(descriptor: Dpa3Descriptor) -> str:
    nodes = descriptor.layers[0].nodes
    if nodes.keep == 1:
        return "res_residual"
    if nodes.own.timestep is None or not np.allclose(nodes.own.timestep, nodes.keep):
        raise CannotWriteError(
            "its DPA-3 has the update_style res_avg, whose factors are fixed, and they have "
            "changed. Leave the descriptor's parameters named timestep out of the training"
        )
    return "res_avg"


def _layer(layer: FlowLayer, widths: _Widths, options: Tree, trees: Trees) -> Tree:
    """Return the weights of a layer by name."""

    def of_edges(link: Link | None, outputs: int) -> Tree:
        inputs = (widths.node, widths.node, widths.edge)
        parts = (link.centre, link.far, link.own) if link else ()
        return trees.layer(_joined(parts, inputs, outputs))

    def of_angles(link: Link | None, outputs: int) -> Tree:
        inputs = (widths.angle, widths.narrow_node, widths.narrow_edge, widths.narrow_edge)
        parts = (link.own, link.centre, link.far, link.near) if link and link.near else ()
        return trees.layer(_joined(parts, inputs, outputs))

    def factors(link: Link | None, width: int) -> Array:
        return trees.factors(link.own if link else zero_layer(1, width))

    nodes = layer.nodes
    edges = layer.edges
    messages = nodes.from_edges.own
    tree = {
        "node_self_mlp": trees.linear(nodes.own),
        "node_sym_linear": trees.linear(nodes.symmetrised),
        "node_edge_linear": of_edges(nodes.from_edges, messages.outputs),
        "edge_self_linear": of_edges(edges.own if edges else None, widths.edge),
    }
    of_messages = trees.factors(messages).reshape(-1, widths.node)
    residuals = {
        "n_residual": [trees.factors(nodes.own), trees.factors(nodes.symmetrised), *of_messages],
        "e_residual": [factors(edges.own if edges else None, widths.edge)],
        "a_residual": [],
    }
    if options["update_angle"]:
        after_angles = (edges and edges.after_angles) or zero_layer(widths.edge, widths.edge)
        tree["edge_angle_linear1"] = of_angles(edges.from_angles if edges else None, widths.edge)
        tree["edge_angle_linear2"] = trees.linear(after_angles)
        tree["angle_self_linear"] = of_angles(layer.angles, widths.angle)
        residuals["e_residual"].append(trees.factors(after_angles))
        residuals["a_residual"].append(factors(layer.angles, widths.angle))
    if options["update_style"] == "res_residual":
        tree["@variables"] = residuals
    return tree


def _joined(parts: tuple[Layer, ...], inputs: tuple[int, ...], outputs: int) -> Layer:
    """Return one layer over the inputs of a link's parts. With no parts it is zero."""
    weight = np.zeros((sum(inputs), outputs))
    bias = np.zeros(outputs)
    for part, start in zip(parts, np.cumsum((0, *inputs)), strict=False):
        weight[start : start + part.inputs] = part.weight
        bias += part.bias
    return Layer(weight, bias, LINEAR)
