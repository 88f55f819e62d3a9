"""The screened repulsion of nuclei by Ziegler, Biersack and Littmark, as a formula."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arrays import Array, Tensor
from .checks import require, require_array

# The constants are rounded as DeePMD-kit has them.
_COULOMB = 14.3996  # eV Å
_SCREENING_LENGTH = 0.88534 * 0.5291772109  # Å
_SCREENING_POWER = 0.23
_WEIGHTS_AND_RATES = ((0.18175, 3.1998), (0.50986, 0.94229), (0.28022, 0.4029), (0.028171, 0.20162))


@dataclass(frozen=True, eq=False)
class Zbl:
    """A pair potential that is added to the energy, half to each atom, up to the model's cutoff."""

    atomic_numbers: Array
    """The charge of each type's nucleus, [types]."""
    hidden: Array
    """True for pairs that do not repel each other, [types, types]."""

    def __post_init__(self) -> None:
        n_types = len(self.hidden)
        require_array(self.atomic_numbers, (n_types,), "the atomic numbers")
        require((self.atomic_numbers > 0).all(), "an atomic number is not positive")

    @property
    def strengths(self) -> Array:
        """An atom's share of the unscreened energy of a pair at 1 Å, [types, types]."""
        charges = np.outer(self.atomic_numbers, self.atomic_numbers)
        return np.where(self.hidden, 0, _COULOMB * charges / 2)

    @property
    def screenings(self) -> Array:
        """One over the screening length of each pair, [types, types]."""
        powers = self.atomic_numbers**_SCREENING_POWER
        screenings: Array = np.add.outer(powers, powers) / _SCREENING_LENGTH
        return screenings


def repulsion(xp: Any, r: Tensor, strengths: Tensor, screenings: Tensor) -> Tensor:
    """Return an atom's share of the energy of some pairs. `xp` needs `exp` and `reciprocal`."""
    screened = sum(weight * xp.exp(-rate * screenings * r) for weight, rate in _WEIGHTS_AND_RATES)
    return strengths * screened * xp.reciprocal(r)
