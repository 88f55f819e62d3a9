"""Adds the way back to a plan: for each stage, one that gives the gradients by what it reads."""

from collections import Counter, defaultdict

from .graph import VIEWS, Array, Plan, Stage, Value, sum_of
from .instructions import ONE, Length, PlaceKind, Reduction
from .operations import Piece, assemble, reshape

# A product with fewer terms in each of its sums is computed again faster than it is stored.
_COSTLY_DEPTH = 48


def gradient_of(array: Array) -> Array:
    """Return the array for the gradient by an array. It exists once something gives it values."""
    if array.gradient is None:
        array.gradient = Array(
            array.rows, array.columns, array.repeats, is_message=array.is_message
        )
    return array.gradient


def add_way_back(plan: Plan) -> None:
    """Append the stages of the way back. It starts from the arrays that have a gradient so far."""
    for stage in plan.stages[::-1]:
        plan.begin(stage.unit)
        _WayBack(stage, plan.present).build()


class _WayBack:
    """Fills the stage that undoes another."""

    def __init__(self, forward: Stage, back: Stage) -> None:
        self._forward = forward
        self._back = back
        self._copies: dict[Value, Value] = {}
        self._pieces: dict[Value, list[Piece]] = defaultdict(list)

    def build(self) -> None:
        live = self._forward.live_values()
        n_reads = Counter(value.details[0] for value in live if value.kind == "read")
        for value in reversed(live):
            if value.kind == "write":
                array, kind = value.details
                if array.gradient is not None:
                    self._add(value.inputs[0], self._back.read(array.gradient, kind))
            elif value in self._pieces and value.kind == "read":
                array, kind = value.details
                self._write_gradient(array, kind, self._total(value), is_sole=n_reads[array] == 1)
            elif value in self._pieces:
                self._pass_back(value, self._total(value))

    def _add(self, value: Value, gradient: Value, corner: tuple[int, int] = (0, 0)) -> None:
        if value.varies:
            self._pieces[value].append((*corner, gradient))

    def _total(self, value: Value) -> Value:
        """Return the gradient by a value, once all its users have added theirs."""
        by_rectangle = defaultdict(list)
        for row, column, gradient in self._pieces.pop(value):
            by_rectangle[row, column, gradient.shape].append(gradient)
        pieces = [
            (row, column, sum(others, start=first))
            for (row, column, _shape), (first, *others) in by_rectangle.items()
        ]
        if len(pieces) == 1 and pieces[0][2].shape == value.shape:
            return pieces[0][2]
        return assemble(pieces, *value.shape)

    def _write_gradient(
        self, array: Array, kind: PlaceKind, gradient: Value, *, is_sole: bool
    ) -> None:
        """Store a gradient if nothing else has written any part of it, and otherwise add it."""
        is_first = array.gradient is None
        is_shared = self._back.takes_edges and kind == "of_atom"
        target = gradient_of(array)
        stores = is_first and is_sole and not is_shared
        if is_first:
            target.starts_at_zero = not stores
        details = (target, kind) if stores else (target, kind, "adds")
        Value(self._back, "write", (gradient.packed(),), *gradient.shape, details)

    def _pass_back(self, value: Value, gradient: Value) -> None:
        """Give the inputs of a value their share of its gradient."""
        first = value.inputs[0]
        match value.kind:
            case "sum":
                self._through_sum(value, gradient)
            case "product":
                self._through_product(value, gradient)
            case "function":
                self._add(first, gradient * self._slopes(value))
            case "look_up":
                self._add(first, (gradient * self._slopes(value)).sum(1))
            case "softmax":
                shares = self._recalled(value)
                weighted = gradient * shares
                self._add(first, weighted - shares * weighted.sum(0))
            case "flip" | "transpose":
                self._add(first, gradient.T)
            case "copy":
                self._add(first, reshape(gradient, *first.shape))
            case "part":
                self._add(first, gradient, corner=value.details)
            case "assembly":
                for (row, column), piece in zip(value.details, value.inputs, strict=True):
                    self._add(piece, gradient.part(row, column, *piece.shape))
            case "gather":
                messages = gradient_of(first.details[0])
                inputs = (gradient.packed(), self._recalled(value.inputs[1]))
                Value(self._back, "scatter", inputs, ONE, value.columns, (messages, "whole_array"))
            case _:
                raise NotImplementedError(value.kind)

    def _through_sum(self, value: Value, gradient: Value) -> None:
        shape = (value.details.rows, value.details.columns)
        for coefficient, factors in value.terms:
            for index, factor in enumerate(factors):
                if factor.varies and factor not in factors[:index]:
                    others = map(self._recalled, factors[:index] + factors[index + 1 :])
                    power = factors.count(factor)
                    self._add_term(factor, power * coefficient, (gradient, *others), shape)

    def _add_term(
        self,
        target: Value,
        coefficient: float,
        factors: tuple[Value, ...],
        shape: tuple[Length, Length],
    ) -> None:
        """Add a term to a value's gradient, summed along any axis on which it was repeated."""
        reductions: list[Reduction] = []
        if target.rows != shape[0]:
            reductions.append("over_rows")
        if target.columns != shape[1]:
            reductions.append("over_columns")
        gradient = sum_of([(coefficient, factors)], shape, reductions[0] if reductions else "none")
        self._add(target, gradient.sum(1) if len(reductions) == 2 else gradient)

    def _through_product(self, value: Value, gradient: Value) -> None:
        """Where a factor is a transpose, its gradient is computed the right way round at once."""
        a, b, *addends = value.inputs
        if a.varies and a.kind == "flip":
            self._add(a.inputs[0], self._recalled(b) @ gradient.T)
        elif a.varies:
            self._add(a, gradient @ self._recalled(b).T)
        if b.varies and b.kind == "transpose":
            self._add(b.inputs[0], gradient.T @ self._recalled(a))
        elif b.varies:
            self._add(b, self._recalled(a).T @ gradient)
        for addend in addends:
            if addend.varies:
                self._add_term(addend, 1.0, (gradient,), value.shape)

    def _recalled(self, value: Value) -> Value:
        """Return a value of the way forward, for use on the way back."""
        if value.kind == "constant":
            return value
        if value.kind == "read":
            return self._back.read(*value.details)
        is_stored = value.array is not None and value.kind not in VIEWS
        return value.here() if is_stored or self._keeps(value) else self._computed_again(value)

    def _keeps(self, value: Value) -> bool:
        if not self._forward.keeps:
            return False
        if value.kind == "product":
            depth = value.inputs[0].columns
            return depth.symbol != ONE.symbol or depth.factor >= _COSTLY_DEPTH
        return value.kind in ("softmax", "look_up")

    def _computed_again(self, value: Value) -> Value:
        if value not in self._copies:
            inputs = [self._recalled(each) for each in value.inputs]
            self._copies[value] = Value(self._back, value.kind, inputs, *value.shape, value.details)
        return self._copies[value]

    def _slopes(self, value: Value) -> Value:
        if self._keeps(value):
            return Value(self._forward, "slopes", (value,), *value.shape).here()
        return Value(self._back, "slopes", (self._computed_again(value),), *value.shape)
