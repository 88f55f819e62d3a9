"""What the descriptors that pass messages share.

Such a descriptor is a row of steps. Within a step an atom needs only its own state and its
neighbours' messages, so an engine may take the atoms block by block, and pause between steps to
exchange messages with other ranks. `nodes` always means the atoms' features, [atoms, width].
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import cast

from torch import Tensor, nn

from ..neighbours.nearest import Nearest
from .functions import Product

State = tuple[Tensor, ...]
"""The atoms' features, and then whatever else they take to the next step. Atoms are axis 0."""


@dataclass(frozen=True)
class Messages:
    """One kind of message, from the neighbours of some atoms."""

    rows: Tensor
    """What each sender sends, [senders, width]."""
    senders: Tensor
    """The row that each of an atom's columns receives, [atoms, columns]."""

    def gathered(self) -> Tensor:
        """Return the message in each column, [atoms, columns, width]."""
        return self.rows[self.senders]


class Step(nn.Module, ABC):
    """One layer of a descriptor that passes messages."""

    @abstractmethod
    def messages(self, nodes: Tensor) -> list[Tensor]:
        """Return the rows of each kind of message that atoms with these features send."""

    @abstractmethod
    def forward(self, state: State, messages: list[Messages]) -> State:
        """Return the atoms' next state, given each kind of message from their neighbours."""


class MessagePassing(nn.Module, ABC):
    """A descriptor that goes from `start`, through each of its `steps`, to `finish`."""

    steps: nn.ModuleList

    @abstractmethod
    def start(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> State:
        """Return the atoms' state before the first step."""

    @abstractmethod
    def senders(self, nearest: Nearest) -> Tensor:
        """Return the atom that each column's message comes from; any atom for an empty column."""

    @abstractmethod
    def finish(self, nodes: Tensor, types: Tensor, charge_spin: Tensor) -> Tensor:
        """Return the descriptor, [atoms, size], from the atoms' features after the last step."""

    def vectors(self, state: State) -> Tensor:
        """Return the vectors, [atoms, vectors, 3], from the state after the last step, if any."""
        raise NotImplementedError

    def forward(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> Tensor:
        """Do all steps at once, for a list whose neighbours are all among its centres."""
        state = self.start(nearest, types, charge_spin)
        senders = self.senders(nearest)
        for step in cast(list[Step], self.steps):
            messages = [Messages(rows, senders) for rows in step.messages(state[0])]
            state = step(state, messages)
        return self.finish(state[0], types, charge_spin)


class Symmetrised(nn.Module):
    """The symmetrised sum, which turns the features in an atom's columns into some of the atom's.

    It sums the features along each direction of space, and takes dot products between the channels
    of those sums. So its results do not change when the structure rotates.
    """

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self.product = Product()

    def forward(self, directions: Tensor, features: Tensor) -> Tensor:
        """Turn [atoms, columns, 3] and [atoms, columns, width] into [atoms, axis * width]."""
        sums = self.product(directions.mT, features)
        first_channels = sums[..., : self.axis].mT / 3  # which makes it a mean over x, y and z
        products: Tensor = self.product(first_channels, sums)
        return products.flatten(1)
