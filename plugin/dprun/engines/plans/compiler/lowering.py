"""Turns the values of a stage into instructions, and gives each of them its memory."""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from ...._base import arrays
from .graph import VIEWS, Array, Stage, Value
from .instructions import ONE, Instruction, Length, Operand, Place, PlaceKind, SumDetails
from .tallies import with_tallies

# No instruction set has more values in a vector.
_MOST_LANES = 16


class Code(NamedTuple):
    """The instructions of a stage, and what the numbers of their places stand for."""

    instructions: list[Instruction]
    constants: list[arrays.Array]
    arrays: list[Array]


def lower(stage: Stage) -> Code:
    lowering = _Lowering(stage.live_values())
    instructions = _with_shared_slots(with_tallies(lowering.instructions))
    return Code(instructions, lowering.constants, list(lowering.arrays))


class _Lowering:
    """A value is computed straight into the array or the assembly that it goes to, where it can."""

    def __init__(self, values: list[Value]) -> None:
        self.instructions: list[Instruction] = []
        self.constants: list[arrays.Array] = []
        self.arrays: dict[Array, int] = {}
        self._operands: dict[Value, Operand] = {}
        self._uses = Counter(used for value in values for used in value.inputs)
        self._slopes = {value.inputs[0]: value for value in values if value.kind == "slopes"}
        # For such a value: its user, and its place among the inputs of that.
        self._homes: dict[Value, tuple[Value, int]] = {}
        for value in reversed(values):
            for index in self._inputs_to_house(value):
                if value.inputs[index].kind not in (*VIEWS, "read", "constant"):
                    self._homes.setdefault(value.inputs[index], (value, index))
        for value in values:
            self._emit(value)

    def _inputs_to_house(self, value: Value) -> list[int]:
        if value.kind == "write":
            (source,) = value.inputs
            can_add = source.kind in ("sum", "product") and self._uses[source] == 1
            return [0] if can_add or not _adds(value) else []
        if value.kind != "assembly":
            return []
        tiles = _tiles(value)
        # Pieces that are added later would spoil a tile for any other user.
        is_final = len(tiles) == len(value.inputs)
        return [
            index
            for index in tiles
            if _has_whole_vectors(value, index)
            and (is_final or self._uses[value.inputs[index]] == 1)
        ]

    def _operand(self, value: Value) -> Operand:
        if value not in self._operands:
            self._operands[value] = self._new_operand(value)
        return self._operands[value]

    def _new_operand(self, value: Value) -> Operand:
        if value.kind == "part":
            return _rectangle(self._operand(value.inputs[0]), value.details, value)
        if value.kind == "flip":
            whole = self._operand(value.inputs[0])
            return whole._replace(rows=value.rows, columns=value.columns, is_flipped=True)
        if value in self._homes:
            return self._target(*self._homes[value])

        kind: PlaceKind
        if value.kind == "constant":
            kind, number = "constant", len(self.constants)
            self.constants.append(value.details)
        elif value.kind in ("read", "write", "scatter"):
            kind, number = (
                value.details[1],
                self.arrays.setdefault(value.details[0], len(self.arrays)),
            )
        else:
            kind, number = "scratch", len(self._operands)
        return Operand(Place(kind, number, *value.shape), *value.shape)

    def _target(self, user: Value, index: int) -> Operand:
        """Return where an input of a write or of an assembly has to go."""
        corner = user.details[index] if user.kind == "assembly" else (0, 0)
        return _rectangle(self._operand(user), corner, user.inputs[index])

    def _emit(self, value: Value) -> None:
        if value.kind == "write":
            self._deliver(value, 0, adds=_adds(value))
        elif value.kind == "assembly":
            tiles = _tiles(value)
            if not tiles:
                zeros = SumDetails(value.rows, value.columns, "none", ())
                self.instructions.append(Instruction("sum", (self._operand(value),), (), zeros))
            for index in sorted(range(len(value.inputs)), key=lambda index: index not in tiles):
                self._deliver(value, index, adds=index not in tiles)
        elif value.kind not in (*VIEWS, "read", "slopes"):
            results = [value]
            if value in self._slopes or value.kind == "look_up":
                results.append(self._slopes.get(value) or Value(None, "slopes", (), *value.shape))
            instruction = Instruction(
                operation=value.kind,
                results=tuple(map(self._operand, results)),
                inputs=tuple(map(self._operand, value.inputs)),
                details=value.details,
                adds=value in self._homes and _adds(self._homes[value][0]),
            )
            self.instructions.append(instruction)

    def _deliver(self, user: Value, index: int, *, adds: bool) -> None:
        """Move an input of a write or of an assembly to its place, unless it was computed there."""
        source = user.inputs[index]
        if self._homes.get(source) == (user, index):
            return
        operands = ((self._target(user, index),), (self._operand(source),))
        if user.kind == "write" or _has_whole_vectors(user, index):
            as_it_is = SumDetails(source.rows, source.columns, "none", ((1.0, 1),))
            self.instructions.append(Instruction("sum", *operands, as_it_is, adds))
        else:
            self.instructions.append(Instruction("copy", *operands, adds=adds))


