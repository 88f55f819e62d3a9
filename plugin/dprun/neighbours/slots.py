"""Cuts a host list to DeePMD-kit's padded form: a row per atom, with sel[t] slots for type t."""

import numpy as np

from .._errors import OverlapError
from ..model.info import Array, Selection
from .lists import NeighbourList, Overflow, worst


def fill_slots(
    selection: Selection, positions: Array, types: Array, neighbours: NeighbourList, centres: Array
) -> tuple[Array, Overflow | None]:
    """The neighbours [centres, slots] in order of distance within each type, padded with -1.

    If `sel` has one entry, all types share it. Ties go by direction, as in the fused engine.
    """
    counts = neighbours.counts[centres]
    rows = np.repeat(np.arange(len(centres)), counts)
    listed = neighbours.indices[neighbours.offsets[centres][rows] + _places(counts)]
    vectors = positions.take(listed, axis=0) - np.repeat(positions[centres], counts, axis=0)
    squared = np.einsum("ek,ek->e", vectors, vectors)
    visible = types[listed] >= 0
    if (bad := np.flatnonzero(visible & ~(squared > 0))).size:
        raise OverlapError(int(centres[rows[bad[0]]]), int(listed[bad[0]]))

    inside = np.flatnonzero(visible & (squared < selection.rcut**2))
    sel = np.array(selection.sel)
    groups = types[listed[inside]] if len(sel) > 1 else np.zeros(len(inside), dtype=int)
    rows, listed, squared = rows[inside], listed[inside], squared[inside]
    found = np.bincount(rows * len(sel) + groups, minlength=len(centres) * len(sel))
    most = found.reshape(-1, len(sel)).max(axis=0, initial=0)
    overflow = worst(
        *(
            Overflow(t if len(sel) > 1 or types.max() == 0 else -1, int(most[t]), int(sel[t]))
            for t in map(int, np.flatnonzero(most > sel))
        )
    )

    if overflow:
        order = np.lexsort((*vectors[inside].T[::-1], squared, rows))
    else:  # Only the order depends on this sort, so one rounded key will do.
        order = np.argsort(rows + squared / (2 * selection.rcut**2), kind="stable")
    if overflow and selection.nearest_overall_first:
        order = order[_places(np.bincount(rows)) < sel.sum()]
    order = order[np.argsort((rows * len(sel) + groups)[order], kind="stable")]
    rows, listed, groups = rows[order], listed[order], groups[order]

    places = _places(np.bincount(rows * len(sel) + groups))
    kept = places < sel[groups]
    slots = np.full((len(centres), sel.sum()), -1)
    slots[rows[kept], ((np.cumsum(sel) - sel)[groups] + places)[kept]] = listed[kept]
    return slots, overflow


def _places(counts: Array) -> Array:
    """0, 1, ... counted anew in each of consecutive groups of these sizes."""
    places: Array = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return places
