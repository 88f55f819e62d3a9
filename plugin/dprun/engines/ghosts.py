"""Runs an engine that wants ghosts and a list on a structure that has a cell instead."""

from dataclasses import replace

import numpy as np

from .._arrays import to_numpy
from .._errors import OverlapError
from ..neighbours.halo import Halo
from .interface import Engine, Result, System


def evaluate_with_ghosts(engine: Engine, system: System, halo: Halo) -> Result:
    extended = replace(
        system,
        positions=halo.extend(system.positions, system.cell),
        types=system.types[halo.owners],
        neighbours=halo.neighbours,
        owners=halo.owners,
        pbc=np.zeros(3, dtype=bool),
    )
    try:
        result = engine.evaluate(extended)
    except OverlapError as error:
        raise OverlapError(*(int(halo.owners[atom]) for atom in error.args)) from None
    virials = halo.fold(to_numpy(result.atom_virial)) if system.per_atom else None
    return replace(result, forces=halo.fold(to_numpy(result.forces)), atom_virial=virials)
