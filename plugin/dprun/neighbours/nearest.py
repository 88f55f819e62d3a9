"""The neighbours of some atoms in order of distance, and which of them get a model's slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Self

from .._base.arrays import Space, Tensor
from .._base.errors import OverlapError
from .._base.text import plain
from ..description.info import Selection
from .lists import NeighbourList, Overflow, worst


@dataclass(frozen=True, eq=False)
class Nearest:
    """A row of neighbours for each centre, nearest first, as numpy arrays or torch tensors.

    An empty column has the atom -1, the type -1 and a zero vector.
    """

    space: Space
    """The library and the device of the arrays."""
    atoms: Tensor
    """The neighbours' indices, [centres, columns]."""
    types: Tensor
    """The neighbours' types, [centres, columns]."""
    vectors: Tensor
    """The vectors from the centre to the neighbours, [centres, columns, 3]."""
    inner: int | None = None
    """How many columns hold all neighbours within a model's inner cutoffs, if that is known."""

    @classmethod
    def find(
        cls,
        space: Space,
        positions: Tensor,
        types: Tensor,
        neighbours: NeighbourList,
        centres: Tensor,
        cutoff: float,
        *,
        allows_overlap: bool = False,
    ) -> Self:
        """Sort the centres' listed neighbours, and keep those within the cutoff.

        An atom of a negative type is invisible. One that lies on its centre is an error, unless
        that is allowed: the virtual atom of a spin may do so.
        """
        xp = space.xp
        starts = neighbours.offsets[centres]
        n_listed = neighbours.offsets[centres + 1] - starts
        columns = space.arange(_largest(n_listed))
        listed = columns < n_listed[:, None]
        atoms = neighbours.indices[xp.where(listed, starts[:, None] + columns, 0)]
        vectors = positions[atoms] - positions[centres][:, None]
        unsorted = cls(space, space.array(atoms, "int64"), types[atoms], vectors)

        visible = listed & (unsorted.types >= 0)
        squared = _squares(vectors)
        is_sound = squared >= 0 if allows_overlap else squared > 0  # Both are false for NaN.
        overlaps = xp.argwhere(visible & ~is_sound)
        if len(overlaps) > 0:
            row, column = overlaps[0]
            raise OverlapError(int(centres[row]), int(atoms[row, column]))

        inside = visible & (squared < cutoff**2)
        order = xp.argsort(xp.where(inside, squared, inf), axis=1, stable=True)
        n_inside = inside.sum(1)
        order = xp.where(columns < n_inside[:, None], order, -1)
        return unsorted.take(order[:, : _largest(n_inside)])

    def pick(self, values: Tensor, columns: Tensor, empty: float) -> Tensor:
        """Return values[row, columns[row]] for each row, with `empty` for a column of -1."""
        xp = self.space.xp
        n_rows, _, *item_shape = values.shape
        shape = (n_rows, 1, *item_shape)
        last_column = xp.full(shape, empty, dtype=values.dtype, device=self.space.device)
        extended = xp.concat([values, last_column], axis=1)
        return extended[self.space.arange(n_rows)[:, None], columns]

    def take(self, columns: Tensor) -> Self:
        """Return the neighbours in the given columns of each row. A column of -1 is empty."""
        return self._map(lambda values, empty: self.pick(values, columns, empty))

    def first(self, width: int, kept: Tensor | None = None) -> Self:
        """Return the rows cut or padded to a width, with the columns not `kept` emptied."""
        xp = self.space.xp
        n_rows, n_columns = self.atoms.shape
        columns = xp.broadcast_to(self.space.arange(n_columns), (n_rows, n_columns))
        if kept is not None:
            columns = xp.where(kept, columns, -1)
        padding = self.space.full((n_rows, max(width - n_columns, 0)), -1, "int64")
        return self.take(xp.concat([columns[:, :width], padding], axis=1))

    def innermost(self) -> Self:
        """Return the first `inner` columns, or all if that number is not known."""
        return self.up_to(self.inner)

    def up_to(self, width: int | None) -> Self:
        """Return the first columns, as views."""
        return self._map(lambda values, _: values[:, :width])

    def within(self, cutoff: float) -> Tensor:
        """Return whether each column holds a neighbour that is closer than the cutoff."""
        return self._squared_distances() < cutoff**2

    def fills(self, selection: Selection) -> Tensor:
        """Return whether each column gets one of the slots that all types share."""
        columns = self.space.arange(self.atoms.shape[1])
        return self.within(selection.rcut) & (columns < selection.sel[0])

    def after_a_lone_atom(self) -> Self:
        """Return the rows with an empty one before them."""
        xp = self.space.xp
        return self._map(lambda values, empty: xp.concat([xp.full_like(values[:1], empty), values]))

    def with_ties_settled(self) -> Self:
        """Sort the rows, with equal distances in order of x, y and z, as in the fused engine.

        The result then does not depend on the order of the atoms.
        """
        squared = self._squared_distances()
        if ((squared[:, :-1] < squared[:, 1:]) | (self.atoms[:, 1:] < 0)).all():
            return self
        settled = self
        for axis in (2, 1, 0):  # The sorts are stable, so the last one counts most.
            settled = settled._sorted_by(settled.vectors[..., axis])
        return settled._sorted_by(settled._squared_distances())

    def counts(self, selection: Selection) -> list[int]:
        """Return the most neighbours of one centre that compete for each entry of `sel`."""
        return [_largest(group.sum(1)) for group in self._competitors(selection)]

    def overflow(self, selection: Selection) -> Overflow | None:
        """Return the worst case of more neighbours than slots, or None if all of them fit."""
        overflows = []
        for entry, count in enumerate(self.counts(selection)):
            if count > selection.sel[entry]:
                neighbour_type = entry if selection.by_type else -1
                overflows.append(Overflow(neighbour_type, count, selection.sel[entry]))
        return worst(*overflows)

    def slots(self, selection: Selection) -> Tensor:
        """Return the column that fills each slot, or -1, [centres, slots]. They go by type."""
        n_rows, n_columns = self.atoms.shape
        n_slots = sum(selection.sel)
        columns = self.space.arange(n_columns)

        # Columns that get no slot all go to one beyond the last, which is dropped.
        slot_of_column = self.space.full((n_rows, n_columns), n_slots, "int64")
        first_slot = 0
        for group, size in zip(self._competitors(selection), selection.sel, strict=True):
            if selection.overall:
                group = group & (columns < selection.overall)
            rank = group.cumsum(1)  # The nearest of the group has the rank 1.
            gets_slot = group & (rank <= size)
            slot_of_column = self.space.xp.where(gets_slot, first_slot + rank - 1, slot_of_column)
            first_slot += size

        column_of_slot = self.space.full((n_rows, n_slots + 1), -1, "int64")
        column_of_slot[self.space.arange(n_rows)[:, None], slot_of_column] = columns
        return column_of_slot[:, :n_slots]

    def _map(self, change: Callable[[Tensor, int], Tensor]) -> Self:
        """Change the three arrays alike. `change` gets each with its value for an empty column."""
        return replace(
            self,
            atoms=change(self.atoms, -1),
            types=change(self.types, -1),
            vectors=change(self.vectors, 0),
        )

    def _sorted_by(self, keys: Tensor) -> Self:
        return self.take(self.space.xp.argsort(keys, axis=1, stable=True))

    def _squared_distances(self) -> Tensor:
        """Return the squared distance in each column, or inf in an empty one."""
        return self.space.xp.where(self.atoms >= 0, _squares(self.vectors), inf)

    def _competitors(self, selection: Selection) -> list[Tensor]:
        """Return, for each entry of `sel`, which columns compete for its slots."""
        inside = self.within(selection.rcut)
        if not selection.by_type:
            return [inside]
        return [inside & (self.types == entry) for entry in range(len(selection.sel))]


def overflow_warning(overflow: Overflow, type_map: Sequence[str]) -> str:
    """Return the text that warns of more neighbours than slots."""
    neighbours = f"{overflow.count} neighbours"
    if overflow.type >= 0:
        neighbours += f" of type {plain(type_map[overflow.type]) if type_map else overflow.type}"
    return (
        f"an atom has {neighbours} within the cutoff, but the model's sel allows "
        f"{overflow.limit}. The nearest are kept, as in DeePMD-kit, so the energy is not smooth "
        "there. Where distances tie, as in a perfect crystal, rounding decides which are kept, "
        "and the result is arbitrary."
    )


def _squares(vectors: Tensor) -> Tensor:
    """Return the squared lengths. numpy is many times slower to sum along so short an axis."""
    squares = vectors * vectors
    return squares[..., 0] + squares[..., 1] + squares[..., 2]


def _largest(counts: Tensor) -> int:
    """Return the largest count, or 0 if there is none."""
    return int(counts.max()) if len(counts) else 0
