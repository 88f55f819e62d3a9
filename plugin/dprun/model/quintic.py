"""The table that stands for an embedding net in a compressed file."""

import warnings
from collections.abc import Sequence

import numpy as np

from .._arrays import HOST, Space, Tensor
from .._errors import DprunWarning


class QuinticTable:
    """Quintic pieces on uniform grids, continued as straight lines beyond both ends.

    A fine grid runs from `lower` to `upper` and a coarse one on to `limit`. A table for angles has
    another coarse grid before those, from `-limit`.
    """

    def __init__(
        self, rows: Tensor, layout: Sequence[float], for_angles: bool, space: Space = HOST
    ) -> None:
        """`rows` is [pieces, channels * 6], lowest power first; `layout` is `table_info`."""
        self.coefficients, self._space = rows.reshape(len(rows), -1, 6), space
        # The file's precision decides how the pieces are counted.
        real = np.float32 if rows.dtype == space.xp.float32 else np.float64
        lower, upper, limit, fine, coarse = map(real, layout[:5])
        first = int((lower + limit) / coarse) if for_angles else 0
        middle = first + int((upper - lower) / fine)
        last = middle + int((np.nextafter(limit, -limit) - upper) / coarse)
        self.low, self.high = float(-limit if for_angles else lower), float(limit)
        # Each grid's start, step and first piece.
        self._grids = [(self.low, float(coarse), 0)] * for_angles
        self._grids += [(float(lower), float(fine), first), (float(upper), float(coarse), middle)]
        self._last = min(last, len(rows) - 1)
        if for_angles and not float((lower + limit) / coarse).is_integer():
            warnings.warn(
                "this compressed se_e3 model has a table that DeePMD-kit wrote with one row more "
                "than it reads. dprun reads it alike, but the results may be far from those of the "
                "uncompressed model, which is the better file to use",
                DprunWarning,
                stacklevel=1,
            )

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Values and slopes, [*x.shape, channels]."""
        xp, inside = self._space.xp, x.clip(self.low, self.high)
        piece, offset = self._space.full(x.shape, 0, "int64"), xp.zeros_like(x)
        for start, step, first in self._grids:
            steps = xp.floor((inside - start) / step).clip(0, max(self._last - first, 0))
            reached = inside >= start
            piece = xp.where(reached, first + self._space.array(steps, "int64"), piece)
            offset = xp.where(reached, inside - (steps * step + start), offset)

        coefficients, t = self.coefficients[piece.clip(0, self._last)], offset[..., None]
        value, slope = coefficients[..., 5], 0
        for power in range(4, -1, -1):
            slope = slope * t + value
            value = value * t + coefficients[..., power]
        return value + slope * (x - inside)[..., None], slope
