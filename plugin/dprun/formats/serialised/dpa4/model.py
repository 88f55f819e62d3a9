"""Turns the forms that a whole DPA-4 model has into that of a standard model.

The result has the further option "zbl" if the model is bridged. It lists the types that repel no
atom at all.
"""

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotLiftError
from ....description.zbl import Zbl
from ...trees import Tree
from ..fields import Fields

_PYTORCH_TYPES = ("SeZM", "SeZMProperty")
ZBL_TYPE = "inner_potential"
"""What the array backend calls the ZBL potential, as a part of a sum of models."""


def as_standard(tree: Tree) -> Tree:
    """Return a DPA-4 model as a standard one. Any other model is returned as it is."""
    if tree.get("type") in _PYTORCH_TYPES:
        return _of_pytorch(tree)
    if any(part.get("type") == ZBL_TYPE for part in tree.get("models", ())):
        return _of_bridged_sum(tree)
    return tree


def _of_pytorch(tree: Tree) -> Tree:
    with Fields(tree, "model") as fields:
        fields.expect("@version", 1)
        fields.ignore("@class type lora bridging_r_inner bridging_r_outer")
        inner = Fields(fields.take("atomic_model"), "model")
        method = str(fields.take("bridging_method", "none")).lower()
    if method not in ("none", "", "zbl"):
        raise CannotLiftError(f"its model has bridging_method = {method!r}")
    if inner.take("active_mode", "ener") != "ener":
        raise CannotLiftError("it predicts forces directly (dens), and not as derivatives")
    inner.ignore("dens_fitting dens_force_rmsd")

    standard: Tree = inner.rest() | {"type": "standard"}
    standard["descriptor"] = standard["descriptor"] | {"is_of_pytorch": True}
    if method == "zbl":
        standard["zbl"] = standard.get("atom_exclude_types", [])
    return standard


def _of_bridged_sum(tree: Tree) -> Tree:
    """Join the sum of a learned model, which has lost its own bias, and the ZBL potential."""
    outer = Fields(tree, "model")
    outer.expect("weights", "sum")
    learned, potential = sorted(outer.take("models"), key=lambda part: part["type"] == ZBL_TYPE)
    with Fields(potential, "ZBL potential") as fields:
        fields.expect("mode", "ZBL", "zbl")
        fields.expect("rcut", learned["descriptor"]["config"]["rcut"])
        fields.ignore("@class @version type type_map rcond preset_out_bias out_std sel")
    return (
        outer.rest()
        | {name: learned[name] for name in ("type", "descriptor", "fitting")}
        | {"zbl": []}
    )


def lift_zbl(type_map: tuple[str, ...], hidden: Array) -> Zbl:
    """Return the potential between the elements of a type map."""
    from ase.data import atomic_numbers  # This is slow to import.

    for name in type_map:
        if not atomic_numbers.get(name):
            raise CannotLiftError(f"it has a ZBL potential, but its type {name!r} is no element")
    return Zbl(np.array([float(atomic_numbers[name]) for name in type_map]), hidden)
