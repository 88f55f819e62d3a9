"""The DPA-3 descriptor.

Only the edges within the inner cutoff form angles. They are the first `inner` columns.
"""

import math
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..description import dpa3 as described
from ..description.networks import activate
from ..neighbours.nearest import Nearest
from .functions import Layer, optional, parameter
from .messages import MessagePassing, Messages, State, Step, Symmetrised
from .slots import Environment


class Dpa3State(NamedTuple):
    """What the atoms take from one layer to the next. Only the first three change.

    In a model without angles, the three tensors about them hold a zero for each atom.
    """

    nodes: Tensor
    """The atoms' features, [atoms, node]."""
    edges: Tensor
    """The edges' features, [atoms, columns, edge]."""
    angles: Tensor
    """The angles' features, by near and far edge, [atoms, inner, inner, angle]."""
    directions: Tensor
    """The edges' directions, weighted for the symmetrised sums, [atoms, columns, 3]."""
    edge_weights: Tensor
    """The weight of each edge in a sum over its atom's edges, [atoms, columns]."""
    angle_weights: Tensor
    """The weight of each angle in a sum over its near edge's angles, [atoms, inner, inner]."""
    in_angles: Tensor
    """Whether a column holds an edge that is part of angles, [atoms, inner, 1]."""


class Join(nn.Module):
    """A layer whose sums have two further terms: one for each row, and a message per column."""

    def __init__(self, layer: Layer, keep: float) -> None:
        super().__init__()
        self.layer = layer
        self.keep = keep

    def forward(self, x: Tensor, near: Tensor, far: Messages, weights: Tensor | None) -> Tensor:
        """Apply the layer to `x`, [rows, columns, inputs], with `near` as [rows, outputs].

        Without `weights`, return keep * x plus the result. With them, [rows, columns], return the
        result's weighted sum over the columns.
        """
        y: Tensor = self.layer(x, near[:, None] + far.gathered())
        if weights is None:
            return y.add(x, alpha=self.keep)
        return (weights[:, None] @ y).squeeze(1)


