"""Rewrites the layers of DPA-2 so that each adds its updates to the whole of the old features.

Only that style, "res_residual", has a trained factor for each channel of an update. A layer that
keeps a part of the old features takes this form if its features are counted in smaller units.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...._base.arrays import Array
from ....description.dpa2 import Dpa2Descriptor, EdgeUpdate, Heads, NodeUpdate
from ....description.networks import Layer


class Units(NamedTuple):
    """What the new features must be multiplied by to give the old ones."""

    nodes: float
    edges: float
    directions: float


def with_whole_features(descriptor: Dpa2Descriptor) -> tuple[Dpa2Descriptor, Units]:
    """Return a descriptor in which every `keep` is 1, and the units of its results."""
    units = Units(1.0, 1.0, 1.0)
    layers = []
    for nodes, edges in descriptor.layers:
        later = units._replace(nodes=units.nodes * nodes.keep)
        nodes = _node_update(nodes, descriptor, units, later)
        if edges is not None:
            later = later._replace(edges=units.edges * edges.keep)
            if edges.direction_heads is not None:
                later = later._replace(directions=units.directions * edges.keep_directions)
            edges = _edge_update(edges, units, later)
        layers.append((nodes, edges))
        units = later
    return replace(descriptor, layers=tuple(layers)), units


def _scaled(layer: Layer, inputs: float | Array, outputs: float = 1.0) -> Layer:
    """Return a layer that first multiplies its inputs by a factor, and last its outputs."""
    timestep = np.ones(layer.outputs) if layer.timestep is None else layer.timestep
    weight = layer.weight * np.reshape(inputs, (-1, 1))
    return replace(layer, weight=weight, timestep=timestep * outputs)


def _node_update(
    update: NodeUpdate, descriptor: Dpa2Descriptor, units: Units, later: Units
) -> NodeUpdate:
    node = descriptor.size
    edge = descriptor.edge_start.outputs
    gain = 1 / later.nodes

    of_mixed = []
    if update.own is None:
        of_mixed += [units.nodes] * node
    if update.mixes_convolution:
        of_mixed += [units.nodes * units.edges] * edge
    if update.symmetrises_edges:
        of_mixed += [(units.edges * units.directions) ** 2] * (descriptor.axis * edge)
    if update.symmetrises_neighbours:
        of_mixed += [(units.nodes * units.directions) ** 2] * (descriptor.axis * node)

    convolution = update.convolution
    if convolution is not None and not update.mixes_convolution:
        convolution = _scaled(convolution, units.edges, units.nodes * gain)
    attention = update.attention
    if attention is not None and attention.output is not None:
        queries = _scaled(attention.queries, units.nodes**2)
        attention = Heads(queries, _scaled(attention.output, units.nodes, gain))
    return replace(
        update,
        keep=1.0,
        mixed=_scaled(update.mixed, np.array(of_mixed), gain),
        own=update.own and _scaled(update.own, units.nodes, gain),
        convolution=convolution,
        attention=attention,
    )


def _edge_update(update: EdgeUpdate, units: Units, later: Units) -> EdgeUpdate:
    gain = 1 / later.edges
    of_dots = units.directions**2

    attention = update.attention
    if attention is not None:
        queries = _scaled(attention.queries, units.edges**2 * (of_dots if update.gated else 1))
        output = attention.output and _scaled(attention.output, units.edges * of_dots)
        attention = Heads(queries, output)
    norm = update.norm
    if norm is not None:
        norm = replace(norm, scale=norm.scale * gain, shift=norm.shift * gain)
    direction_heads = update.direction_heads
    if direction_heads is not None:
        direction_heads = direction_heads * of_dots * units.directions / later.directions
    return replace(
        update,
        keep=1.0,
        own=_scaled(update.own, units.edges, gain),
        product=update.product and _scaled(update.product, units.nodes**2, gain),
        attention=attention,
        norm=norm,
        keep_directions=1.0,
        direction_heads=direction_heads,
    )
