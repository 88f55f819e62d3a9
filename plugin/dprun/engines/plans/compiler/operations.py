"""The operations of a plan that have no operator.

A formula that takes the library of its arrays as `xp` may be given this module.
"""

from collections.abc import Sequence

from ....description.networks import LINEAR, Activation
from .graph import Matrix, Value, as_value, constant, fixed, new_value
from .instructions import ONE, Function, Length

Piece = tuple[int, int, Value]
"""A value, after the row and the column at which it begins in a larger one."""


def _apply(function: Function, x: Value) -> Value:
    x = x.packed()
    return new_value("function", (x,), x.rows, x.columns, function)


def activate(activation: Activation, x: Value) -> Value:
    if activation == LINEAR:
        return x
    return _apply(Function(activation.name, activation.parameter), x)


def exp(x: Value) -> Value:
    return _apply(Function("exp"), x)


def log(x: Value) -> Value:
    return _apply(Function("log"), x)


def sin(x: Value) -> Value:
    return _apply(Function("sin"), x)


def sigmoid(x: Value) -> Value:
    return _apply(Function("sigmoid"), x)


def reciprocal(x: Value) -> Value:
    return _apply(Function("reciprocal"), x)


def rsqrt(x: Value) -> Value:
    return _apply(Function("rsqrt"), x)


def clip(x: Value, lowest: float, highest: float) -> Value:
    return _apply(Function("clip", lowest, highest), x)


def softmax(logits: Value, null: Matrix | None = None) -> Value:
    """Return the softmax of each column. `null` is a further row of logits, which must not vary."""
    inputs = [logits.packed()] if null is None else [logits.packed(), as_value(null).packed()]
    return new_value("softmax", inputs, *inputs[0].shape)


def reshape(x: Value, rows: Length, columns: Length) -> Value:
    x = x.packed()
    return x if x.shape == (rows, columns) else new_value("copy", (x,), rows, columns)


def flatten(x: Value) -> Value:
    """Return a matrix of a fixed shape as one row."""
    return reshape(x, ONE, fixed(x.rows.factor * x.columns.factor))


def assemble(pieces: Sequence[Piece], rows: Length, columns: Length) -> Value:
    """Return the sum of some pieces, which is zero where there is none."""
    inputs = [value.packed() for _, _, value in pieces]
    if len(inputs) == 1 and inputs[0].shape == (rows, columns):
        return inputs[0]
    corners = tuple((row, column) for row, column, _ in pieces)
    return new_value("assembly", inputs, rows, columns, corners)


def stack(values: Sequence[Value]) -> Value:
    """Put values one below the other."""
    pieces = []
    height = 0
    for value in values:
        pieces.append((height, 0, value))
        height += value.here().rows.factor
    return assemble(pieces, fixed(height), values[0].columns)


def side_by_side(values: Sequence[Value]) -> Value:
    pieces = []
    width = 0
    for value in values:
        pieces.append((0, width, value))
        width += value.columns.factor
    return assemble(pieces, values[0].here().rows, fixed(width))


def split(x: Value, count: int) -> list[Value]:
    """Cut the rows into equal parts."""
    height = x.here().rows.factor // count
    return [x[index * height : (index + 1) * height] for index in range(count)]


def gather(table: Matrix, indices: Value) -> Value:
    """Return the rows of a constant that a column of indices names.

    The table may instead be a value with a row for each atom, of an earlier stage. It is then a
    message, and the indices are the senders.
    """
    indices = indices.here()
    assert indices.stage is not None
    if isinstance(table, Value):
        assert table.stage is not None
        source = indices.stage.read(table.stage.write(table, is_message=True), "whole_array")
    else:
        source = constant(table)
    return new_value("gather", (source, indices), indices.rows, source.columns)


def look_up(tables: object, channels: int, x: Value, which: Value) -> Value:
    """Return the embedding of each value in a column, from the table that `which` names for it."""
    x = x.here()
    return new_value("look_up", (x, which.here()), x.rows, fixed(channels), tables)
