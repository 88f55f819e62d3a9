"""Takes the weights of a torch module back into a description."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._base.arrays import Array
from ..description.model import Description
from ..description.parts import with_arrays
from ..modules.energies import AtomEnergies


def with_weights_of(module: AtomEnergies, model: Description) -> Description:
    """Return the description that a module was made from, with the module's present weights.

    To learn which array became which parameter, a second module is made from arrays that are
    filled with their own numbers.
    """
    arrays: list[Array] = []

    def numbered(array: Array) -> Array:
        arrays.append(array)
        return np.full(array.shape, float(len(arrays))) if array.dtype.kind == "f" else array

    weights = {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}
    twin = AtomEnergies(with_arrays(model, numbered), torch.float64)
    for name, numbers in twin.named_parameters():
        if numbers.numel() and not name.endswith("fittings.offsets"):  # Those are no array.
            arrays[int(numbers.flatten()[0].item()) - 1] = weights[name]

    in_order = iter(arrays)
    trained = with_arrays(model, lambda _: next(in_order))
    terms = []
    for index, term in enumerate(trained.terms):
        offsets: Any = weights[f"terms.{index}.fittings.offsets"].tolist()
        by_type = zip(term.fittings, offsets, strict=True)
        fittings = tuple(replace(fitting, offset=offset) for fitting, offset in by_type)
        terms.append(replace(term, fittings=fittings))
    return replace(trained, terms=tuple(terms))
