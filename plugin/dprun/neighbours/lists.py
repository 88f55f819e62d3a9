"""The form in which engines take a host neighbour list."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class NeighbourList:
    """A full list of the local atoms, in compressed rows. It may hold atoms beyond the cutoff.

    A list never changes. An engine knows that the host has rebuilt it by getting another object.
    """

    offsets: NDArray[np.int64]
    indices: NDArray[np.int32]

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)


@dataclass(frozen=True)
class Overflow:
    """The worst case of an atom with more neighbours than the model has slots."""

    type: int
    """Of the neighbours, or -1 where all types share the slots."""
    count: int
    limit: int


def worst(*overflows: Overflow | None) -> Overflow | None:
    return max(filter(None, overflows), key=lambda o: o.count - o.limit, default=None)
