"""The values of a plan, with the operators that make new ones.

A value is a matrix that is computed in one *stage*. A stage takes one atom at a time, or one of its
edges, or a block of atoms with a row for each. It goes through all of them before the next stage
begins. A value that a later stage uses is stored for it in an `Array`.

A numpy array may stand wherever a value may. A vector then counts as a row.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Optional, Union

import numpy as np

from ...._base import arrays
from .instructions import ATOMS, N_FIXED_SYMBOLS, ONE, Length, PlaceKind, Reduction, SumDetails

Matrix = Union["Value", arrays.Array]
Term = tuple[float, tuple["Value", ...]]
"""A coefficient, and the factors that it is multiplied by."""

VIEWS = ("part", "flip")
"""The kinds of value that only point into their input."""
SINKS = ("write", "scatter")
"""The kinds of value that put their input into an array, and that nothing uses."""


def fixed(count: int) -> Length:
    return Length(ONE.symbol, count)


@dataclass(eq=False)
class Array:
    """Memory for a matrix of each atom, or of each of its edges."""

    rows: Length
    columns: Length
    repeats: Length = ONE
    """How many such matrices an atom has."""
    varies: bool = False
    """Whether its values depend on the atoms' positions."""
    is_message: bool = False
    """Whether it has a row for each sender, ghosts included, that any atom may read."""
    gradient: Optional["Array"] = None
    starts_at_zero: bool = False
    """Whether all that write to it add to it."""


@dataclass(eq=False)
class Stage:
    """Values that are computed together for each unit."""

    plan: "Plan"
    unit: Length
    """`ONE` for an atom, `ATOMS` for a block, or the number of the edges that it takes in turn."""
    keeps: bool = False
    """Whether its costly values are stored for the way back, and not computed again."""
    values: list["Value"] = field(default_factory=list)
    """Each comes after its inputs."""
    reads: dict[tuple[Array, PlaceKind], "Value"] = field(default_factory=dict)

    @property
    def takes_edges(self) -> bool:
        return self.unit.symbol >= N_FIXED_SYMBOLS

    def live_values(self) -> list["Value"]:
        """Return the values that reach an array."""
        needed = set()
        for value in reversed(self.values):
            if value.kind in SINKS or value in needed:
                needed.update([value, *value.inputs])
        return [value for value in self.values if value in needed]

    def read(self, array: Array, kind: PlaceKind = "of_atom") -> "Value":
        """Return the unit's matrix in an array."""
        if (array, kind) not in self.reads:
            if kind == "of_edge":
                rows = ONE if array.repeats == ONE else array.rows
            elif self.unit == ATOMS and kind == "of_atom":
                rows = ATOMS
            else:
                rows = array.rows if array.repeats == ONE else array.repeats
            value = Value(self, "read", (), rows, array.columns, (array, kind))
            value.varies = array.varies
            self.reads[array, kind] = value
        return self.reads[array, kind]

    def write(self, value: "Value", *, is_message: bool = False) -> Array:
        """Return a new array that holds one of its values."""
        rows = ONE if value.rows == ATOMS else value.rows
        repeats = self.unit if self.takes_edges else ONE
        array = Array(rows, value.columns, repeats, value.varies, is_message)
        kind = "of_edge" if self.takes_edges else "of_atom"
        with self.plan.within(self):
            Value(self, "write", (value.packed(),), value.rows, value.columns, (array, kind))
        return array


class Plan:
    """Stages in order. New values go into the one that was begun last."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.outside = Stage(self, ONE)
        """The stage of the inputs, which is never run."""
        self.present = self.outside

    def begin(self, unit: Length, *, keeps: bool = False) -> None:
        self.present = Stage(self, unit, keeps)
        self.stages.append(self.present)

    @contextmanager
    def within(self, stage: Stage) -> Iterator[None]:
        """Put new values into an earlier stage for a while."""
        before = self.present
        self.present = stage
        yield
        self.present = before

    def input(self, rows: Length, columns: Length, *, varies: bool = False) -> "Value":
        """Return a matrix that the caller gives for each atom, in the value's `stored` array."""
        value = Value(self.outside, "input", (), rows, columns)
        value.array = Array(rows, columns, varies=varies)
        return value


