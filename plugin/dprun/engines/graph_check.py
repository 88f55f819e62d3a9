"""Checks a description that was lifted from a graph against the graph itself."""

import numpy as np

from ..model.description import Description
from ..neighbours.lists import NeighbourList
from ..tfgraph.graphdef import Graph
from .exported.graphdef import GraphProgram
from .fused import FusedEngine
from .interface import System
from .program import ProgramEngine

_MOST_TYPES = 8
# Relative to the largest value. A misread graph is off by far more than rounding.
_TOLERANCES = {"float64": 1e-7, "float32": 2e-3}


def probe(model: Description) -> System:
    """A small, irregular cluster in which most atoms see each other."""
    info, rng = model.info, np.random.default_rng(0)
    types = np.tile(rng.permutation(info.n_types)[:_MOST_TYPES], 4 if info.n_types == 1 else 2)
    n = len(types)
    corners = np.array(list(np.ndindex(2, 3, 3)))[:n]
    positions = (corners + rng.uniform(-0.1, 0.1, (n, 3))) * 0.36 * info.cutoffs[0]
    if table := model.pair_table:  # one pair in the range where the two are blended
        positions[1] = positions[0] + (table.low + table.width / 2) / np.sqrt(3)
    others = np.nonzero(~np.eye(n, dtype=bool))[1].astype(np.int32)
    term = max(model.terms, key=lambda term: term.fparam.size + term.aparam.size)
    fparam, aparam = (
        part.mean + rng.uniform(-1, 1, (*shape, part.size)) / np.maximum(part.inverse_std, 1e-2)
        for part, shape in ((term.fparam, ()), (term.aparam, (n,)))
    )
    return System(
        positions,
        types.astype(np.int32),
        n,
        NeighbourList(np.arange(n + 1) * (n - 1), others),
        fparam=fparam if info.n_fparam else None,
        aparam=aparam if info.n_aparam else None,
        per_atom=True,
    )


def mismatch(model: Description, graph: Graph) -> str | None:
    """What differs between the two, if anything does."""
    system, info = probe(model), model.info
    want = ProgramEngine("exported", GraphProgram(graph), 1).evaluate(system)
    got = FusedEngine(model, "float64", 1, tabulate=False).evaluate(system)
    single = "float32" in (info.interface_precision, *model.precisions)
    for name in ("atom_energy", "forces"):
        expected = getattr(want, name)
        error = np.abs(getattr(got, name) - expected).max()
        if not error <= _TOLERANCES["float32" if single else "float64"] * (1 + abs(expected).max()):
            return f"its lifted form differs from its own graph by {error:.2g} in {name}"
    return None
