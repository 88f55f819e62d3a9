"""Writes a whole model."""

import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotWriteError
from ....description.attention import AttentionDescriptor
from ....description.descriptors import Environment, PairDescriptor, TripletDescriptor
from ....description.dpa2 import Dpa2Descriptor
from ....description.dpa3 import Dpa3Descriptor
from ....description.dpa4.descriptor import Dpa4Descriptor
from ....description.dpa4.spins import SpinInputs
from ....description.elements import with_only
from ....description.info import Spins
from ....description.model import Description, PairTable, Term
from ....description.parts import parts_in
from ....description.protocol import Descriptor
from ....description.zbl import Zbl
from ...trees import Tree
from ..dpa4.model import NATIVE_SPIN_TYPES, ZBL_TYPE
from .attention import write_se_atten
from .dpa2 import write_dpa2
from .dpa3 import write_dpa3
from .dpa4 import slots_of, write_dpa4
from .fitting import WrittenFitting, write_fitting
from .local import WrittenDescriptor, listed_pairs, write_pairs_by_type, write_triplets_by_type
from .networks import Trees

# The release of DeePMD-kit whose format is written.
_DEEPMD_VERSION = "3.2.0"


def write_dp(model: Description, path: Path) -> None:
    """Write a model to an HDF5 file.

    Raises:
        CannotWriteError: The format cannot express the model.
    """
    import h5py

    content = {
        "software": "deepmd-kit",
        "version": _DEEPMD_VERSION,
        "model": model_tree(model),
        "model_def_script": {},
    }
    # HDF5 cannot recover from a full disk, so it writes to memory.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:

        def store(array: Array) -> Any:
            """Store an array as a data set, and return the name that stands for it in the JSON."""
            return file.create_dataset(f"variable_{len(file):04d}", data=array).name

        file.attrs["json"] = json.dumps(content, default=store)
    path.write_bytes(image.getbuffer())


def model_tree(model: Description) -> Tree:
    if model.long_range is not None:
        raise CannotWriteError("it is a DPLR model, and a .dp has no place for its charges")
    if not model.type_map:
        names = tuple(f"Type_{index}" for index in range(model.info.n_types))
        model = replace(model, type_map=names)
    if model.spins is not None:
        return _spin_model(model, model.spins)

    exclusions = {
        "atom_exclude_types": _excluded_types(model),
        "pair_exclude_types": _hidden_pairs(model),
    }
    parts = [_standard_model(model, term) for term in model.terms]
    if len(parts) == 1 and model.pair_table is None and model.zbl is None:
        ((tree, fitting),) = parts
        return tree | _header(model, _out_bias(model, fitting), fitting.out_std) | exclusions

    if any(selection.by_type for selection in model.selections):
        raise CannotWriteError(
            "it joins a descriptor that has slots for each type with another model or a pair "
            "table, which only TensorFlow does"
        )
    # The array backend ignores the biases and exclusions of the parts.
    trees = [tree | _header(model) for tree, _ in parts]
    out_bias = sum(fitting.out_bias for _, fitting in parts)
    tree = {"@version": 3, "type": "linear_ener", "weights": "sum", "models": trees}
    if model.zbl is not None:
        trees.append(_zbl_potential(model, model.zbl))
    if (table := model.pair_table) is not None:
        if len(parts) > 1:
            raise CannotWriteError("it blends a pair table with several models")
        trees[0]["fitting"]["@variables"]["bias_atom_e"] = out_bias - table.offsets[:, None]
        out_bias = table.offsets[:, None]
        tree = _blend(table) | {"models": [*trees, _pair_table(model, table)]}
    return tree | _header(model, np.asarray(out_bias)) | exclusions


def _header(
    model: Description,
    out_bias: Array | None = None,
    out_std: Array | None = None,
) -> Tree:
    """Return the entries that every kind of model has. The statistics are [types, width]."""
    if out_bias is None:
        out_bias = np.zeros((model.info.n_types, 1))
    if out_std is None:
        out_std = np.ones_like(out_bias)
    return {
        "@class": "Model",
        "type_map": list(model.type_map),
        "atom_exclude_types": [],
        "pair_exclude_types": [],
        "@variables": {
            "out_bias": out_bias[None].astype(model.interface_precision),
            "out_std": out_std[None].astype(model.interface_precision),
        },
    }


def _out_bias(model: Description, fitting: WrittenFitting) -> Array:
    """Return a standard model's bias, and give its fitting net what the precision rounds away.

    The fitting net does not get it all, since DeePMD-kit adds that bias in the nets' precision.
    """
    variables = fitting.tree["@variables"]
    rounded = fitting.out_bias.astype(model.interface_precision)
    if model.terms[0].readout is None:
        variables["bias_atom_e"] = fitting.out_bias - rounded
    variables["bias_atom_e"] = variables["bias_atom_e"].astype(model.interface_precision)
    return rounded


def _excluded_types(model: Description) -> list[int]:
    """Return the types whose atoms have no output.

    The model must list them, since DeePMD-kit overwrites the list of a fitting net with its own.
    """
    if model.pair_table is not None or model.zbl is not None:
        return []
    has_output = np.zeros(model.info.n_types, dtype=bool)
    for term in model.terms:
        has_output |= [bool(fitting.scale or fitting.offset) for fitting in term.fittings]
        if term.readout is not None:
            has_output |= term.readout.offsets.any(axis=1)
    return [int(kind) for kind in np.flatnonzero(~has_output)]


