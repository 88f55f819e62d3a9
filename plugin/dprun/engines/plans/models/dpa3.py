"""DPA-3. Features have a row for each edge. The angles are taken one near edge at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....description.dpa3 import COSINE_NUDGE, Dpa3Descriptor, EdgeFlow, FlowLayer, Link
from ....description.networks import apply_layer
from ..compiler import operations as ops
from ..compiler.graph import Value
from ..compiler.instructions import ATOMS, ONE
from .builder import Builder
from .layers import dense, scaled
from .local import Described, Rows
from .messages import charge_and_spin, symmetrised

Later = Callable[[], Value]
"""Computes a value in the stage that first needs it, which saves storing it."""


class _AngleTerms(NamedTuple):
    """What the two edges of an angle add to the sums of a link, each [inner edges, outputs]."""

    near: Value
    far: Value


def dpa3_descriptor(builder: Builder, descriptor: Dpa3Descriptor) -> Described:
    builder.begin(ONE)
    flow = _Flow(builder, descriptor)

    builder.begin(ATOMS, keeps=True)
    embedded = builder.of_types(descriptor.embedding)
    if descriptor.charge_spin is not None:
        embedded = embedded + charge_and_spin(builder, descriptor.charge_spin)
    nodes = ops.activate(descriptor.activation, embedded)
    for layer in descriptor.layers:
        nodes = flow.apply(layer, nodes)
    features = [nodes, embedded] if descriptor.appends_embedding else [nodes]
    return Described(features, lambda: flow.directions @ flow.edges())


def _of_centre(link: Link, nodes: Value) -> Value:
    """Return what an atom adds to the sums of a link, with all the biases."""
    layers = [link.own, link.centre, link.far, link.near]
    bias = np.sum([layer.bias for layer in layers if layer is not None], axis=0)
    sums: Value = nodes[:, : link.centre.inputs] @ link.centre.weight + bias
    return sums


class _Flow:
    """The edges and angles of an atom, as they go through the layers."""

    def __init__(self, builder: Builder, descriptor: Dpa3Descriptor) -> None:
        self._builder = builder
        self._descriptor = descriptor
        self._outer = outer = Rows(builder, descriptor.environment)
        self._senders = outer.edges.senders()
        self.directions = outer.directions * outer.switch * descriptor.edge_normaliser**-0.5
        start = outer.distances if descriptor.uses_distance else outer.first
        self.edges: Later = lambda: dense(descriptor.edge_start, start.T)
        if not descriptor.has_angles:
            return

        self._inner = inner = Rows(builder, descriptor.angle_environment)
        self._inner_weights = (inner.switch * descriptor.angle_normaliser**-0.25).T
        units = inner.edges.vectors * ops.reciprocal(inner.distances + COSINE_NUDGE)
        self._all_cosines = (units * ((1 - COSINE_NUDGE) / math.sqrt(math.pi))).T @ units
        self._angles: Later | None = None  # None stands for their first features.
        self._waits = False

    def apply(self, layer: FlowLayer, nodes: Value) -> Value:
        """Add one layer. It begins and ends in a stage that takes blocks of atoms."""
        flow = layer.edges
        has_angles = flow is not None and flow.from_angles is not None
        angle_links = [link for link in (layer.angles, flow and flow.from_angles) if link]
        edge_links = [link for link in (layer.nodes.from_edges, flow and flow.own) if link]
        self._centres = {link: _of_centre(link, nodes) for link in (*edge_links, *angle_links)}
        self._fars = {link: nodes @ link.far.weight for link in edge_links}

        self._builder.begin(ONE)
        seen = self.edges().here()
        is_sequential = self._descriptor.sequential
        sums = None if is_sequential else self._sums(layer, nodes, seen)
        edges = seen
        if flow is not None:
            edges = seen * flow.keep + scaled(flow.own.own, self._of_edges(flow.own, seen))
        self.edges = lambda: edges
        if flow is not None and has_angles:
            self._add_angles(layer, flow, edges, edges if is_sequential else seen)
        if sums is None:
            self._builder.begin(ONE)
            last_edges = self.edges()
            self.edges = lambda: last_edges
            sums = self._sums(layer, nodes, last_edges)

        self._builder.begin(ATOMS, keeps=True)
        products, side_by_side = sums
        width = nodes.columns.factor
        updates = [dense(layer.nodes.own, nodes), dense(layer.nodes.symmetrised, products)]
        side_by_side = scaled(layer.nodes.from_edges.own, side_by_side)
        for first in range(0, side_by_side.columns.factor, width):
            updates.append(side_by_side[:, first : first + width])
        return sum(updates, start=nodes * layer.nodes.keep)

    def _of_edges(self, link: Link, edges: Value) -> Value:
        """Return a link's activations for each edge."""
        far = ops.gather(self._fars[link], self._senders.T)
        return ops.activate(
            link.own.activation, edges @ link.own.weight + far + self._centres[link]
        )

    def _sums(self, layer: FlowLayer, nodes: Value, edges: Value) -> tuple[Value, Value]:
        """Return an atom's symmetrised sums, and the weighted sum of its edges' activations."""
        neighbours = ops.gather(nodes, self._senders.T)
        products = [
            symmetrised(self.directions, features, self._descriptor.axis)
            for features in (edges, neighbours)
        ]
        weights = self._outer.switch * (1 / self._descriptor.edge_normaliser)
        activations = self._of_edges(layer.nodes.from_edges, edges)
        return ops.side_by_side(products), (activations * weights.T).sum(0)

    def _add_angles(self, layer: FlowLayer, flow: EdgeFlow, edges: Value, seen: Value) -> None:
        """Update the angles from the `seen` edges, and add to `edges` their update from angles."""
        assert flow.from_angles is not None
        update = layer.angles
        of_update = None if update is None else self._terms(update, seen)
        of_sums = self._terms(flow.from_angles, seen)

        self._builder.begin(self._inner.edges.count)
        self._cosines = self._all_cosines.own_row().T
        angles = None if self._angles is None else self._angles()
        if update is not None and of_update is not None:
            before = angles

            def updated() -> Value:
                activations = self._of_angles(update, of_update, before)
                kept = self._first_angles() if before is None else before
                return kept * layer.keep_angles + scaled(update.own, activations)

            # The angles are most of the memory, and of its traffic. So every other update waits
            # for the next layer's stage, which then uses its result without storing it.
            self._waits = not self._waits and not self._descriptor.sequential
            after = None if self._waits else updated()
            self._angles = lambda: updated() if after is None else after
            if self._descriptor.sequential:
                angles = after
        from_angles = self._of_angles(flow.from_angles, of_sums, angles)
        sums = (from_angles * self._inner_weights).sum(0)
        self.edges = lambda: self._with_update_from_angles(flow, edges, seen, sums)

    def _first_angles(self) -> Value:
        start = self._descriptor.angle_start
        return self._cosines * start.weight + start.bias

    def _of_angles(self, link: Link, terms: _AngleTerms, angles: Value | None) -> Value:
        """Return a link's activations for the angles of one near edge."""
        weight = link.own.weight
        near = terms.near.own_row()
        if angles is None:  # The first features are linear in one number, which saves a product.
            start = self._descriptor.angle_start
            near = near + start.bias @ weight
            sums = terms.far + self._cosines * (start.weight @ weight) + near
        else:
            sums = angles @ weight + terms.far + near
        return ops.activate(link.own.activation, sums)

    def _terms(self, link: Link, edges: Value) -> _AngleTerms:
        assert link.near is not None
        inner = edges[: self._inner.edges.count, : link.far.inputs]
        return _AngleTerms(inner @ link.near.weight + self._centres[link], inner @ link.far.weight)

    def _with_update_from_angles(
        self, flow: EdgeFlow, edges: Value, seen: Value, sums: Value
    ) -> Value:
        assert flow.from_angles is not None
        layer = flow.after_angles
        assert layer is not None
        sums = scaled(flow.from_angles.own, sums * self._inner_weights)
        if self._descriptor.smooth:  # The sum is zero for all the outer edges.
            of_zero = apply_layer(np, layer, np.zeros(layer.inputs))
            pieces = [(0, 0, edges + of_zero), (0, 0, dense(layer, sums) - of_zero)]
            return ops.assemble(pieces, *edges.shape)
        inner_seen = seen[: self._inner.edges.count]
        inputs = ops.assemble([(0, 0, seen), (0, 0, sums - inner_seen)], *edges.shape)
        return edges + dense(layer, inputs)
