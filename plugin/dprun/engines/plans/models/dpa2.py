"""DPA-2. Features have a row for each edge, and a matrix over pairs of edges one for each key."""

import math
from typing import NamedTuple

from ....description.attention import LOGIT_SHIFT
from ....description.dpa2 import Dpa2Descriptor, EdgeUpdate, NodeUpdate
from ..compiler import operations as ops
from ..compiler.graph import Value, fixed
from ..compiler.instructions import ATOMS, ONE
from .builder import Builder
from .layers import dense, layer_norm
from .local import Described, Rows, pair_descriptor, typed_triplets
from .messages import symmetrised


class _EdgeState(NamedTuple):
    features: Value
    directions: Value
    """[3, edges]"""


def dpa2_descriptor(builder: Builder, descriptor: Dpa2Descriptor) -> Described:
    local = pair_descriptor(builder, descriptor.pairs, keeps=False).features
    if descriptor.triplets is not None:
        local.append(typed_triplets(builder, descriptor.triplets))

    builder.begin(ONE)
    layers = _Layers(builder, descriptor)
    edges = layers.first_edges()

    builder.begin(ATOMS, keeps=True)
    nodes = ops.side_by_side(local)
    if descriptor.merge is not None:
        nodes = dense(descriptor.merge, nodes)
    if descriptor.type_offsets is not None:
        nodes = nodes + builder.of_types(descriptor.type_offsets)
    nodes = ops.activate(descriptor.activation, nodes)

    for node_update, edge_update in descriptor.layers:
        nodes, edges = layers.apply(node_update, edge_update, nodes, edges)
    return Described([nodes], lambda: layers.weighted(edges.directions) @ edges.features)


class _Layers:
    """What all layers share."""

    def __init__(self, builder: Builder, descriptor: Dpa2Descriptor) -> None:
        self._builder = builder
        self._descriptor = descriptor
        self._rows = Rows(builder, descriptor.environment)
        self._switch = self._rows.switch
        self._senders = self._rows.edges.senders()
        self._null = self._rows.null_logit()
        self._share_of_a_slot = 1 / descriptor.environment.selection.sel[0]

    def first_edges(self) -> _EdgeState:
        rows = self._rows
        if not self._descriptor.uses_distance:
            return _EdgeState(dense(self._descriptor.edge_start, rows.first.T), rows.directions)
        scale = 1 / rows.environment.selection.rcut
        features = dense(self._descriptor.edge_start, (rows.distances * scale).T)
        return _EdgeState(features, rows.edges.vectors * scale)

    def weighted(self, directions: Value) -> Value:
        return directions * self._switch * (1 / self._descriptor.normaliser)

    def apply(
        self, update: NodeUpdate, edge_update: EdgeUpdate | None, nodes: Value, edges: _EdgeState
    ) -> tuple[Value, _EdgeState]:
        """Add one layer. It begins and ends in a stage that takes blocks of atoms."""
        convolution = update.convolution
        narrowed = dense(convolution, nodes) if convolution and update.mixes_convolution else None
        queries = dense(update.attention.queries, nodes) if update.attention else None

        self._builder.begin(ONE)
        neighbours = ops.gather(nodes, self._senders.T)
        mixed_inputs = [] if update.own else [nodes]
        updates = []
        switched = edges.features * self._switch.T
        if narrowed is not None:
            mixed_inputs.append(self._mean(switched * ops.gather(narrowed, self._senders.T)))
        elif convolution is not None:
            updates.append(self._convolved(update, switched, neighbours))
        directions = self.weighted(edges.directions)
        if update.symmetrises_edges:
            mixed_inputs.append(symmetrised(directions, edges.features, self._descriptor.axis))
        if update.symmetrises_neighbours:
            mixed_inputs.append(symmetrised(directions, neighbours, self._descriptor.axis))
        attended = None if queries is None else self._attended(queries, neighbours)
        if edge_update is not None:
            edges = self._new_edges(edge_update, edges, nodes, neighbours)

        self._builder.begin(ATOMS, keeps=True)
        updates.append(dense(update.mixed, ops.side_by_side(mixed_inputs)))
        if update.own is not None:
            updates.append(dense(update.own, nodes))
        if attended is not None and update.attention and update.attention.output:
            updates.append(dense(update.attention.output, attended))
        return sum(updates, start=nodes * update.keep), edges

    def _mean(self, values: Value) -> Value:
        return (values * self._share_of_a_slot).sum(0)

    def _convolved(self, update: NodeUpdate, switched: Value, neighbours: Value) -> Value:
        layer = update.convolution
        assert layer is not None
        # In this order, the way back needs no product again. The layer has no bias.
        mean = self._mean((switched.T @ neighbours) * layer.weight)
        return mean if layer.timestep is None else mean * layer.timestep

    def _attended(self, queries: Value, neighbours: Value) -> Value:
        """Return the weighted sums of the neighbours' features, for all heads side by side."""
        n_heads = queries.columns.factor // neighbours.columns.factor
        by_head = ops.reshape(queries, fixed(n_heads), neighbours.columns)
        logits = (neighbours @ by_head.T + LOGIT_SHIFT) * self._switch.T
        weights = ops.softmax(logits, self._null) * self._switch.T
        return ops.flatten(weights.T @ neighbours)

    def _new_edges(
        self, update: EdgeUpdate, edges: _EdgeState, nodes: Value, neighbours: Value
    ) -> _EdgeState:
        features, directions = edges
        updated = features * update.keep + dense(update.own, features)
        if update.product is not None:
            updated = updated + dense(update.product, neighbours * nodes) * self._switch.T
        if update.attention is None:
            return _EdgeState(updated, directions)

        heads = update.attention
        fades = self._switch.T * self._switch
        faded = directions * self._switch
        faded_dots = faded.T @ faded
        gates = faded_dots if update.gated else fades
        queries = heads.queries.weight.T @ features.T + heads.queries.bias[:, None]
        weights = [
            ops.softmax((features @ of_head) * gates + LOGIT_SHIFT * fades, self._null) * faded_dots
            for of_head in ops.split(queries, heads.count)
        ]
        scale = 1 / math.sqrt(3)
        if update.norm is not None and heads.output is not None:
            sums = ops.stack([features.T @ of_head for of_head in weights])
            attended = (heads.output.weight.T * scale) @ sums + heads.output.bias[:, None]
            attended.stored()  # It is small, and saves the way back two products.
            updated = updated + layer_norm(update.norm, attended, axis=0).T
        if update.direction_heads is not None:
            shares = (update.direction_heads * scale).tolist()
            first, *others = (head * share for head, share in zip(weights, shares, strict=True))
            directions = directions * update.keep_directions + directions @ sum(others, start=first)
        return _EdgeState(updated, directions)
