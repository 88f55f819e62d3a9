"""The whole DPA-4 descriptor: the geometry of its edges, its first features, and its steps."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..._base.arrays import Array
from ...description.dpa4 import descriptor as described
from ...description.dpa4 import harmonics
from ...description.networks import Activation, activate
from ...neighbours.nearest import Nearest
from ..dpa3 import ChargeSpin
from ..functions import optional, parameter
from ..messages import MessagePassing, Messages, State, Step
from .atoms import FeedForward, as_features, normalised
from .convolution import Convolution, Edges
from .spins import SpinInputs


class Surroundings(NamedTuple):
    """The state from which the first features are made."""

    own: Tensor
    """Each atom's *openness*, and then any spin, [atoms, 1 or 4].

    The openness weighs all that the atom sends. Only a bridge makes it less than 1.
    """
    distances: Tensor
    """The lengths of the edges as the networks see them, [atoms, columns, 1]."""
    directions: Tensor
    """Their unit vectors, [atoms, columns, 3]."""
    present: Tensor
    """Whether a column holds an edge, [atoms, columns, 1]."""
    types: Tensor
    """The atoms' types, [atoms]."""
    sender_types: Tensor
    """The type in each column, or 0 in an empty one, [atoms, columns]."""
    conditions: Tensor
    """What the charge and spin of each atom's frame add to the embeddings, [atoms, channels]."""


def _parameters(arrays: tuple[Array, ...], dtype: torch.dtype) -> nn.ParameterList:
    return nn.ParameterList(parameter(array, dtype) for array in arrays)