def _adds(value: Value) -> bool:
    return value.kind == "write" and "adds" in value.details


def _rectangle(whole: Operand, corner: tuple[int, int], value: Value) -> Operand:
    row, column = corner
    return Operand(whole.place, *value.shape, whole.first_row + row, whole.first_column + column)


def _has_whole_vectors(assembly: Value, index: int) -> bool:
    """Tell whether a piece can be written in whole vectors with no harm to its neighbours."""
    _row, first = assembly.details[index]
    columns = assembly.inputs[index].columns
    if columns == assembly.columns:
        return True
    is_fixed = columns.symbol == ONE.symbol
    return is_fixed and first % _MOST_LANES == 0 and columns.factor % _MOST_LANES == 0


def _tiles(assembly: Value) -> list[int]:
    """Return some pieces that cover an assembly without overlap, or none if it finds none."""
    rectangles = {}
    for index, (corner, piece) in enumerate(zip(assembly.details, assembly.inputs, strict=True)):
        spans = list(map(_span, corner, piece.shape, assembly.shape))
        if all(end > start for start, end in spans):
            rectangles[index] = spans

    def area(index: int) -> Fraction:
        (top, bottom), (left, right) = rectangles[index]
        return (bottom - top) * (right - left)

    def overlap(first: int, second: int) -> bool:
        pairs = zip(rectangles[first], rectangles[second], strict=True)
        return all(start < other_end and other < end for (start, end), (other, other_end) in pairs)

    tiles: list[int] = []
    for index in sorted(rectangles, key=area, reverse=True):
        if not any(overlap(index, tile) for tile in tiles):
            tiles.append(index)
    return tiles if sum(map(area, tiles)) == 1 else []


def _span(first: int, length: Length, whole: Length) -> tuple[Fraction, Fraction]:
    """Return where a piece starts and ends on an axis, as shares. It is empty if they vary."""
    if length.symbol != whole.symbol:
        return Fraction(0), Fraction(0)
    return Fraction(first, whole.factor), Fraction(first + length.factor, whole.factor)


def _with_shared_slots(instructions: list[Instruction]) -> list[Instruction]:
    """Let each place in the scratch take the slot that was freed last, which is still in cache."""
    last_uses = {
        operand.place: position
        for position, instruction in enumerate(instructions)
        for operand in (*instruction.results, *instruction.inputs)
        if operand.place.kind == "scratch"
    }
    places: dict[Place, Place] = {}
    free_slots: list[int] = []

    def in_its_slot(operand: Operand) -> Operand:
        place = operand.place
        if place not in last_uses:
            return operand
        if place not in places:
            places[place] = place._replace(number=free_slots.pop() if free_slots else len(places))
        return operand._replace(place=places[place])

    shared = []
    for position, instruction in enumerate(instructions):
        results = tuple(map(in_its_slot, instruction.results))
        inputs = tuple(map(in_its_slot, instruction.inputs))
        shared.append(instruction._replace(results=results, inputs=inputs))
        used = dict.fromkeys(each.place for each in (*instruction.results, *instruction.inputs))
        free_slots += [
            places.pop(place).number for place in used if last_uses.get(place) == position
        ]
    return shared
