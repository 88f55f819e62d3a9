"""What the C++ library gets of a plan. native/python/bind_plans.cpp reads these fields by name."""

from typing import Literal, NamedTuple


class Length(NamedTuple):
    """A number of rows or columns: a factor times the value that a symbol has for an atom."""

    symbol: int
    factor: int = 1


ONE = Length(0)
ATOMS = Length(1)
"""The number of atoms in a block. Each further symbol counts the edges of one neighbourhood."""
N_FIXED_SYMBOLS = 2

PlaceKind = Literal["scratch", "constant", "whole_array", "of_atom", "of_edge"]
Reduction = Literal["none", "over_rows", "over_columns"]


class Place(NamedTuple):
    """The memory of a matrix.

    An array holds a matrix for each atom. A place may be that of the present atom, its part for the
    present edge, or the whole array with a row for each atom.
    """

    kind: PlaceKind
    number: int
    """Which slot of the scratch it is, or which of the stage's constants or arrays."""
    rows: Length
    columns: Length


class Operand(NamedTuple):
    """A rectangle in a place. If it is flipped, its rows are the place's columns."""

    place: Place
    rows: Length
    columns: Length
    first_row: int = 0
    first_column: int = 0
    is_flipped: bool = False


class SumDetails(NamedTuple):
    """A sum of terms of one shape. An input with a single row or column is repeated to fill it."""

    rows: Length
    columns: Length
    reduction: Reduction
    terms: tuple[tuple[float, int], ...]
    """The coefficient of each term, and how many of the inputs are its factors."""


class Function(NamedTuple):
    """An activation with its parameter, or exp, log, sin, reciprocal, rsqrt, or `clip`."""

    name: str
    first: float = 0.0
    second: float = 0.0


class Instruction(NamedTuple):
    """One call of a kernel.

    | operation | inputs | results |
    | --- | --- | --- |
    | sum | the factors | the sum, perhaps its total, and then perhaps a tally: see tallies.py |
    | product | a, b, and any addends | a @ b plus the addends |
    | function | x | its values, and perhaps their slopes |
    | softmax | logits, and perhaps a further row of them | the softmax of each column |
    | transpose | x | its transpose |
    | copy | x | the same values in row-major order, in any shape |
    | gather | a table, and a column of indices | those rows |
    | scatter | rows, and a column of indices | the table that they are added to |
    | look_up | a column of inputs, and one of tables | their values and slopes |
    """

    operation: str
    results: tuple[Operand, ...]
    inputs: tuple[Operand, ...]
    details: object = None
    """The `SumDetails`, the `Function`, or the embedding tables."""
    adds: bool = False
    """Whether a sum, a product or a copy adds to what its result holds."""
