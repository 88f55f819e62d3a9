"""What the descriptors that pass messages share.

Such a descriptor is a row of steps. Within a step an atom needs only its own state and its
neighbours' messages, so an engine may take the atoms block by block, and pause between steps to
exchange messages with other ranks.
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
    senders: Tensor
    """[atoms, columns] of indices into `rows`."""

    def gathered(self) -> Tensor:
        return self.rows[self.senders]


class Step(nn.Module, ABC):
    @abstractmethod
    def messages(self, nodes: Tensor) -> list[Tensor]:
        """What atoms with these features send."""

    @abstractmethod
    def forward(self, state: State, messages: list[Messages]) -> State: ...


class MessagePassing(nn.Module, ABC):
    steps: nn.ModuleList

    @abstractmethod
    def start(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> State: ...

    @abstractmethod
    def senders(self, nearest: Nearest) -> Tensor:
        """The atom that each column of the messages comes from; any atom for an empty one."""

    @abstractmethod
    def finish(self, nodes: Tensor, types: Tensor, charge_spin: Tensor) -> Tensor:
        """The descriptor."""

    def forward(self, nearest: Nearest, types: Tensor, charge_spin: Tensor) -> Tensor:
        """All at once, for a list whose neighbours are all among its centres."""
        state, senders = self.start(nearest, types, charge_spin), self.senders(nearest)
        for step in cast(list[Step], self.steps):
            state = step(state, [Messages(rows, senders) for rows in step.messages(state[0])])
        return self.finish(state[0], types, charge_spin)


class Symmetrised(nn.Module):
    """Products between channels of the features summed along each direction. They do not rotate."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis, self.product = axis, Product()

    def forward(self, directions: Tensor, features: Tensor) -> Tensor:
        sums = self.product(directions.mT, features)
        result: Tensor = self.product(sums[..., : self.axis].mT / 3, sums).flatten(1)
        return result
