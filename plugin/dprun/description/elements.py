"""Makes a model of another one's types: fewer of them, or the same in another order."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from .._base.errors import InputError
from .descriptors import Environment, Gate, GateOrigin, PairDescriptor
from .dpa2 import Dpa2Descriptor, TypedTriplets
from .dpa3 import Dpa3Descriptor
from .dpa4.descriptor import Dpa4Descriptor, Seed
from .dpa4.spins import SpinInputs
from .info import Spins
from .model import Description, PairTable, Term
from .readout import Readout
from .zbl import Zbl

# For each field that goes by type, how many of its first axes do.
_TYPE_AXES: dict[type, dict[str, int]] = {
    Description: {"type_map": 1},
    Term: {"fittings": 1, "type_features": 1},
    Readout: {"scales": 1, "offsets": 1},
    PairTable: {"cubics": 2, "offsets": 1},
    Zbl: {"atomic_numbers": 1, "hidden": 2},
    Environment: {"mean": 1, "std": 1, "muted": 2, "hidden": 2},
    Gate: {"values": 2},
    GateOrigin: {"embedding": 1},
    PairDescriptor: {"which": 2, "type_inputs": 2},
    TypedTriplets: {"type_inputs": 2},
    Dpa2Descriptor: {"type_offsets": 1},
    Dpa3Descriptor: {"embedding": 1},
    Dpa4Descriptor: {"embedding": 1, "hidden": 2},
    Seed: {"embedding": 1},
    SpinInputs: {"has_spin": 1, "own": 1, "of_senders": 1},
}


def types_of(model: Description, elements: Sequence[str] | None) -> list[int]:
    """Return the types that some elements need, those of their spins included; or all types."""
    if elements is None:
        return list(range(model.info.n_types))
    if isinstance(elements, str) or not len(elements):
        raise InputError(f"elements must be a list of at least one name, got {elements!r}")
    names = model.type_map[: len(model.spins.scales)] if model.spins else model.type_map
    for element in elements:
        if element not in names:
            known = f"it has {' '.join(names)}" if names else "it names none"
            raise InputError(f"the model has no element {element}; {known}")
        if list(elements).count(element) > 1:
            raise InputError(f"the element {element} is listed twice")
    types = [names.index(element) for element in elements]
    if model.spins is not None:
        virtual_types = [model.spins.virtual_types[kind] for kind in types]
        types += [kind for kind in virtual_types if kind >= 0]
    return types


def with_only(model: Description, types: list[int]) -> Description:
    """Return a model that has only these types, in this order."""
    n_types = model.info.n_types
    if types == list(range(n_types)):
        return model
    if any(selection.by_type for selection in model.selections):
        raise InputError(
            "the model's descriptor has slots for each element, and even the empty ones count, so "
            f"it must keep all its elements in their order: {' '.join(model.type_map)}"
        )

    def pick(values: Any, n_axes: int) -> Any:
        if isinstance(values, tuple):
            return tuple(values[kind] for kind in types)
        for axis in range(n_axes):
            for_empty_slots = range(n_types, values.shape[axis])
            values = np.take(values, [*types, *for_empty_slots], axis)
        return values

    def cut(part: Any) -> Any:
        if isinstance(part, Spins):
            return Spins.of_doubled_types(
                [part.scales[kind] for kind in types if kind < len(part.scales)]
            )
        if isinstance(part, tuple):
            return tuple(map(cut, part))
        if not is_dataclass(part) or isinstance(part, type):
            return part
        axes = _TYPE_AXES.get(type(part), {})
        values = {}
        for field in fields(part):
            value = getattr(part, field.name)
            goes_by_type = field.name in axes and value is not None
            values[field.name] = pick(value, axes[field.name]) if goes_by_type else cut(value)
        return replace(part, **values)

    smaller: Description = cut(model)
    return smaller