class Link(nn.Module):
    """A layer over the joined inputs of edges or of angles. See `Join` for `weights`."""

    def __init__(self, link: described.Link, dtype: torch.dtype, keep: float = 1.0) -> None:
        super().__init__()
        self.join = Join(Layer(link.own, dtype), keep)
        self.centre = Layer(link.centre, dtype)
        self.far = Layer(link.far, dtype)
        self.near = optional(Layer, link.near, dtype)
        # Angles may take only the first features of atoms and of edges.
        self.node_width = link.centre.inputs
        self.edge_width = link.far.inputs

    def of_edges(
        self, edges: Tensor, nodes: Tensor, far: Messages, weights: Tensor | None = None
    ) -> Tensor:
        """Apply the link to edges. The neighbours have already applied `self.far` to `far`."""
        joined: Tensor = self.join(edges, self.centre(nodes), far, weights)
        return joined

    def of_angles(
        self, angles: Tensor, edges: Tensor, nodes: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        """Apply the link to the angles that the inner `edges` form."""
        assert self.near is not None
        n_atoms, inner = angles.shape[:2]
        edges = edges[..., : self.edge_width].contiguous()
        near = self.near(edges) + self.centre(nodes[:, None, : self.node_width])

        # For the join, each near edge is a row, and gets a message from each edge of its atom.
        edge_numbers = torch.arange(n_atoms * inner, device=edges.device).view(n_atoms, 1, inner)
        far = Messages(
            rows=self.far(edges).flatten(0, 1),
            senders=edge_numbers.expand(-1, inner, -1).flatten(0, 1),
        )
        if weights is not None:
            weights = weights.flatten(0, 1)
        joined: Tensor = self.join(angles.flatten(0, 1), near.flatten(0, 1), far, weights)
        return joined.view(n_atoms, inner, *joined.shape[1:])


class Flow(Step):
    """One layer of DPA-3."""

    def __init__(
        self, layer: described.FlowLayer, descriptor: described.Dpa3Descriptor, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.sequential = descriptor.sequential
        self.smooth = descriptor.smooth

        self.keep = layer.nodes.keep
        self.own = Layer(layer.nodes.own, dtype)
        self.from_sums = Layer(layer.nodes.symmetrised, dtype)
        self.symmetrised = Symmetrised(descriptor.axis)
        self.from_edges = Link(layer.nodes.from_edges, dtype)

        edges = layer.edges
        self.edges = Link(edges.own, dtype, edges.keep) if edges else None
        self.from_angles = optional(Link, edges.from_angles, dtype) if edges else None
        self.after_angles = optional(Layer, edges.after_angles, dtype) if edges else None

        self.angles = Link(layer.angles, dtype, layer.keep_angles) if layer.angles else None

    def messages(self, nodes: Tensor) -> list[Tensor]:
        """Return the atoms' features, their term in the update of atoms, and that for edges."""
        messages = [nodes, self.from_edges.far(nodes)]
        if self.edges is not None:
            messages.append(self.edges.far(nodes))
        return messages

    def forward(self, state: State, messages: list[Messages]) -> State:
        """Update edges, angles and atoms. Unless they are sequential, each sees the old state."""
        old = Dpa3State(*state)
        neighbours, for_nodes, *for_edges = messages

        edges = old.edges
        if self.edges is not None:
            edges = self.edges.of_edges(old.edges, old.nodes, for_edges[0])

        seen_edges = edges if self.sequential else old.edges
        inner_edges = seen_edges[:, : old.angles.shape[1]]
        angles = old.angles
        if self.angles is not None:
            angles = self.angles.of_angles(old.angles, inner_edges, old.nodes)

        if self.from_angles is not None:
            seen_angles = angles if self.sequential else old.angles
            sums = self.from_angles.of_angles(
                seen_angles, inner_edges, old.nodes, old.angle_weights
            )
            edges = edges + self._update_from_angles(sums, seen_edges, old.in_angles)

        seen_edges = edges if self.sequential else old.edges
        return Dpa3State(
            nodes=self._new_nodes(old, seen_edges, neighbours, for_nodes),
            edges=edges,
            angles=angles,
            directions=old.directions,
            edge_weights=old.edge_weights,
            angle_weights=old.angle_weights,
            in_angles=old.in_angles,
        )

    def _update_from_angles(self, sums: Tensor, edges: Tensor, in_angles: Tensor) -> Tensor:
        """Return the update of all edges, from the inner edges' sums over their angles."""
        assert self.after_angles is not None
        outer_columns = (0, 0, 0, edges.shape[1] - sums.shape[1])
        if self.smooth:  # The sum is zero for all the outer edges, so one serves for them.
            of_zero = self.after_angles(sums.new_zeros(1, sums.shape[-1]))
            update = pad(self.after_angles(sums) - of_zero, outer_columns) + of_zero
        else:
            sums = pad(sums, outer_columns)
            in_angles = pad(in_angles, outer_columns)
            update = self.after_angles(torch.where(in_angles, sums, edges))
        return cast(Tensor, update)

    def _new_nodes(
        self, old: Dpa3State, edges: Tensor, neighbours: Messages, far: Messages
    ) -> Tensor:
        """Return the atoms' new features."""
        nodes = old.nodes
        sums = [
            self.symmetrised(old.directions, features)
            for features in (edges, neighbours.gathered())
        ]
        side_by_side = self.from_edges.of_edges(edges, nodes, far, old.edge_weights)
        updated: Tensor = self.keep * nodes + self.own(nodes) + self.from_sums(torch.cat(sums, 1))
        n_atoms, width = nodes.shape
        return updated + side_by_side.view(n_atoms, -1, width).sum(1)


class ChargeSpin(nn.Module):
    """The embedding of a frame's charge and spin."""

    def __init__(self, embedding: described.ChargeSpin, dtype: torch.dtype) -> None:
        super().__init__()
        self.charges = parameter(embedding.charges, dtype)
        self.spins = parameter(embedding.spins, dtype)
        self.mix = Layer(embedding.mix, dtype)

    def forward(self, charge_spin: Tensor) -> Tensor:
        """Turn charges and spins, [1 or atoms, 2], into what the atoms' embeddings gain."""
        charge, spin = charge_spin.long().unbind(1)
        both = [self.charges[charge - described.CHARGES.start], self.spins[spin]]
        mixed: Tensor = self.mix(torch.cat(both, dim=1))
        return mixed


class Dpa3Descriptor(MessagePassing):
    """DPA-3, whose atoms start from the embedding of their type."""

    def __init__(self, descriptor: described.Dpa3Descriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.description = descriptor
        self.embedding = parameter(descriptor.embedding, dtype)
        self.charge_spin = optional(ChargeSpin, descriptor.charge_spin, dtype)
        self.environment = Environment(descriptor.environment, dtype)
        self.angle_environment = Environment(descriptor.angle_environment, dtype)
        self.edge_start = Layer(descriptor.edge_start, dtype)
        self.angle_start = Layer(descriptor.angle_start, dtype) if descriptor.has_angles else None
        self.steps = nn.ModuleList(Flow(layer, descriptor, dtype) for layer in descriptor.layers)

    def start(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> State:
        slots = self.environment(nearest, types)
        nodes = activate(torch, self.description.activation, self._embedded(types, charge_spin))
        if self.description.uses_distance:
            edge_inputs = slots.vectors.norm(dim=-1, keepdim=True)
        else:
            edge_inputs = slots.rows[..., :1]
        normaliser = self.description.edge_normaliser
        directions = slots.rows[..., 1:] * slots.switch / math.sqrt(normaliser)
        edge_weights = slots.switch[..., 0] / normaliser

        if self.angle_start is None:
            angles = angle_weights = in_angles = nodes.new_zeros(nodes.shape[0], 1)
        else:
            angles, angle_weights, in_angles = self._first_angles(nearest, types)
        return Dpa3State(
            nodes=nodes,
            edges=self.edge_start(edge_inputs),
            angles=angles,
            directions=directions,
            edge_weights=edge_weights,
            angle_weights=angle_weights,
            in_angles=in_angles,
        )

    def senders(self, nearest: Nearest) -> Tensor:
        senders: Tensor = nearest.atoms.clamp(min=0)
        return senders

    def finish(self, nodes: Tensor, types: Tensor, charge_spin: Tensor) -> Tensor:
        if not self.description.appends_embedding:
            return nodes
        return torch.cat([nodes, self._embedded(types, charge_spin)], dim=1)

    def vectors(self, state: State) -> Tensor:
        last = Dpa3State(*state)
        return last.edges.mT @ last.directions

    def _embedded(self, types: Tensor, charge_spin: Tensor) -> Tensor:
        """Return each atom's embedding, [atoms, node]."""
        embedded: Tensor = self.embedding[types]
        if self.charge_spin is not None:
            embedded = embedded + self.charge_spin(charge_spin)
        return embedded

    def _first_angles(self, nearest: Nearest, types: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `angles`, `angle_weights` and `in_angles` of the first state."""
        assert self.angle_start is not None
        slots = self.angle_environment(nearest.innermost(), types)
        units = slots.vectors / (slots.vectors.norm(dim=-1, keepdim=True) + described.COSINE_NUDGE)
        scaled_cosines = units @ units.mT * ((1 - described.COSINE_NUDGE) / math.sqrt(math.pi))
        weights = slots.switch * slots.switch.mT / math.sqrt(self.description.angle_normaliser)
        return self.angle_start(scaled_cosines[..., None]), weights, slots.present
