"""Counts the arithmetic that a DPA model cannot do without, for an atom and a step.

Only matrix products count, and only on the neighbours that the atom has. A product with weights is
done twice: forward, and back. One of two computed matrices is done three times, since both need a
gradient. Updates that cannot reach the energy do not count, and nor does an embedding net, which a
table can replace.
"""

from collections.abc import Callable

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list
from dprun._base.arrays import Array
from dprun.description.attention import AttentionDescriptor
from dprun.description.descriptors import Environment, PairDescriptor
from dprun.description.dpa2 import Dpa2Descriptor
from dprun.description.dpa3 import Dpa3Descriptor, Link
from dprun.description.dpa4.atoms import FeedForward, GridProduct
from dprun.description.dpa4.convolution import Convolution
from dprun.description.dpa4.descriptor import Dpa4Descriptor
from dprun.description.model import Description
from dprun.description.networks import Layer
from dprun.description.parts import parts_in

WITH_WEIGHTS = 2
WITHOUT_WEIGHTS = 3

Counter = Callable[[Environment], Array]
"""Gives the number of edges that each atom has in an environment."""


def flops(model: Description, atoms: Atoms) -> float:
    """Return the mean over the atoms of a structure."""

    def within(cutoff: float) -> Array:
        return np.bincount(neighbor_list("i", atoms, cutoff), minlength=len(atoms))

    def count(environment: Environment) -> Array:
        return np.minimum(within(environment.selection.rcut), sum(environment.selection.sel))

    (term,) = model.terms
    (descriptor,) = term.descriptors
    match descriptor:
        case AttentionDescriptor():
            products = _dpa1(descriptor, count)
        case Dpa2Descriptor():
            products = _dpa2(descriptor, count)
        case Dpa3Descriptor():
            products = _dpa3(descriptor, count)
        case Dpa4Descriptor():
            products = _dpa4(descriptor, within(descriptor.rcut))
    return 2 * float(np.mean(products + _layers(term.networks[0])))


def _layers(*parts: object) -> int:
    """Return the multiplications for one row in all the layers of some parts."""
    return WITH_WEIGHTS * sum(layer.weight.size for layer in parts_in(parts, Layer))


def _pairs(pairs: PairDescriptor, count: Counter) -> Array:
    return WITHOUT_WEIGHTS * 4 * pairs.channels * (count(pairs.environment) + pairs.axis)


def _dpa1(descriptor: AttentionDescriptor, count: Counter) -> Array:
    n = count(descriptor.environment)
    total = _pairs(descriptor.pairs, count)
    for layer in descriptor.layers:
        total += n * _layers(layer) + WITHOUT_WEIGHTS * 2 * n * n * layer.output.inputs
    return total


def _dpa2(descriptor: Dpa2Descriptor, count: Counter) -> Array:
    n = count(descriptor.environment)
    node = descriptor.size
    edge = descriptor.edge_start.outputs
    total = _pairs(descriptor.pairs, count) + _layers(descriptor.merge)
    for nodes, edges in descriptor.layers:
        total += _layers(nodes.mixed, nodes.own, nodes.attention)
        total += (1 if nodes.mixes_convolution else n) * _layers(nodes.convolution)
        symmetrised = nodes.symmetrises_edges * edge + nodes.symmetrises_neighbours * node
        total += WITHOUT_WEIGHTS * 3 * (n + descriptor.axis) * symmetrised
        if nodes.attention is not None:
            total += WITHOUT_WEIGHTS * 2 * n * nodes.attention.count * node
        if edges is not None:
            total += n * _layers(edges)
        if edges is not None and edges.attention is not None:
            total += WITHOUT_WEIGHTS * 2 * n * n * edges.attention.count * edge
    return total


def _dpa3(descriptor: Dpa3Descriptor, count: Counter) -> Array:
    n = count(descriptor.environment)
    m = count(descriptor.angle_environment)

    def of_edges(link: Link) -> Array:
        return n * _layers(link.own) + _layers(link.centre, link.far)

    def of_angles(link: Link | None) -> Array:
        if link is None:
            return 0 * m
        return m * m * _layers(link.own) + m * _layers(link.near, link.far) + _layers(link.centre)

    widths = descriptor.embedding.shape[1] + descriptor.edge_start.outputs
    total = 0 * n
    for layer in descriptor.layers:
        total += _layers(layer.nodes.own, layer.nodes.symmetrised) + of_edges(
            layer.nodes.from_edges
        )
        total += WITHOUT_WEIGHTS * 3 * (n + descriptor.axis) * widths + of_angles(layer.angles)
        if layer.edges is not None:
            total += of_edges(layer.edges.own) + of_angles(layer.edges.from_angles)
            total += (m if descriptor.smooth else n) * _layers(layer.edges.after_angles)
    return total


def _dpa4(descriptor: Dpa4Descriptor, n: Array) -> Array:
    """The transforms to and from a grid do not count, as their size depends on its rule."""
    total = 0 * n
    for block in descriptor.blocks:
        total += n * _edge_of(block.convolution) + _atom_of(block.convolution)
        total += sum(map(_feed_forward, block.feed_forwards))
    return total + sum(map(_feed_forward, descriptor.readouts))


def _by_degree(*all_matrices: Array) -> int:
    return WITH_WEIGHTS * sum(len(matrices) * matrices.size for matrices in all_matrices)


def _projections(product: GridProduct | None, n_degrees: int) -> int:
    if product is None or product.projections is None:
        return 0
    return WITH_WEIGHTS * n_degrees**2 * product.n_frames * product.projections.output.size


def _feed_forward(update: FeedForward) -> int:
    return _by_degree(update.first, update.last) + _projections(update.product, len(update.first))


def _atom_of(convolution: Convolution) -> int:
    total = _by_degree(convolution.widen, convolution.narrow)
    if (cross := convolution.cross) is not None:
        for_each_focus = _by_degree(cross.expand, cross.expand, cross.contract)
        total += convolution.n_foci * (
            for_each_focus + _projections(cross.product, len(cross.expand))
        )
    return total


def _edge_of(convolution: Convolution) -> int:
    weights = 0
    for layer in convolution.layers:
        weights += layer.by_order[0].size + 2 * sum(matrix.size for matrix in layer.by_order[1:])
        weights += 0 if layer.gate is None else layer.gate.size
    entries = sum(
        (2 * degree + 1) * (2 * min(degree, convolution.top_order) + 1)
        for degree in range(convolution.top_degree + 1)
    )
    rotations = 2 * entries * convolution.n_foci * convolution.width
    return WITH_WEIGHTS * weights + WITHOUT_WEIGHTS * rotations
