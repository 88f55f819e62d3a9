"""Joins the training input and the arrays of a DPA-4 model into the serialised form."""

import re

import numpy as np

from ..._base.errors import CannotLiftError
from ..descriptor_kinds import is_dpa4
from ..serialised.dpa4.fitting import FITTING_TYPES, NETWORK_TYPE
from ..serialised.dpa4.model import ZBL_TYPE
from ..serialised.fields import Fields
from ..trees import Tree
from .module_trees import TRAINING_OPTIONS, fitting_tree, nest_arrays
from .spins import types_with_spin

_NETWORK = "fitting_net.filter_layers.networks.0."
# The backend pt-expt names a gated layer's arrays without this part.
_SHORT_LAYER = re.compile(r"(hidden_layers\.\d+)\.(matrix|bias)")


def is_dpa4_model(options: Tree) -> bool:
    """Tell from a serialised model, or from a training input's, whether it is of DPA-4."""
    sections = [options, options.get("descriptor", {}), *options.get("models", ())]
    return any(
        is_dpa4(section.get("type")) or section.get("type") == ZBL_TYPE for section in sections
    )


def under(arrays: Tree, prefix: str) -> Tree:
    """Return the arrays whose names start with a prefix, without it."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix) and isinstance(array, np.ndarray)
    }


def with_short_bridging(options: Tree) -> Tree:
    """Turn a training input's sum with the ZBL potential into the option `bridging_method`."""
    if "models" not in options:
        return options
    parts = sorted(options["models"], key=lambda part: part.get("type") == ZBL_TYPE)
    if len(parts) != 2 or parts[1].get("type") != ZBL_TYPE or options.get("weights") != "sum":
        raise CannotLiftError("it is a combination of DPA-4 with another model than ZBL")
    learned, potential = parts
    bridging = {
        "type": "dpa4",
        "bridging_method": potential.get("mode", "zbl"),
        "bridging_r_inner": potential.get("r_inner", 0.5),
        "bridging_r_outer": potential.get("r_outer", 0.8),
    }
    outer = {name: value for name, value in options.items() if name not in ("models", "weights")}
    joined: Tree = learned | outer | bridging
    return joined


def descriptor_config(options: Tree) -> Tree:
    """Return the descriptor's options, with those that it gets from the model's."""
    config: Tree = dict(options["descriptor"])
    if str(options.get("bridging_method", "none")).lower() not in ("none", ""):
        config["inner_clamp_r_inner"] = options.get("bridging_r_inner", 0.5)
        config["inner_clamp_r_outer"] = options.get("bridging_r_outer", 0.8)
    if spin := options.get("spin"):
        if (scheme := str(spin.get("scheme", "deepspin")).lower()) != "native":
            raise CannotLiftError(f"it is a DPA-4 model whose spin has scheme = {scheme!r}")
        config["use_spin"] = types_with_spin(spin["use_spin"], options["type_map"]).tolist()
    return config


def dpa4_tree(options: Tree, arrays: Tree, backend: str) -> Tree:
    """Return a model in the serialised form of its backend.

    Args:
        options: The `model` section of its training input.
        arrays: The arrays of its `atomic_model`, by the names that the PyTorch backend has.
    """
    options = with_short_bridging(options)
    if backend == "pt" and not is_dpa4(options.get("type")):
        raise CannotLiftError("it has a DPA-4 descriptor in a model of another type than dpa4")
    fields = Fields(options, "model")
    fields.ignore(f"{TRAINING_OPTIONS} type descriptor use_compile enable_tf32 lora spin")
    method = fields.take("bridging_method", "none")

    learned = under(arrays, "models.0.") or arrays  # pt-expt makes a sum of a bridged model.
    variables = under(learned, "descriptor.")
    model = {
        "descriptor": {
            "type": "dpa4",
            "@version": float(variables.get("version_tensor", 1.0)),
            "config": descriptor_config(options),
            "@variables": variables,
        },
        "fitting": _fitting_tree(fields.take("fitting_net", {}), learned),
        "out_bias": arrays["out_bias"],
        "out_std": arrays["out_std"],
        "has_spins": bool(options.get("spin")),
    } | fields.rest()
    has_direct_forces = any(name.startswith("dens_fitting_net.") for name in arrays)
    if backend == "pt" or has_direct_forces:
        model["active_mode"] = "dens" if has_direct_forces else "ener"
        return {"type": "SeZM", "atomic_model": model, "bridging_method": method}
    is_bridged = "inner_clamp_r_inner" in descriptor_config(options | {"descriptor": {}})
    return model | {"type": "standard", "zbl": [] if is_bridged else None}


def _fitting_tree(options: Tree, arrays: Tree) -> Tree:
    if options.get("type", FITTING_TYPES[0]) not in FITTING_TYPES:
        plain = fitting_tree(options, nest_arrays(arrays, "fitting_net."))
        return plain | {"mixed_types": True}
    fields = Fields(options, "fitting net")
    fields.ignore("seed bias_out")
    network = {
        "activation_function": fields.take("activation_function", "silu"),
        "@variables": {
            _SHORT_LAYER.sub(r"\1.linear.\2", name): array
            for name, array in under(arrays, _NETWORK).items()
        },
    }
    own_arrays = {
        name: array
        for name, array in under(arrays, "fitting_net.").items()
        if "." not in name and array.size and name != "default_fparam_tensor"
    }
    defaults = {"type": FITTING_TYPES[0], "numb_fparam": 0, "numb_aparam": 0}
    return (defaults | fields.rest()) | {
        "mixed_types": True,
        "nets": {"network_type": NETWORK_TYPE, "networks": [network]},
        "@variables": own_arrays,
    }
