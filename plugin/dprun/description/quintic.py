"""The compressed table, which `dp compress` stores in place of an embedding net."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base.arrays import NUMPY, Array, Space, Tensor
from .._base.errors import DprunWarning
from .checks import require
from .networks import Network

N_COEFFICIENTS = 6
"""The number of coefficients in one piece, which is a polynomial of the fifth degree."""


@dataclass(frozen=True)
class Grids:
    """Where the pieces of a compressed table lie. Beyond both ends it goes on as a line."""

    grids: tuple[tuple[float, float, int], ...]
    """The runs of equally long pieces, in order. Each is its start, step and first piece."""
    end: float
    """The input at which the last grid ends."""
    last: int
    """The index of the last piece that is used."""

    @classmethod
    def of(cls, rows: Tensor, layout: Sequence[float], for_angles: bool) -> Self:
        """Work out the grids from a file's table and its `table_info`.

        A fine grid runs from `lower` to `upper` and a coarse one on to `limit`. A table for angles
        has another coarse grid before those, from `-limit`.
        """
        # The file's precision decides how the pieces are counted.
        precision = f"f{rows.dtype.itemsize}"
        lower, upper, limit, fine, coarse = np.array(layout[:5], precision)
        in_order = -np.inf < lower < upper <= limit < np.inf and fine > 0 and coarse > 0
        require(in_order and len(rows) > 0, "the bounds of a compressed table are not in order")

        grids = []
        first_fine = 0
        if for_angles:
            pieces_below = float((lower + limit) / coarse)
            first_fine = int(pieces_below)
            grids.append((-limit, coarse, 0))
            if not pieces_below.is_integer():
                _warn_of_extra_row()
        first_coarse = first_fine + int((upper - lower) / fine)
        grids.append((lower, fine, first_fine))
        grids.append((upper, coarse, first_coarse))

        just_below_limit = np.nextafter(limit, -limit)
        last = first_coarse + int((just_below_limit - upper) / coarse)
        last = min(last, len(rows) - 1)
        grids_with_pieces = tuple(
            (float(start), float(step), first) for start, step, first in grids if 0 <= first <= last
        )
        return cls(grids_with_pieces, float(limit), last)

    def evaluate(self, space: Space, coefficients: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return a table's values and slopes at `x`, each [*x.shape, channels].

        `coefficients` is laid out like that of `QuinticTable`.
        """
        table_start = self.grids[0][0]
        inside = x.clip(table_start, self.end)
        piece, offset = self._locate(space, inside)
        polynomials = coefficients[space.cast(piece, "int64")]
        t = offset[..., None]

        # This is Horner's rule, for the polynomial and its derivative together.
        degree = N_COEFFICIENTS - 1
        value = polynomials[..., degree]
        slope = 0
        for power in reversed(range(degree)):
            slope = slope * t + value
            value = value * t + polynomials[..., power]
        return value + slope * (x - inside)[..., None], slope

    def _locate(self, space: Space, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the piece of each input within the table, and its offset from that one's start."""
        xp = space.xp
        piece = xp.zeros_like(x)
        offset = xp.zeros_like(x)
        for start, step, first in self.grids:
            steps = xp.floor((x - start) / step).clip(0, self.last - first)
            piece = xp.where(x >= start, first + steps, piece)
            offset = xp.where(x >= start, x - (steps * step + start), offset)
        return piece, offset


@dataclass(frozen=True, eq=False)
class QuinticTable:
    """A function from one number to several channels, as pieces of the fifth degree."""

    coefficients: Array
    """The polynomials in the offset from a piece's start, [pieces, channels, 6], constant first."""
    grids: Grids
    """Where the pieces lie."""
    layout: tuple[float, ...]
    """The file's `table_info`, from which the grids follow."""
    origin: Network | None = None
    """The net that it stands for, if the file has that too."""

    @classmethod
    def of(cls, rows: Array, layout: Array, for_angles: bool = False) -> Self:
        """Make a table from a file's rows, [pieces, channels * 6], and its `table_info`."""
        coefficients = rows.reshape(len(rows), -1, N_COEFFICIENTS)
        values = tuple(layout.tolist())
        return cls(coefficients, Grids.of(rows, values, for_angles), values)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """Return the values and slopes at `x`, each [*x.shape, channels]."""
        return self.grids.evaluate(NUMPY, self.coefficients, x)


def _warn_of_extra_row() -> None:
    warnings.warn(
        "this compressed se_e3 model has a table that DeePMD-kit wrote with one row more "
        "than it reads. dprun reads it alike, but the results may be far from those of the "
        "uncompressed model, which is the better file to use",
        DprunWarning,
        stacklevel=1,
    )
