"""Finds the two weights of DPA-4 that the compiler has written into a `.pt2`'s source as numbers.

They are a and b in `embedding * (1 + a * tanh(scales)) + b * tanh(shifts)`. The source gives each
step of a formula a variable of its own, so this notes which step of that one each variable holds.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

_ASSIGNMENT = re.compile(r"auto (tmp\d+) = (.*);")
_NUMBER = re.compile(r"static_cast<(?:float|double)>\(([-+]?[.\d]+(?:e[-+]?\d+)?)\)")
_SPREAD = re.compile(r"at::vec::Vectorized\w*<[\w, ]+>\((tmp\d+)\)")
_TANH = re.compile(r"tmp\d+\.tanh\(\)|std::tanh\(tmp\d+\)")
_OPERATION = re.compile(r"(?:\w+\()?(tmp\d+) ([*+]) (tmp\d+)\)?")


class _Step(Enum):
    OTHER = auto()
    NUMBER = auto()
    TANH = auto()
    WEIGHTED_TANH = auto()
    FACTOR = auto()
    SCALED_EMBEDDING = auto()
    RESULT = auto()


class _Variable(NamedTuple):
    step: _Step = _Step.OTHER
    numbers: tuple[float, ...] = ()
    """The weights that have gone into it."""


def modulations_in(source: str) -> set[tuple[float, ...]]:
    """Return a and b for each place where the source computes the formula."""
    variables: dict[str, _Variable] = {}
    found = set()
    for name, expression in _ASSIGNMENT.findall(source):
        variables[name] = _meaning(expression, variables)
        if variables[name].step is _Step.RESULT:
            found.add(variables[name].numbers)
    return found


def _meaning(expression: str, variables: dict[str, _Variable]) -> _Variable:
    if match := _NUMBER.fullmatch(expression):
        return _Variable(_Step.NUMBER, (float(match[1]),))
    if match := _SPREAD.fullmatch(expression):
        return variables.get(match[1], _Variable())
    if _TANH.fullmatch(expression):
        return _Variable(_Step.TANH)
    if match := _OPERATION.fullmatch(expression):
        left = variables.get(match[1], _Variable())
        right = variables.get(match[3], _Variable())
        return _combined(left, match[2], right) or _combined(right, match[2], left) or _Variable()
    return _Variable()


def _combined(left: _Variable, operator: str, right: _Variable) -> _Variable | None:
    match left.step, operator, right.step:
        case _Step.NUMBER, "*", _Step.TANH:
            return _Variable(_Step.WEIGHTED_TANH, left.numbers)
        case _Step.WEIGHTED_TANH, "+", _Step.NUMBER if right.numbers == (1.0,):
            return _Variable(_Step.FACTOR, left.numbers)
        case _Step.FACTOR, "*", _Step.OTHER:
            return _Variable(_Step.SCALED_EMBEDDING, left.numbers)
        case _Step.SCALED_EMBEDDING, "+", _Step.WEIGHTED_TANH:
            return _Variable(_Step.RESULT, left.numbers + right.numbers)
    return None