class Value:
    """A matrix in a plan. Its kind is an operation of `Instruction`, or one of these:

    - "constant", "input", and "read" from an array;
    - "write" to an array;
    - "part" and "flip", which are a rectangle in another value and its transpose;
    - "assembly", in which its inputs are added up as rectangles;
    - "slopes" of a function or of a look-up.
    """

    __array_ufunc__ = None  # This lets numpy's operators give way to those here.

    def __init__(
        self,
        stage: Stage | None,
        kind: str,
        inputs: Sequence["Value"],
        rows: Length,
        columns: Length,
        details: Any = None,
    ) -> None:
        self.stage = stage
        self.kind = kind
        self.inputs = tuple(inputs)
        self.rows = rows
        self.columns = columns
        self.details = details
        self.varies: bool = any(value.varies for value in inputs)
        self.array: Array | None = None
        self._transposed: Value | None = None
        self._packed: Value | None = None
        if stage is not None:
            stage.values.append(self)

    @property
    def shape(self) -> tuple[Length, Length]:
        return self.rows, self.columns

    @property
    def terms(self) -> list[Term]:
        """The terms of a sum."""
        factors = iter(self.inputs)
        return [
            (coefficient, tuple(next(factors) for _ in range(count)))
            for coefficient, count in self.details.terms
        ]

    def stored(self) -> Array:
        """Return the array in which later stages find it."""
        assert self.stage is not None
        if self.array is None:
            self.array = self.stage.write(self)
        return self.array

    def here(self) -> "Value":
        """Return it as the present stage sees it. A stage of atoms sees a row for each edge."""
        if self.stage is None or self.stage is self.stage.plan.present:
            return self
        present = self.stage.plan.present
        is_own = present.takes_edges and self.stage.takes_edges
        return present.read(self.stored(), "of_edge" if is_own else "of_atom")

    def own_row(self) -> "Value":
        """Return the row of the present edge, in a value that has a row for each."""
        assert self.stage is not None
        return self.stage.plan.present.read(self.stored(), "of_edge")

    def packed(self) -> "Value":
        """Return it with the values of each row side by side, as most kernels need them."""
        value = self.here()
        if value.kind != "flip" or value.columns == ONE:
            return value
        if value._packed is None:
            value._packed = Value(value.stage, "transpose", value.inputs, *value.shape)
        return value._packed

    @property
    def T(self) -> "Value":
        value = self.here()
        if value.kind in ("flip", "transpose"):
            return value.inputs[0]
        if value._transposed is None and value.kind == "constant":
            value._transposed = constant(value.details.T)
        elif value._transposed is None:
            value._transposed = Value(value.stage, "flip", (value,), value.columns, value.rows)
        return value._transposed

    def part(self, first_row: int, first_column: int, rows: Length, columns: Length) -> "Value":
        """Return a rectangle in it."""
        value = self.here()
        if (rows, columns) == value.shape:
            return value
        if value.kind == "flip":
            return value.T.part(first_column, first_row, columns, rows).T
        if value.kind == "part":
            outer_row, outer_column = value.details
            corner = (outer_row + first_row, outer_column + first_column)
            return value.inputs[0].part(*corner, rows, columns)
        return Value(value.stage, "part", (value,), rows, columns, (first_row, first_column))

    def __getitem__(self, key: int | slice | tuple[slice, slice]) -> "Value":
        """Take rows, or rows and columns. One row stays a matrix. A slice may end at a `Length`."""
        if isinstance(key, int):
            key = slice(key, key + 1)
        row_key, column_key = key if isinstance(key, tuple) else (key, slice(None))
        value = self.here()
        first_row, rows = _range_of(row_key, value.rows)
        first_column, columns = _range_of(column_key, value.columns)
        return value.part(first_row, first_column, rows, columns)

    def sum(self, axis: int) -> "Value":
        """Sum over the rows (0) or the columns (1), of which one then remains."""
        reduction: Reduction = "over_columns" if axis else "over_rows"
        return sum_of([(1.0, (self,))], reduction=reduction)

    def __add__(self, other: Matrix | float) -> "Value":
        if isinstance(other, int | float) and other == 0:
            return self
        return sum_of([_term(self), _term(other)])

    def __sub__(self, other: Matrix | float) -> "Value":
        return sum_of([_term(self), _term(other, -1.0)])

    def __rsub__(self, other: arrays.Array | float) -> "Value":
        return sum_of([_term(other), _term(self, -1.0)])

    def __neg__(self) -> "Value":
        return self * -1.0

    def __mul__(self, other: Matrix | float) -> "Value":
        coefficient, factors = _term(other)
        return sum_of([(coefficient, (self, *factors))])

    def __matmul__(self, other: Matrix) -> "Value":
        return _product(self, as_value(other))

    def __rmatmul__(self, other: arrays.Array) -> "Value":
        return _product(constant(other), self)

    __radd__ = __add__
    __rmul__ = __mul__


def constant(array: arrays.Array) -> Value:
    matrix = np.atleast_2d(array)
    rows, columns = map(fixed, matrix.shape)
    return Value(None, "constant", (), rows, columns, matrix)


def as_value(matrix: Matrix) -> Value:
    return matrix if isinstance(matrix, Value) else constant(matrix)


def new_value(
    kind: str, inputs: Sequence[Value], rows: Length, columns: Length, details: Any = None
) -> Value:
    """Return a value of the present stage. Some input must tell the plan, and so be no constant."""
    stage = next(value.stage for value in inputs if value.stage is not None)
    return Value(stage.plan.present, kind, inputs, rows, columns, details)


def sum_of(
    terms: Sequence[Term],
    shape: tuple[Length, Length] | None = None,
    reduction: Reduction = "none",
) -> Value:
    """Return a sum of terms. `shape` is theirs, and is by default that of their largest factors."""
    factors = [factor.packed() for _, of_term in terms for factor in of_term]
    shapes = [factor.shape for factor in factors] + ([shape] if shape else [])
    rows, columns = map(_common_length, zip(*shapes, strict=True))
    details = SumDetails(rows, columns, reduction, tuple((c, len(of_term)) for c, of_term in terms))
    shape = (
        ONE if reduction == "over_rows" else rows,
        ONE if reduction == "over_columns" else columns,
    )
    if details.terms == ((1.0, 1),) and factors[0].shape == shape == (rows, columns):
        return factors[0]
    return new_value("sum", factors, *shape, details)


def _term(matrix: Matrix | float, coefficient: float = 1.0) -> Term:
    if isinstance(matrix, int | float):
        return coefficient * matrix, ()
    return coefficient, (as_value(matrix),)


def _common_length(lengths: Sequence[Length]) -> Length:
    (length,) = set(lengths) - {ONE} or {ONE}
    return length


def _product(a: Value, b: Value) -> Value:
    a = a.here()
    b = b.packed()
    assert a.columns == b.rows
    return new_value("product", (a, b), a.rows, b.columns)


def _range_of(key: slice, whole: Length) -> tuple[int, Length]:
    if key == slice(None):
        return 0, whole
    if isinstance(key.stop, Length):
        return 0, key.stop
    assert whole.symbol == ONE.symbol
    first, end, _step = key.indices(whole.factor)
    return first, fixed(end - first)
