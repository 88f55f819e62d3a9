"""What the plans of the descriptors that pass messages share."""

import numpy as np

from ...._base.arrays import Array
from ....description.dpa3 import CHARGES, ChargeSpin
from ...programs.patch import Patch
from ..compiler import operations as ops
from ..compiler.graph import Value
from .builder import Builder
from .layers import dense


def symmetrised(directions: Value, features: Value, axis: int) -> Value:
    """Turn [3, edges] and [edges, width] into a row of axis * width values."""
    sums = directions @ features
    return ops.flatten((sums[:, :axis] * (1 / 3)).T @ sums)


def charge_and_spin(builder: Builder, embedding: ChargeSpin) -> Value:
    """Return what the charge and spin of each atom's frame add to its embedding."""

    def embedded(patch: Patch) -> Array:
        assert patch.charge_spin is not None
        frames = patch.frame_of if len(patch.charge_spin) > 1 else np.zeros_like(patch.frame_of)
        charges, spins = patch.charge_spin[frames].astype(int).T
        return np.hstack([embedding.charges[charges - CHARGES.start], embedding.spins[spins]])

    return dense(embedding.mix, builder.of_atoms(embedding.mix.inputs, embedded))
