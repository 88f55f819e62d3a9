"""Arrays as the kernels need them: [atoms, rows, stride], with each row on whole cache lines."""

import math

import numpy as np

from ...._base.arrays import Array

_LINE_BYTES = 64


def padded_shape(n_atoms: int, rows: int, columns: int, dtype: str) -> tuple[int, int, int]:
    """Return the shape of an array for matrices up to a size. It is never empty."""
    line = _LINE_BYTES // np.dtype(dtype).itemsize
    return n_atoms, max(rows, 1), line * max(math.ceil(columns / line), 1)


def aligned(size: int, dtype: str, *, zeros: bool = False) -> Array:
    """Return a vector that begins on a cache line, and may be read for a line past its end."""
    itemsize = np.dtype(dtype).itemsize
    spare = 2 * _LINE_BYTES // itemsize
    memory = (np.zeros if zeros else np.empty)(size + spare, dtype)
    start = -memory.ctypes.data % _LINE_BYTES // itemsize
    return memory[start : start + size]


def zeros(shape: tuple[int, ...], dtype: str) -> Array:
    return aligned(math.prod(shape), dtype, zeros=True).reshape(shape)


def padded(matrices: Array, dtype: str) -> Array:
    """Return a padded copy of a matrix for each atom."""
    n_atoms, rows, columns = matrices.shape
    copy = zeros(padded_shape(n_atoms, rows, columns, dtype), dtype)
    copy[:, :rows, :columns] = matrices
    return copy


class Arena:
    """Memory that is kept from one evaluation to the next, since fresh pages are slow to touch."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._memory = aligned(0, dtype)

    def arrays(self, shapes: list[tuple[int, int, int]]) -> list[Array]:
        """Return arrays that hold anything. They last until the next call."""
        sizes = list(map(math.prod, shapes))
        total = sum(sizes)
        if not len(self._memory) // 8 <= total <= len(self._memory):
            self._memory = aligned(0, self._dtype)  # This frees the old memory first.
            self._memory = aligned(total + total // 4, self._dtype)
        starts = np.cumsum([0, *sizes]).tolist()
        return [
            self._memory[start : start + size].reshape(shape)
            for start, size, shape in zip(starts, sizes, shapes, strict=False)
        ]
