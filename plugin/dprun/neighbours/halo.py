"""Turns a periodic structure into local atoms, ghosts and a neighbour list, as LAMMPS has them."""

import numpy as np

from .._arrays import Array
from .._errors import InputError
from .._limits import MOST_IMAGES, MOST_NEIGHBOURS
from ._vesin import load_vesin
from .lists import NeighbourList


def complete_cell(cell: Array, pbc: Array) -> Array:
    """The cell with unit vectors, normal to the periodic ones, along the axes that are not."""
    if not np.isfinite(cell[pbc]).all():
        raise InputError(f"the cell must be finite, got {cell.tolist()}")
    complete = np.eye(3)
    if pbc.any():
        _, sizes, directions = np.linalg.svd(cell[pbc])
        if sizes[-1] <= 1e-12 * sizes[0]:
            raise InputError(
                f"the cell is singular: its periodic vectors {cell[pbc].tolist()} are zero or "
                "not independent"
            )
        complete[pbc], complete[~pbc] = cell[pbc], directions[pbc.sum() :]
    return complete


def check_images(cell: Array, pbc: Array, reach: float, n_atoms: int) -> None:
    planes_per_length = np.linalg.norm(np.linalg.inv(cell), axis=0)[pbc]
    images = np.prod(2 * np.ceil(reach * planes_per_length) + 1)
    if images > MOST_IMAGES:
        raise InputError(
            f"the cell {cell[pbc].tolist()} is too small or too nearly flat: the cutoff "
            f"reaches {images:.3g} of its images, and the limit is {MOST_IMAGES:,}"
        )
    # Along an open axis the atoms may be any distance apart, so nothing follows there.
    in_reach = n_atoms * 4 / 3 * np.pi * reach**3 / abs(np.linalg.det(cell)) if pbc.all() else 0
    if in_reach > MOST_NEIGHBOURS:
        raise InputError(
            f"the cell {cell.tolist()} is too small for {n_atoms} atoms: each would have "
            f"{in_reach:,.0f} neighbours, and the limit is {MOST_NEIGHBOURS:,}. Are lengths in Å?"
        )


class Halo:
    """The ghosts and the list of one structure, valid while its atoms move less than the skin."""

    def __init__(
        self, positions: Array, cell: Array, pbc: Array, cutoff: float, skin: float
    ) -> None:
        """`cell` is a complete one."""
        self._pbc, self._cutoff, self._reach = pbc.copy(), cutoff, cutoff + skin
        self._inverse_cell = np.linalg.inv(cell)
        self._positions = positions.copy()
        check_images(cell, pbc, self._reach, len(positions))

        wraps = -np.floor(positions @ self._inverse_cell) * pbc
        search = load_vesin().NeighborList(
            cutoff=self._reach, full_list=True, sorted=True, n_threads=1
        )
        # These two are views of memory that `search` frees.
        pairs, shifts = search.compute(positions + wraps @ cell, cell, pbc, "PS", copy=False)
        n = len(positions)

        # Number the images so that the cell itself is 0; then an atom of any image has one key.
        spans = 2 * max(shifts.max(initial=0), -shifts.min(initial=0)) * pbc + 1
        n_images, strides = spans.prod(), (spans[1] * spans[2], spans[2], 1)
        keys = sum(shifts[:, k] * np.int64(strides[k]) for k in range(3)) % n_images
        keys = keys * n + pairs[:, 1]
        used = np.zeros(n_images * n, dtype=bool)
        used[:n] = used[keys] = True
        image, self.owners = np.divmod(np.flatnonzero(used), max(n, 1))
        image_shifts = np.unravel_index((image + n_images // 2) % n_images, spans)
        self._shifts = np.transpose(image_shifts) - spans // 2 + wraps[self.owners]

        indices = (np.cumsum(used, dtype=np.int32) - 1)[keys]
        offsets = np.concatenate([[0], np.cumsum(np.bincount(pairs[:, 0], minlength=n))])
        self.neighbours = NeighbourList(offsets, indices)

    def is_valid_for(self, positions: Array, cell: Array, pbc: Array) -> bool:
        """Whether every pair that is now within the cutoff is in the list."""
        if positions.shape != self._positions.shape or (pbc != self._pbc).any():
            return False
        # Take the motion as the deformation of the cell, plus what each atom did besides.
        deformation = self._inverse_cell @ cell
        besides = np.square(positions - self._positions @ deformation).sum(axis=1).max(initial=0)
        shrinkage = np.linalg.norm(deformation, -2)
        return bool(shrinkage * self._reach - 2 * np.sqrt(besides) >= self._cutoff)

    def extend(self, positions: Array, cell: Array) -> Array:
        """The positions of the local atoms, wrapped into the cell, and then of the ghosts."""
        extended: Array = positions.take(self.owners, axis=0) + self._shifts @ cell
        return extended

    def fold(self, values: Array) -> Array:
        """Adds the rows of the ghosts to those of their owners."""
        n = len(self._positions)
        columns = [np.bincount(self.owners, column, minlength=n) for column in values.T]
        return np.stack(columns, axis=1, dtype=np.float64)
