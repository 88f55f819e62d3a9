"""Walks through all the parts of a description, however deep they lie."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._base.arrays import Array

_Part = TypeVar("_Part")


def parts_in(whole: object, kind: type[_Part]) -> Iterator[_Part]:
    """Yield the parts of one class, in the order of the fields.

    A field named `origin` is left out. It tells what a part was made from, and is not run.
    """
    if isinstance(whole, kind):
        yield whole
    elif isinstance(whole, tuple):
        for item in whole:
            yield from parts_in(item, kind)
    elif is_dataclass(whole):
        for field in fields(whole):
            if field.name != "origin":
                yield from parts_in(getattr(whole, field.name), kind)


def with_arrays(whole: _Part, change: Callable[[Array], Array]) -> _Part:
    """Return a copy in which every array has been changed. A part that was shared stays so."""
    copies: dict[int, Any] = {}

    def copy(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            return change(part)
        if isinstance(part, tuple):
            return tuple(map(copy, part))
        if not is_dataclass(part) or isinstance(part, type):
            return part
        if id(part) not in copies:
            values = {field.name: copy(getattr(part, field.name)) for field in fields(part)}
            copies[id(part)] = replace(part, **values)
        return copies[id(part)]

    copied: _Part = copy(whole)
    return copied
