"""Lifts a serialised DPA-4 descriptor."""

import re

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotLiftError
from ....description.checks import require, require_array
from ....description.dpa4.descriptor import Dpa4Descriptor
from ...common import weights
from ...trees import Tree
from ..fields import Fields
from .arrays import build_descriptor
from .options import Options

VERSIONS = (1.2, 1.1)
"""The versions of the descriptor that are lifted. They differ only for spins."""

_SPIN_FACTOR = "env_seed_embedding.spin_scale"

# The names of a low-rank adapter's first factors, and of the matrices that they are added to.
_ADAPTER = re.compile(r"(.*\.)A(_by_l|_m0|_m\.\d+)")


def lift_dpa4(tree: Tree, hidden: Array) -> Dpa4Descriptor:
    """Lift DPA-4. `hidden` is the mask [types, types] of the pairs that have no edge."""
    arrays = _with_adapters_added(tree["@variables"])
    if tree.get("@version") == VERSIONS[1] and _SPIN_FACTOR in arrays:  # There it is a root.
        arrays[_SPIN_FACTOR] = arrays[_SPIN_FACTOR] ** 2
    with Fields(tree | {"@variables": None}, "DPA-4 descriptor") as fields:
        fields.expect("@version", *VERSIONS)
        fields.ignore("@class type env_mat")
        options = Options.of(fields.take("config"), n_types=len(hidden))
        is_of_pytorch = fields.take("is_of_pytorch", False)

    # The options tell which arrays count. The others hold only indices and constants.
    def take(name: str, shape: tuple[int, ...]) -> Array:
        require(name in arrays, f"the descriptor lacks the array {name}")
        require_array(arrays[name], shape, name)
        return weights(arrays[name])

    return build_descriptor(options, take, hidden=hidden, is_of_pytorch=is_of_pytorch)


def _with_adapters_added(arrays: Tree) -> Tree:
    """Add to each matrix the low-rank product that fine-tuning with LoRA has trained for it."""
    merged = dict(arrays)
    for name in arrays:
        if match := _ADAPTER.fullmatch(name):
            module, which = match.groups()
            target = f"{module}weight{which.removeprefix('_by_l')}"
            change = np.swapaxes(arrays[f"{module}B{which}"] @ arrays[name], -1, -2)
            if change.shape != arrays[target].shape:
                raise CannotLiftError(f"its LoRA adapter {name} does not fit its matrix")
            merged[target] = arrays[target] + change * float(arrays.get(f"{module}lora_scaling", 1))
    return merged