class Radial(nn.Module):
    """The radial basis, and the network that makes radial features of it."""

    def __init__(
        self, radial: described.Radial, activation: Activation, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.description = radial
        self.activation = activation
        self.frequencies = parameter(radial.frequencies, dtype)
        self.matrices = _parameters(radial.matrices, dtype)
        self.norms = _parameters(radial.norms, dtype)

    def basis(self, r: Tensor) -> Tensor:
        if self.description.is_gaussian:
            waves = torch.exp((r - self.frequencies).square() * self.description.gaussian_exponent)
        else:
            waves = torch.sin(r * self.frequencies) / r
        return cast(Tensor, waves * self.description.envelope.of(torch, r))

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.matrices
        for index, matrix in enumerate(hidden):
            x = x @ matrix
            if self.norms:
                x = normalised(x, self.norms[index])
            x = activate(torch, self.activation, x)
        return cast(Tensor, x @ last)


class Seed(nn.Module):
    """Scales and shifts the atoms' embeddings by a descriptor of their surroundings."""

    def __init__(self, seed: described.Seed, activation: Activation, dtype: torch.dtype) -> None:
        super().__init__()
        self.activation = activation
        self.axis = seed.axis
        self.basis_matrices = _parameters(seed.basis_matrices, dtype)
        self.embedding = parameter(seed.embedding, dtype)
        self.matrices = _parameters(seed.matrices, dtype)
        self.output = parameter(seed.output, dtype)
        self.norms = _parameters(seed.norms, dtype)
        self.log_strengths = _parameters(seed.log_strengths, dtype)

    def forward(
        self,
        scalars: Tensor,
        around: Surroundings,
        basis: Tensor,
        rows: Tensor,
        row_factors: Tensor,
    ) -> Tensor:
        """Return the atoms' first scalars.

        `rows` is [atoms, columns, 4 or more], and the sum for each of those has a factor.
        """
        of_senders = self.embedding[around.sender_types]
        of_centres = self.embedding[around.types, None].expand_as(of_senders)
        inputs = [self._two_layers(basis, self.basis_matrices), of_senders, of_centres]
        embedded = self._two_layers(torch.cat(inputs, dim=-1), self.matrices)
        sums = rows.mT @ embedded
        descriptor = ((sums.mT * row_factors) @ sums[..., : self.axis]).flatten(1)

        changes = []
        for index, logits in enumerate((descriptor @ self.output).chunk(2, dim=1)):
            if self.norms:
                logits = normalised(logits, self.norms[index])
            changes.append(self.log_strengths[index].exp() * logits.tanh())
        scales, shifts = changes
        return cast(Tensor, scalars * (1 + scales) + shifts)

    def _two_layers(self, x: Tensor, matrices: nn.ParameterList) -> Tensor:
        first, second = matrices
        return cast(Tensor, activate(torch, self.activation, x @ first) @ second)


class FirstFeatures(Step):
    """Turns `Surroundings` into the state of the blocks: the atoms' features, and then `Edges`."""

    def __init__(self, descriptor: described.Dpa4Descriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.envelope = descriptor.envelope
        self.top_degree = descriptor.top_degree
        self.top_order = descriptor.top_order
        self.embedding = parameter(descriptor.embedding, dtype)
        self.radial = Radial(descriptor.radial, descriptor.activation, dtype)
        self.seed = None
        if descriptor.seed is not None:
            self.seed = Seed(descriptor.seed, descriptor.activation, dtype)
        self.spins = None
        if descriptor.spins is not None:
            self.spins = SpinInputs(descriptor.spins, descriptor.activation, dtype)
        self.rotation_steps = [
            [array.tolist() for array in harmonics.rotation_step(degree, self.top_order)]
            for degree in range(1, self.top_degree + 1)
        ]

    def messages(self, nodes: Tensor) -> list[Tensor]:
        """Return `Surroundings.own`, which is all the features that atoms have so far."""
        return [nodes]

    def forward(self, state: State, messages: list[Messages]) -> State:
        """Return the first state of the blocks. Only a bridge or spins need messages."""
        around = Surroundings(*state)
        envelope = self.envelope.of(torch, around.distances) * around.present
        received = messages[0].gathered() if messages else torch.ones_like(envelope)
        basis = self.radial.basis(around.distances)
        radial = (self.radial(basis) * envelope).unflatten(-1, (self.top_degree + 1, -1))
        rotations = self._rotations(around.directions)
        of_centres = self.embedding[around.types] + around.conditions
        of_senders = self.embedding[around.sender_types] + around.conditions[:, None]

        if self.spins is not None:
            of_centres = of_centres + self.spins.scalars(around.own[:, 1:], around.types)
            of_senders = of_senders + self.spins.scalars(received[..., 1:], around.sender_types)

        x = as_features(of_centres, rotations.shape[-1])
        if self.seed is not None:
            n_neighbours = envelope.square().sum(1, keepdim=True)
            shares = received[..., :1] * (n_neighbours + described.DEGREE_FLOOR).rsqrt()
            s = shares * envelope / around.distances
            rows = torch.cat([s, s * around.directions], dim=-1)
            row_factors = rows.new_ones(4)
            # The rows of the order 0 are the harmonics of the edge's direction.
            weighted = rotations[:, :, 0, 1:, 1:] * shares[..., None]
            others = torch.einsum("aeld,aelc->adc", weighted, radial[:, :, 1:])
            if self.spins is not None and self.spins.in_seed is not None:
                spins = received[..., 1:] * shares * envelope
                rows = torch.cat([rows, spins], dim=-1)
                row_factors = torch.cat([row_factors, self.spins.in_seed.expand(3)])
                vectors = self.spins.vectors(spins, self.spins.of_senders[around.sender_types])
                others = others + pad(vectors.sum(1), (0, 0, 0, others.shape[1] - 3))
            scalars = self.seed(of_centres, around, basis, rows, row_factors)
            x = torch.cat([scalars[:, None], others], dim=1)
        if self.spins is not None:
            vectors = self.spins.vectors(around.own[:, 1:], self.spins.own[around.types])
            x = x + pad(vectors, (0, 0, 1, x.shape[1] - 4))

        edges = Edges(
            rotations=rotations,
            radial=radial + (of_centres[:, None] + of_senders)[:, :, None],
            weights=envelope[..., 0].square() * received[..., 0],
        )
        return (x.flatten(1), *edges)

    def _rotations(self, directions: Tensor) -> Tensor:
        """Return `Edges.rotations`."""
        x, y, z = directions.unbind(-1)
        rows = harmonics.edge_axes(torch, x, y, z, sign=2 * (z >= 0).to(z.dtype) - 1)
        axes = torch.stack([torch.stack(row, dim=-1) for row in rows], dim=-2)
        steps = [harmonics.RotationStep(*map(z.new_tensor, step)) for step in self.rotation_steps]
        orders = [self.top_order + order for order in harmonics.signed_orders(self.top_order)]

        by_degree = []
        for degree, kept_rows in enumerate(harmonics.rotations(torch, axes, steps)):
            missing_orders = max(self.top_order - degree, 0)
            later_components = (self.top_degree + 1) ** 2 - (degree + 1) ** 2
            padded = pad(kept_rows, (degree**2, later_components, missing_orders, missing_orders))
            by_degree.append(padded[:, :, orders])
        return torch.stack(by_degree, dim=3)


class Block(Step):
    """One block of DPA-4. It drops the degrees that it has no weights for."""

    def __init__(self, block: described.Block, activation: Activation, dtype: torch.dtype) -> None:
        super().__init__()
        self.channels = block.convolution.widen.shape[1]
        self.convolution = Convolution(block.convolution, activation, dtype)
        self.feed_forwards = nn.Sequential(
            *(FeedForward(update, activation, dtype) for update in block.feed_forwards)
        )

    def messages(self, nodes: Tensor) -> list[Tensor]:
        return [self.convolution.messages(self._features(nodes)).flatten(1)]

    def forward(self, state: State, messages: list[Messages]) -> State:
        nodes, *edges = state
        received = messages[0].gathered().unflatten(-1, (-1, *self.convolution.foci))
        x = self.convolution(self._features(nodes), received, Edges(*edges))
        return (self.feed_forwards(x).flatten(1), *edges)

    def _features(self, nodes: Tensor) -> Tensor:
        features: Tensor = nodes.unflatten(1, (-1, self.channels))
        return features[:, : self.convolution.n_degrees**2]


class Dpa4Descriptor(MessagePassing):
    """DPA-4. With a bridge or spins, the first features need messages, and so are a step."""

    hidden: Tensor

    def __init__(self, descriptor: described.Dpa4Descriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.description = descriptor
        activation = descriptor.activation
        self.register_buffer("hidden", torch.tensor(descriptor.hidden))
        self.charge_spin = optional(ChargeSpin, descriptor.charge_spin, dtype)
        first = FirstFeatures(descriptor, dtype)
        is_a_step = descriptor.bridge is not None or descriptor.spins is not None
        self.first = None if is_a_step else first
        self.steps = nn.ModuleList([first] if is_a_step else [])
        self.steps.extend(Block(block, activation, dtype) for block in descriptor.blocks)
        self.readouts = nn.Sequential(
            *(FeedForward(update, activation, dtype) for update in descriptor.readouts)
        )

    def start(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> State:
        dtype = cast(FeedForward, self.readouts[0]).first.dtype
        sender_types = nearest.types.clamp(min=0)
        present = nearest.within(self.description.rcut) & ~self.hidden[types[:, None], sender_types]
        # An empty column gets a vector whose length has a gradient.
        vectors = torch.where(present[..., None], nearest.vectors.to(dtype), 1.0)
        lengths = vectors.norm(dim=-1, keepdim=True)

        distances = lengths
        own = vectors.new_ones(types.shape[0], 1)
        if (bridge := self.description.bridge) is not None:
            distances = bridge.seen_distance(torch, lengths)
            factors = torch.where(present[..., None], bridge.openness(torch, distances), 1.0)
            own = factors.prod(1)
        if self.description.spins is not None:
            spins = cast(SpinInputs, self.steps[0].spins).carried(nearest, types)
            own = torch.cat([own, spins], dim=1)
        conditions = vectors.new_zeros(types.shape[0], self.description.size)
        if self.charge_spin is not None:
            conditions = conditions + self.charge_spin(charge_spin)

        around = Surroundings(
            own=own,
            distances=distances,
            directions=vectors / lengths,
            present=present[..., None],
            types=types,
            sender_types=sender_types,
            conditions=conditions,
        )
        return around if self.first is None else cast(State, self.first(around, []))

    def senders(self, nearest: Nearest) -> Tensor:
        senders: Tensor = nearest.atoms.clamp(min=0)
        return senders

    def finish(self, nodes: Tensor, types: Tensor, charge_spin: Tensor) -> Tensor:
        features: Tensor = self.readouts(nodes.unflatten(1, (-1, self.description.size)))
        return features[:, 0]
