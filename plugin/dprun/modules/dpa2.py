"""The DPA-2 descriptor.

Only its first pair descriptor sees all neighbours. The rest works on those within its inner
cutoffs. `neighbours` always means their features, [atoms, columns, node].
"""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from ..description import dpa2 as described
from ..description.networks import Layer as DescribedLayer
from ..description.networks import activate
from ..neighbours.nearest import Nearest
from .attention import LayerNorm, faded_softmax
from .descriptors import PairDescriptor
from .functions import Embedding, Layer, Product, optional, parameter
from .messages import MessagePassing, Messages, State, Step, Symmetrised
from .slots import Environment


class Dpa2State(NamedTuple):
    """What the atoms take from one layer to the next. The last two never change."""

    nodes: Tensor
    """The atoms' features, [atoms, node]."""
    edges: Tensor
    """The edges' features, [atoms, columns, edge]."""
    directions: Tensor
    """The edges' features that rotate with the structure, [atoms, columns, 3]."""
    switch: Tensor
    """The switch of each edge, [atoms, columns, 1]."""
    counts: Tensor
    """The number of slots that each column stands for, [atoms, columns, 1]."""


class TypedTriplets(nn.Module):
    """The mean over pairs of slots of x G(x), with x the dot product of their directions."""

    def __init__(self, triplets: described.TypedTriplets, dtype: torch.dtype) -> None:
        super().__init__()
        self.gate = triplets.gate
        self.environment = Environment(triplets.environment, dtype)
        type_inputs = optional(parameter, triplets.type_inputs, dtype)
        self.embedding = Embedding(triplets.network, type_inputs, dtype)
        self.product = Product()
        self.gates = None if self.gate is None else parameter(self.gate.values, dtype)

    def forward(self, nearest: Nearest, types: Tensor) -> Tensor:
        """Return the atoms' features, [atoms, size]."""
        slots = self.environment(nearest, types)
        # A column with no neighbour adds nothing, so it may take the type 0.
        neighbour_types = slots.types * slots.present[..., 0]
        pairs = (neighbour_types[:, :, None], neighbour_types[:, None])
        dots: Tensor = self.product(slots.rows[..., 1:], slots.rows[..., 1:].mT)[..., None]
        embedded: Tensor = self.embedding(dots, pairs)
        if self.gate is not None and self.gates is not None:
            fade = slots.fade(self.gate.fade)
            embedded = embedded * (1 + self.gates[pairs] * (fade * fade.mT)[..., None])
        n_slots = self.environment.selection.sel[0]
        return (dots * embedded).sum((1, 2)) / n_slots**2


def _without_bias(layer: DescribedLayer, dtype: torch.dtype) -> Layer:
    """Return a layer whose bias stays zero in training, since no file could hold another."""
    return Layer(layer, dtype, trains_bias=False)


class Heads(nn.Module):
    """The two halves of attention with several heads. The caller takes the softmax in between."""

    def __init__(self, heads: described.Heads, dtype: torch.dtype) -> None:
        super().__init__()
        self.count = heads.count
        self.queries = _without_bias(heads.queries, dtype)
        self.output = optional(Layer, heads.output, dtype)
        self.product = Product()

    def forward(self, askers: Tensor, keys: Tensor) -> Tensor:
        """Return the logits, [atoms, askers, heads, keys], for two rows of features per atom."""
        queries = self.queries(askers).unflatten(-1, (self.count, -1)).flatten(1, 2)
        logits: Tensor = self.product(queries, keys.mT).unflatten(1, (-1, self.count))
        return logits

    def combine(self, weights: Tensor, values: Tensor) -> Tensor:
        """Return each asker's update, [atoms, askers, width], from weights shaped like logits."""
        assert self.output is not None
        sums = self.product(weights.flatten(1, 2), values).unflatten(1, (-1, self.count))
        update: Tensor = self.output(sums.flatten(2))
        return update


