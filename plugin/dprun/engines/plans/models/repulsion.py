"""The plans of the pair potentials at short distances. They always run in float64."""

import math

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import InputError
from ....description import zbl
from ....description.model import PairTable
from ..compiler import operations as ops
from ..compiler.graph import Value, fixed
from ..compiler.instructions import ONE
from .builder import Builder, Edges, Neighbourhood
from .layers import lengths, switch

_LEAST_TOTAL = 1e-150  # One over its square is still a number.


def zbl_outputs(builder: Builder, potential: zbl.Zbl, cutoff: float) -> list[Value]:
    """Return an atom's energy."""
    builder.begin(ONE)
    edges = Neighbourhood(builder, cutoff, potential.hidden)
    strengths = edges.of_pairs(potential.strengths)
    screenings = edges.of_pairs(potential.screenings)
    return [zbl.repulsion(ops, lengths(edges.vectors), strengths, screenings).sum(1)]


def table_outputs(builder: Builder, table: PairTable) -> list[Value]:
    """Return the table's share in an atom's energy, and its energy before the offset."""
    builder.begin(ONE)
    n_types = len(table.offsets)
    edges = Neighbourhood(builder, table.selection, np.zeros((n_types, n_types), bool))
    r = lengths(edges.vectors)

    weights = ops.exp(r * (-1 / table.softness))
    total = ops.clip(weights.sum(1), max(table.least_weight, _LEAST_TOTAL), math.inf)
    soft_minimum = (weights * r).sum(1) * ops.reciprocal(total)
    has_neighbours = edges.input(ONE, ONE, lambda found: found.counts[:, None, None] > 0)
    share = switch(soft_minimum, table.low, table.width) * has_neighbours

    pieces = edges.input(fixed(5), edges.count, lambda found: _pieces(table, found))
    start, c3, c2, c1, c0 = ops.split(pieces, 5)
    t = (r - table.start) * (1 / table.step) - start
    return [share, ((((c3 * t + c2) * t + c1) * t + c0) * 0.5).sum(1)]


def _pieces(table: PairTable, edges: Edges) -> Array:
    """Return the number of each edge's piece, and then its coefficients, [atoms, 5, columns]."""
    steps = (np.linalg.norm(edges.nearest.vectors, axis=-1) - table.start) / table.step
    if (steps[edges.columns >= 0] < 0).any():
        raise InputError(
            f"two atoms are closer than {table.start:g} Å, where the pair table begins"
        )
    n_pieces = table.cubics.shape[2]
    pieces = steps.clip(0, n_pieces - 1).astype(int)
    cubics = table.cubics[(*edges.pairs, pieces)] * (steps < n_pieces)[..., None]
    return np.concatenate([pieces[:, None], cubics.mT], axis=1)
