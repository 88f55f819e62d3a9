"""Checks that the readers of all formats share."""

import numpy as np

from .._errors import CannotLiftError, DamagedModelError, DprunError
from ..model.info import Array

_KINDS = {"polar": "polarizability", "global_polar": "polarizability", "dos": "density-of-states"}


def not_an_energy_model(kind: str) -> DprunError:
    kind = _KINDS.get(kind, kind)
    return DprunError(f"it is a {kind} model; dprun runs only short-range energy models")


def check_outputs(names: list[str]) -> None:
    if "energy" not in names:
        raise not_an_energy_model(names[0])


def weights(array: Array) -> Array:
    """A network's matrix, whose type is that network's precision."""
    if array.dtype not in (np.float32, np.float64):
        raise CannotLiftError(f"its networks have the precision {array.dtype}")
    return array


def statistics(mean: Array, std: Array, n_types: int) -> tuple[Array, Array]:
    """The environment's mean [types] and deviation [types, 4], which files store for each slot."""
    mean, std = (np.reshape(array, (n_types, -1, 4)).astype(np.float64) for array in (mean, std))
    if not (np.isfinite(mean).all() and np.isfinite(std).all()):
        raise DamagedModelError("the descriptor's statistics hold NaN or inf")
    if (mean != mean[:, :1]).any() or (std != std[:, :1]).any():
        raise CannotLiftError("its statistics (davg, dstd) differ between slots")
    if mean[..., 1:].any():
        raise CannotLiftError("its mean environment (davg) has a direction")
    return mean[:, 0, 0], std[:, 0]