def _hidden_pairs(model: Description) -> Any:
    """Return the pairs that the whole model excludes. DPA-4 lists its own."""
    masks = [environment.hidden for environment in parts_in(model.terms, Environment)]
    if any(not np.array_equal(mask, masks[0]) for mask in masks):
        raise CannotWriteError("its parts differ in pair_exclude_types")
    if model.zbl is not None:
        return listed_pairs(model.zbl.hidden)
    return listed_pairs(masks[0]) if masks else []


def _standard_model(model: Description, term: Term) -> tuple[Tree, WrittenFitting]:
    """Return a term without the entries of `_header`."""
    trees = Trees(model.info.network_precision)
    no_features = term.type_features[:, :0]
    # An appended embedding is zero in a file's vacuum, so there the nets must have it themselves.
    has_typed_vacuum = term.vacuum_has_type and any(each.subtract_vacuum for each in term.fittings)
    type_features = no_features if has_typed_vacuum else term.type_features
    descriptors = []
    for descriptor in term.descriptors:
        written = _descriptor(descriptor, type_features, trees)
        descriptors.append(written)
        if written.to_type_features is not None:
            type_features = no_features

    names = {"type_map": list(model.type_map)}
    members = []
    for written in descriptors:
        if "config" in written.tree:
            members.append(written.tree | {"config": written.tree["config"] | names})
        else:
            members.append(written.tree | names)
    hybrid = {"@class": "Descriptor", "@version": 1, "type": "hybrid", "list": members}
    fitting = write_fitting(
        term, descriptors, trees, output=model.output, excluded=_excluded_types(model)
    )
    default_fparam = model.default_fparam if term.fparam.size else None
    tree = {
        "@version": 2,
        "type": "standard",
        "descriptor": hybrid if len(members) > 1 else members[0],
        "fitting": fitting.tree | names | {"default_fparam": default_fparam},
    }
    return tree, fitting


def _descriptor(descriptor: Descriptor, type_features: Array, trees: Trees) -> WrittenDescriptor:
    """Write a descriptor. One that has a type embedding appends `type_features`."""
    match descriptor:
        case PairDescriptor() if descriptor.environment.selection.by_type:
            return write_pairs_by_type(descriptor, trees)
        case TripletDescriptor():
            return write_triplets_by_type(descriptor, trees)
        case PairDescriptor() | AttentionDescriptor():
            return write_se_atten(descriptor, type_features, trees)
        case Dpa2Descriptor():
            return write_dpa2(descriptor, type_features, trees)
        case Dpa3Descriptor():
            return write_dpa3(descriptor, trees)
        case Dpa4Descriptor():
            return write_dpa4(descriptor, trees)
    raise CannotWriteError(f"its descriptor is {descriptor.name}")


def _spin_model(model: Description, spins: Spins) -> Tree:
    use_spin = [scale != 0 for scale in spins.scales]
    if any(parts_in(model, SpinInputs)):  # Its virtual atoms are dprun's own.
        tree = model_tree(with_only(replace(model, spins=None), list(range(len(use_spin)))))
        spin = {"use_spin": use_spin, "virtual_scale": None}
        return tree | {"type": NATIVE_SPIN_TYPES[0], "backbone_type": tree["type"], "spin": spin}

    doubled = Spins.of_doubled_types(spins.scales)
    if (spins.virtual_types, spins.strains_spins) != (doubled.virtual_types, doubled.strains_spins):
        raise CannotWriteError("it has the spins of TensorFlow, whose virtual atoms differ")
    return {
        "type": "spin_ener",
        "backbone_model": model_tree(replace(model, spins=None)),
        "spin": {"use_spin": use_spin, "virtual_scale": spins.scales},
    }


def _zbl_potential(model: Description, zbl: Zbl) -> Tree:
    (descriptor,) = model.descriptors
    assert isinstance(descriptor, Dpa4Descriptor)
    if (zbl.hidden & ~descriptor.hidden).any():
        raise CannotWriteError("it has both a ZBL potential and atom_exclude_types")
    options = {"@version": 1, "type": ZBL_TYPE, "mode": "zbl", "rcut": descriptor.rcut}
    return options | _header(model) | {"sel": slots_of(descriptor)}


def _blend(table: PairTable) -> Tree:
    return {
        "@version": 2,
        "type": "zbl",
        "sw_rmin": table.low,
        "sw_rmax": table.low + table.width,
        "smin_alpha": table.softness,
    }


def _pair_table(model: Description, table: PairTable) -> Tree:
    n_types, _, n_pieces, _ = table.cubics.shape
    distances = table.start + table.step * np.arange(n_pieces + 1)
    energies = np.concatenate([table.cubics[..., 3], table.cubics[:, :, -1:].sum(-1)], axis=-1)
    return {
        **_header(model),
        "@version": 2,
        "type": "pairtab",
        "rcut": table.selection.rcut,
        "sel": table.selection.sel[0],
        "tab": {
            "@class": "PairTab",
            "@version": 1,
            "rmin": table.start,
            "rmax": float(distances[-1]),
            "hh": table.step,
            "ntypes": n_types,
            "rcut": table.selection.rcut,
            "nspline": n_pieces,
            "@variables": {
                "vdata": np.vstack([distances, energies[np.triu_indices(n_types)]]).T,
                "tab_info": np.array([table.start, table.step, n_pieces, n_types]),
                "tab_data": table.cubics.ravel(),
            },
        },
    }
