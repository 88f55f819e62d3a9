"""Turns the forms that a whole DPA-4 model has into that of a standard model.

The result has the further option "zbl" if the model is bridged. It lists the types that repel no
atom at all. It has "has_spins" if its descriptor is given spins.
"""

from dataclasses import replace

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotLiftError
from ....description.dpa4.descriptor import Dpa4Descriptor
from ....description.dpa4.spins import CARRIER_SCALE, SpinInputs
from ....description.elements import with_only
from ....description.info import Spins
from ....description.model import Description
from ....description.parts import parts_in
from ....description.zbl import Zbl
from ...trees import Tree
from ..fields import Fields

_PYTORCH_TYPES = ("SeZM", "SeZMProperty")

NATIVE_SPIN_TYPES = ("native_spin", "sezm_native_spin")
"""What the array backend and the PyTorch backend call a model whose descriptor takes spins."""
ZBL_TYPE = "inner_potential"
"""What the array backend calls the ZBL potential, as a part of a sum of models."""


def as_standard(tree: Tree) -> Tree:
    """Return a DPA-4 model as a standard one. Any other model is returned as it is."""
    if tree.get("type") in NATIVE_SPIN_TYPES:
        return as_standard(_without_spin_entries(tree)) | {"has_spins": True}
    if tree.get("type") in _PYTORCH_TYPES:
        return _of_pytorch(tree)
    if any(part.get("type") == ZBL_TYPE for part in tree.get("models", ())):
        return _of_bridged_sum(tree)
    return tree


def _without_spin_entries(tree: Tree) -> Tree:
    """Return the model inside a spin model. Its descriptor tells which types have a spin."""
    fields = Fields(tree, "model")
    is_of_pytorch = fields.take("type") == NATIVE_SPIN_TYPES[1]
    inner_type = fields.take("backbone_type", _PYTORCH_TYPES[0] if is_of_pytorch else "standard")
    fields.ignore("spin")
    return fields.rest() | {"type": inner_type}


def with_spin_carriers(model: Description, *, has_spins: bool) -> Description:
    """Give a model whose descriptor takes spins the types of the virtual atoms that carry them."""
    inputs = next(parts_in(model, SpinInputs), None)
    if has_spins != (inputs is not None):
        raise CannotLiftError("its descriptor and its model disagree on use_spin")
    if inputs is None:
        return model

    n_types = model.info.n_types
    doubled = with_only(model, 2 * list(range(n_types)))
    is_virtual = np.arange(2 * n_types) >= n_types
    with_virtual = is_virtual[:, None] | is_virtual
    (term,) = doubled.terms
    (descriptor,) = term.descriptors
    assert isinstance(descriptor, Dpa4Descriptor)
    idle = [replace(fitting, scale=0.0, offset=0.0) for fitting in term.fittings[n_types:]]
    term = replace(
        term,
        descriptors=(replace(descriptor, hidden=descriptor.hidden | with_virtual),),
        fittings=(*term.fittings[:n_types], *idle),
    )
    return replace(
        doubled,
        type_map=(*model.type_map, *(f"{name}_spin" for name in model.type_map)),
        terms=(term,),
        zbl=doubled.zbl and replace(doubled.zbl, hidden=doubled.zbl.hidden | with_virtual),
        spins=Spins.of_doubled_types((CARRIER_SCALE * inputs.has_spin).tolist()),
    )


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
