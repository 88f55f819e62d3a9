"""Turns the training input of a spin model into that of the energy model inside it.

That model has a second type for each element, for the virtual atoms. An element with no spin has
them too, but they are excluded.
"""

from itertools import product
from typing import Any

import numpy as np

from ..._base.arrays import Array
from ..serialised.fields import Fields
from ..trees import Tree

_PROTECTION = 0.01
"""The `env_protection` of a spin model that sets none, since a spin may be zero."""


def spin_tree(options: Tree) -> Tree:
    """Return the section `spin` with an entry for each element, as the serialised form has it."""
    type_map = options["type_map"]
    with Fields(options["spin"], "spin") as fields:
        fields.expect("allow_missing_label", False)
        fields.expect("scheme", "deepspin")
        fields.ignore("spin_norm virtual_len")  # Only TensorFlow reads these.
        chosen = fields.take("use_spin")
        given_scales = np.ravel(fields.take("virtual_scale"))

    has_spin = types_with_spin(chosen, type_map)
    scales = np.zeros(len(type_map))
    is_for_all = len(given_scales) == len(type_map)
    scales[slice(None) if is_for_all else has_spin] = given_scales
    return {"use_spin": has_spin, "virtual_scale": scales}


def types_with_spin(use_spin: list[Any], type_map: list[str]) -> Array:
    """Return a mask from the option `use_spin`, which is one, or lists elements or their types."""
    if use_spin and isinstance(use_spin[0], bool):
        return np.array(use_spin)
    return np.array([name in use_spin or kind in use_spin for kind, name in enumerate(type_map)])


def backbone_options(options: Tree, spin: Tree) -> Tree:
    """Return the training input of the energy model over real and virtual atoms."""
    n_types = len(options["type_map"])
    idle_types = (n_types + np.flatnonzero(~spin["use_spin"])).tolist()
    excluded_pairs = [list(pair) for pair in product(idle_types, range(2 * n_types))]
    excluded_pairs += options.get("pair_exclude_types") or []

    descriptor = options["descriptor"] | {"exclude_types": excluded_pairs}
    descriptor["env_protection"] = descriptor.get("env_protection") or _PROTECTION
    if descriptor["type"] == "se_e2_a":
        descriptor["sel"] = 2 * descriptor["sel"]
    virtual_types = range(n_types, 2 * n_types)
    return {name: value for name, value in options.items() if name != "spin"} | {
        "type_map": [*options["type_map"], *(f"{name}_spin" for name in options["type_map"])],
        "descriptor": descriptor,
        "pair_exclude_types": excluded_pairs,
        "atom_exclude_types": [*virtual_types, *(options.get("atom_exclude_types") or [])],
    }