class NodeUpdate(nn.Module):
    """The half of a layer that updates the atoms' features."""

    def __init__(
        self, update: described.NodeUpdate, descriptor: described.Dpa2Descriptor, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.description = update
        self.normaliser = descriptor.normaliser
        self.n_slots = descriptor.environment.selection.sel[0]
        self.symmetrised = Symmetrised(descriptor.axis)
        self.mixed = Layer(update.mixed, dtype)
        self.own = optional(Layer, update.own, dtype)
        self.convolution = optional(_without_bias, update.convolution, dtype)
        self.attention = optional(Heads, update.attention, dtype)

    def forward(self, state: Dpa2State, neighbours: Tensor, narrowed: Tensor | None) -> Tensor:
        """Return the atoms' new features.

        `narrowed` is the neighbours' features after `convolution`, if that goes into `mixed`.
        """
        nodes, edges, directions, switch, counts = state
        updated = self.description.keep * nodes
        mixed_inputs = []

        if self.own is None:
            mixed_inputs.append(nodes)
        else:
            updated = updated + self.own(nodes)

        if narrowed is not None:
            mixed_inputs.append(self._mean_over_slots(switch * edges * narrowed))
        elif self.convolution is not None:
            updated = updated + self._mean_over_slots(self.convolution(switch * edges) * neighbours)

        weighted_directions = directions * switch / self.normaliser
        if self.description.symmetrises_edges:
            mixed_inputs.append(self.symmetrised(weighted_directions, edges))
        if self.description.symmetrises_neighbours:
            mixed_inputs.append(self.symmetrised(weighted_directions, neighbours))
        updated = updated + self.mixed(torch.cat(mixed_inputs, dim=1))

        if self.attention is not None:
            logits = self.attention(nodes[:, None], neighbours)  # The atom is the only asker.
            weights = faded_softmax(
                logits, gates=1.0, fades=switch.mT, counts=counts, factors=switch.mT
            )
            updated = updated + self.attention.combine(weights, neighbours).squeeze(1)
        return cast(Tensor, updated)

    def _mean_over_slots(self, values: Tensor) -> Tensor:
        return values.sum(1) / self.n_slots


class EdgeUpdate(nn.Module):
    """The half of a layer that updates the edges' features and directions."""

    def __init__(self, update: described.EdgeUpdate, dtype: torch.dtype) -> None:
        super().__init__()
        self.description = update
        self.own = Layer(update.own, dtype)
        self.product = optional(_without_bias, update.product, dtype)
        self.attention = optional(Heads, update.attention, dtype)
        self.norm = optional(LayerNorm, update.norm, dtype)
        self.direction_heads = optional(parameter, update.direction_heads, dtype)

    def forward(self, state: Dpa2State, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        """Return the edges' new features and their new directions."""
        nodes, edges, directions, switch, counts = state
        updated = self.own(edges).add(edges, alpha=self.description.keep)
        if self.product is not None:
            updated = updated + switch * self.product(nodes[:, None] * neighbours)
        if self.attention is None:
            return updated, directions

        dots = self.attention.product(directions, directions.mT)
        fades = switch * switch.mT
        weights = faded_softmax(
            self.attention(edges, edges),
            gates=dots if self.description.gated else 1.0,
            fades=fades,
            counts=counts,
            factors=fades * dots / math.sqrt(3),
        )
        if self.norm is not None:
            updated = updated + self.norm(self.attention.combine(weights, edges))
        if self.direction_heads is not None:
            merged_weights = (weights * self.direction_heads[:, None]).sum(2)
            change = merged_weights @ directions
            directions = self.description.keep_directions * directions + change
        return updated, directions


class Repformer(Step):
    """One layer of DPA-2. Both of its halves see the state from before the layer."""

    def __init__(self, nodes: NodeUpdate, edges: EdgeUpdate | None) -> None:
        super().__init__()
        self.nodes = nodes
        self.edges = edges

    def messages(self, nodes: Tensor) -> list[Tensor]:
        """Return the atoms' features, and also their narrowed form if the convolution takes it."""
        if self.nodes.description.mixes_convolution and self.nodes.convolution is not None:
            return [nodes, self.nodes.convolution(nodes)]
        return [nodes]

    def forward(self, state: State, messages: list[Messages]) -> State:
        old = Dpa2State(*state)
        neighbours = messages[0].gathered()
        narrowed = messages[1].gathered() if len(messages) > 1 else None
        nodes = self.nodes(old, neighbours, narrowed)
        if self.edges is None:
            return Dpa2State(nodes, old.edges, old.directions, old.switch, old.counts)
        edges, directions = self.edges(old, neighbours)
        return Dpa2State(nodes, edges, directions, old.switch, old.counts)


class Dpa2Descriptor(MessagePassing):
    """DPA-2, whose descriptor is the atoms' features after the last layer."""

    def __init__(self, descriptor: described.Dpa2Descriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.activation = descriptor.activation
        self.uses_distance = descriptor.uses_distance
        self.normaliser = descriptor.normaliser
        self.pairs = PairDescriptor(descriptor.pairs, dtype)
        self.triplets = optional(TypedTriplets, descriptor.triplets, dtype)
        self.merge = nn.Identity() if descriptor.merge is None else Layer(descriptor.merge, dtype)
        self.type_offsets = optional(parameter, descriptor.type_offsets, dtype)
        # Empty slots count only in a softmax.
        self.environment = Environment(descriptor.environment, dtype, spare=_attends(descriptor))
        self.edge_start = Layer(descriptor.edge_start, dtype)
        self.steps = nn.ModuleList(
            Repformer(NodeUpdate(nodes, descriptor, dtype), optional(EdgeUpdate, edges, dtype))
            for nodes, edges in descriptor.layers
        )

    def start(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> State:
        nodes = self._local_features(nearest, types)
        slots = self.environment(nearest.innermost(), types)
        if self.uses_distance:
            vectors = slots.vectors / self.environment.selection.rcut
            edge_inputs = vectors.norm(dim=-1, keepdim=True)
            directions = vectors * slots.present
        else:
            edge_inputs = slots.rows[..., :1]
            directions = slots.rows[..., 1:]
        return Dpa2State(
            nodes=activate(torch, self.activation, nodes),
            edges=self.edge_start(edge_inputs),
            directions=directions,
            switch=slots.switch,
            counts=slots.counts,
        )

    def senders(self, nearest: Nearest) -> Tensor:
        n_spare_columns = 1 if self.environment.spare else 0
        atoms = nn.functional.pad(nearest.innermost().atoms, (0, n_spare_columns))
        return atoms.clamp(min=0)

    def finish(self, nodes: Tensor, types: Tensor, charge_spin: Tensor) -> Tensor:
        return nodes

    def vectors(self, state: State) -> Tensor:
        last = Dpa2State(*state)
        return last.edges.mT @ (last.directions * last.switch / self.normaliser)

    def _local_features(self, nearest: Nearest, types: Tensor) -> Tensor:
        """Return what the local descriptors and the type give each atom, before the activation."""
        descriptors = [self.pairs(nearest, types)]
        if self.triplets is not None:
            descriptors.append(self.triplets(nearest.innermost(), types))
        nodes: Tensor = self.merge(torch.cat(descriptors, dim=1))
        if self.type_offsets is not None:
            nodes = nodes + self.type_offsets[types]
        return nodes


def _attends(descriptor: described.Dpa2Descriptor) -> bool:
    """Return whether any update of any layer has attention."""
    updates = [update for layer in descriptor.layers for update in layer if update is not None]
    return any(update.attention is not None for update in updates)
