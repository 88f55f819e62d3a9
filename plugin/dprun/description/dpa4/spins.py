"""How spins enter a DPA-4 model of the *native* scheme: as a part of its first features.

An engine knows only positions. So each spin comes to the descriptor as a virtual atom, as in any
spin model, but one that lies so near its atom that it is that atom's first neighbour. It is in no
edge, and only tells the spin.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._base.arrays import Array

CARRIER_SCALE = 2.0**-10
"""How far a unit of spin puts a virtual atom from its atom, in Å."""

TO_DEGREE_ONE = math.sqrt(2) * np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""What turns a spin, as a row, into three components of the degree 1."""


@dataclass(frozen=True, eq=False)
class SpinInputs:
    """The weights of an atom's own spin and of its neighbours'."""

    has_spin: Array
    """True for the types whose spin counts, [types]."""
    magnitude: tuple[Array, ...]
    """Two matrices around the activation, from a squared spin to what the embedding gains."""
    own: Array
    """The factors of an atom's spin in its features of the degree 1, [types, channels]."""
    of_senders: Array
    """Those of a neighbour's spin, by that one's type. They count only beside a seed."""
    in_seed: Array | None
    """The factor of the part of the seed's descriptor that has spins in place of rows, [1]."""
