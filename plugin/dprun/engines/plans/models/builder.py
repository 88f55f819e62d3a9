"""A plan together with the way in which each of its inputs is made from a patch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...._base.arrays import Array
from ....description.info import Selection
from ....neighbours.nearest import Nearest
from ...programs.patch import Patch
from ..compiler.graph import Plan, Value, fixed
from ..compiler.instructions import N_FIXED_SYMBOLS, ONE, Length


@dataclass(frozen=True, eq=False)
class Edges:
    """The edges that one neighbourhood has in a patch, nearest first."""

    patch: Patch
    nearest: Nearest
    columns: Array
    """The column of the patch's list that each comes from, or -1, [atoms, columns]."""
    n_filled: Array
    """How many slots are filled, muted ones included, for each entry of `sel`, [atoms, entries]."""

    @property
    def counts(self) -> Array:
        counts: Array = (self.columns >= 0).sum(1)
        return counts

    def add_to_columns(self, sums: Array, values: Array) -> None:
        """Add values [atoms, edges or more, 3] to their columns in the patch's list."""
        is_edge = self.columns >= 0
        width = is_edge.shape[1]
        if ((self.columns == np.arange(width)) == is_edge).all():
            sums[:, :width] += np.where(is_edge[..., None], values[:, :width], 0)
        else:
            sums[is_edge.nonzero()[0], self.columns[is_edge]] += values[:, :width][is_edge]

    @property
    def pairs(self) -> tuple[Array, Array]:
        """The types of the centres and of the neighbours, which index an array over pairs."""
        return centre_types(self.patch)[:, None], self.nearest.types.clip(0)


def centre_types(patch: Patch) -> Array:
    types: Array = patch.types[: patch.n_centres]
    return types


class Builder(Plan):
    """A plan whose inputs know where they come from.

    Attributes:
        precision: The precision in which it will run.
        is_small: Whether it is for so few atoms that it may keep more for the way back.
    """

    def __init__(self, precision: str, *, is_small: bool) -> None:
        super().__init__()
        self.precision = precision
        self.is_small = is_small
        self.neighbourhoods: list[Neighbourhood] = []
        self.sources: dict[Value, Callable[[Patch, list[Edges]], Array]] = {}

    def of_atoms(self, width: int, rows_of: Callable[[Patch], Array]) -> Value:
        """Return an input with a row for each atom."""
        value = self.input(ONE, fixed(width))
        self.sources[value] = lambda patch, _: rows_of(patch).reshape(patch.n_centres, 1, width)
        return value

    def of_types(self, table: Array) -> Value:
        """Return each atom's row of a table, which may have just a number for each type."""
        return self.of_atoms(table[0].size, lambda patch: table[centre_types(patch)])


class Neighbourhood:
    """The neighbours that one part of a model sees. Its inputs have a column for each of them.

    Args:
        reach: The slots that they compete for, or else only a cutoff.
        hidden: True for pairs whose neighbours leave their slots empty, [types, types].
        muted: True for pairs whose neighbours fill their slots, but are no edges.
    """

    def __init__(
        self, builder: Builder, reach: Selection | float, hidden: Array, muted: Array | None = None
    ) -> None:
        self._builder = builder
        self._reach = reach
        self._hidden = hidden
        self._muted = np.zeros_like(hidden) if muted is None else muted
        self._index = len(builder.neighbourhoods)
        builder.neighbourhoods.append(self)
        self.count = Length(N_FIXED_SYMBOLS + self._index)
        self.vectors = self.input(fixed(3), self.count, lambda edges: edges.nearest.vectors.mT)
        self.vectors.stored().varies = True

    def input(self, rows: Length, columns: Length, matrices_of: Callable[[Edges], Array]) -> Value:
        value = self._builder.input(rows, columns)
        self._builder.sources[value] = lambda _, all_edges: matrices_of(all_edges[self._index])
        return value

    def row(self, rows_of: Callable[[Edges], Array]) -> Value:
        """Return an input with a number for each edge."""
        return self.input(ONE, self.count, lambda edges: rows_of(edges)[:, None])

    def of_pairs(self, table: Array) -> Value:
        """Return the number that a table [centre type, neighbour type] has for each edge."""
        return self.row(lambda edges: table[edges.pairs])

    def senders(self) -> Value:
        """Return the row of each neighbour's messages."""

        def rows_of(edges: Edges) -> Array:
            atoms: Array = edges.nearest.atoms.clip(0)
            return atoms if edges.patch.mapping is None else edges.patch.mapping[atoms]

        return self.row(rows_of)

    def find(self, patch: Patch) -> Edges:
        """Return its edges in a patch."""
        nearest = patch.nearest
        pairs = (centre_types(patch)[:, None], nearest.types)
        filled = self._competes(nearest) & ~self._hidden[pairs]
        if isinstance(self._reach, Selection) and self._reach.by_type:
            entries = range(len(self._reach.sel))
            n_filled = np.stack([(filled & (nearest.types == k)).sum(1) for k in entries], axis=1)
        else:
            n_filled = filled.sum(1, keepdims=True)

        present = filled & ~self._muted[pairs]
        counts = present.sum(1, keepdims=True)
        width = int(counts.max())
        is_edge = np.arange(width) < counts
        if np.array_equal(is_edge, present[:, :width]):  # They are simply the first columns.
            columns = np.where(is_edge, np.arange(width), -1)
            return Edges(patch, nearest.up_to(width), columns, n_filled)
        columns = np.where(is_edge, np.argsort(~present, axis=1, stable=True)[:, :width], -1)
        return Edges(patch, nearest.take(columns), columns, n_filled)

    def _competes(self, nearest: Nearest) -> Array:
        """Return whether each column gets a slot."""
        gets_slot: Array
        if not isinstance(self._reach, Selection):
            gets_slot = nearest.within(self._reach)
        elif not self._reach.by_type:
            gets_slot = nearest.fills(self._reach)
        else:
            n_rows, n_columns = nearest.atoms.shape
            with_spare = np.zeros((n_rows, n_columns + 1), bool)  # The last takes the empty slots.
            np.put_along_axis(with_spare, nearest.slots(self._reach), True, axis=1)
            gets_slot = with_spare[:, :-1]
        return gets_slot
