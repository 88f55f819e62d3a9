"""Turns the module tree of a frozen `.pth` into the serialised form.

Attributes that are not known here are passed on, so that the lifter refuses them by name.
"""

from pathlib import Path
from typing import Any

import numpy as np

from .._errors import CannotLiftError, DamagedModelError
from ..model.info import Array
from .common import not_an_energy_model
from .fields import Fields
from .torch_export import read_extra
from .unpickle import Record, unpickle

Tree = dict[str, Any]

_OTHER_KINDS = ("Spin", "Dipole", "Polar", "DOS", "Property")


def check_class(name: str) -> None:
    """Refuses a top module that is no energy model."""
    if kinds := [word.lower() for word in _OTHER_KINDS if word in name]:
        raise not_an_energy_model(kinds[0])


def check_modifier(path: Path) -> None:
    if read_extra(path, "data_modifier.pth"):
        raise not_an_energy_model("long-range (DPLR)")


def read_module(path: Path) -> Record:
    """The top module of an energy model."""
    check_modifier(path)
    module = unpickle(path)
    if not isinstance(module, Record):
        raise DamagedModelError("it holds no module")
    check_class(module.kind)
    if "model_def_script" not in module.state and "atomic_model" not in module.state:
        raise DamagedModelError(f"it holds a module of the class {module.kind}")
    return module


def read_serialised(path: Path) -> Tree:
    with _fields(read_module(path), "model", "EnergyModel") as model:
        model.ignore("min_nbor_dist model_def_script precision_dict reverse_precision_dict")
        model.ignore("global_pt_float_precision global_pt_ener_float_precision")
        model.ignore("_hessian_enabled hess_fitting_def")
        atomic = _fields(
            model.take("atomic_model"), "model", "DPEnergyAtomicModel", "DPAtomicModel"
        )
    atomic.expect("add_chg_spin_ebd", False)
    atomic.ignore("ntypes rcut sel bias_keys max_out_size n_out data_stat_protect _observed_type")
    atomic.ignore("enable_eval_descriptor_hook enable_eval_fitting_last_layer_hook")
    atomic.ignore("eval_descriptor_list eval_fitting_last_layer_list")
    tree = {
        "descriptor": _descriptor(atomic.take("descriptor")),
        "fitting": _fitting(atomic.take("fitting_net")),
        "pair_exclude_types": _excluded_pairs(atomic.take("pair_excl")),
        "atom_exclude_types": _excluded_types(atomic.take("atom_excl")),
    }
    return atomic.rest() | tree


def _fields(record: Record, part: str, *kinds: str) -> Fields:
    if kinds and record.kind not in kinds:
        raise CannotLiftError(f"its {part} is of the type {record.kind}")
    fields = Fields(record.state, part)
    fields.ignore("training _is_full_backward_hook seed prec")
    return fields


def _items(module_list: Record) -> list[Record]:
    return [item for key, item in module_list.state.items() if key.isdigit()]


def _excluded_pairs(mask: Record | None) -> list[list[int]]:
    if mask is None:
        return []
    n = mask.state["ntypes"]
    kept: Array = mask.state["type_mask"].reshape(n + 1, n + 1)[:n, :n]
    pairs: list[list[int]] = np.argwhere(kept == 0).tolist()
    return pairs


def _excluded_types(mask: Record | None) -> list[int]:
    return [] if mask is None else [a for a, kept in enumerate(mask.state["type_mask"]) if not kept]


def _descriptor(record: Record) -> Tree:
    with _fields(record, "descriptor", "DescrptSeA") as outer:
        outer.expect("compress", False)
        outer.ignore("type_map")
        block = _fields(outer.take("sea"), "descriptor", "DescrptBlockSeA")
    block.ignore("filter_neuron ntypes sec split_sel nnei ndescrpt stats")
    block.ignore("compress_info compress_data")
    tree = {
        "davg": block.take("mean"),
        "dstd": block.take("stddev"),
        "exclude_types": _excluded_pairs(block.take("emask")),
        "embeddings": _networks(block.take("filter_layers")),
    }
    return block.rest() | tree


def _fitting(record: Record) -> Tree:
    fields = _fields(record, "fitting net", "EnergyFittingNet")
    fields.ignore("md default_fparam_tensor eval_return_middle_output")
    vacuum = fields.take("remove_vaccum_contribution") or []
    tree = {
        "nets": _networks(fields.take("filter_layers")),
        "exclude_types": _excluded_types(fields.take("emask")),
        "atom_ener": [0.0 if removed else None for removed in vacuum],
        "@variables": {"bias_atom_e": fields.take("bias_atom_e")},
    }
    return fields.rest() | tree


def _networks(record: Record) -> Tree:
    fields = _fields(record, "collection of networks", "NetworkCollection")
    fields.ignore("_networks")
    networks = [_network(network) for network in _items(fields.take("networks"))]
    return fields.rest() | {"networks": networks}


def _network(record: Record) -> Tree:
    fields = _fields(record, "network")
    layers = [_layer(layer) for layer in _items(fields.take("layers"))]
    return fields.rest() | {"layers": layers}


def _layer(record: Record) -> Tree:
    fields = _fields(record, "layer", "MLPLayer")
    fields.ignore("num_in num_out activate_name")
    tree = {
        "w": fields.take("matrix"),
        "b": fields.take("bias"),
        "activation_function": fields.take("activate").state["activation"],
    }
    return fields.rest() | tree
