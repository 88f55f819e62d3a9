"""Lets a sum also do the work of later instructions that only read its result.

A row that was added to each row of a matrix has the *total* of those rows as its gradient. A matrix
that all the edges of an atom use has a *tally*, to which each adds its gradient. On the way back,
one term often goes to both.
"""

from .instructions import Instruction, Operand, Reduction, SumDetails


def with_tallies(instructions: list[Instruction]) -> list[Instruction]:
    """Return the instructions, with each total and tally as a further result of its sum."""
    merged = []
    later = list(instructions)
    while later:
        instruction = later.pop(0)
        if total := _take_follower(instruction, later, "over_rows", adds=False):
            instruction = instruction._replace(results=(*instruction.results, total))
            if tally := _take_follower(instruction, later, "none", adds=True):
                instruction = instruction._replace(results=(*instruction.results, tally))
        merged.append(instruction)
    return merged


def _take_follower(
    first: Instruction, later: list[Instruction], reduction: Reduction, *, adds: bool
) -> Operand | None:
    """Remove a plain sum of the first's result that may run at once, and return where it goes."""
    details = first.details
    if not isinstance(details, SumDetails) or first.adds:
        return None
    if details.reduction != "none" or len(details.terms) != 1:
        return None

    source = first.results[0]
    plain = details._replace(reduction=reduction, terms=((1.0, 1),))
    touched = set(map(_memory_of, (*first.results, *first.inputs)))
    for position, other in enumerate(later):
        if _memory_of(source) in map(_memory_of, other.results):
            return None
        if other.inputs == (source,) and other.details == plain and other.adds == adds:
            if _memory_of(other.results[0]) in touched:
                return None
            return later.pop(position).results[0]
        touched.update(map(_memory_of, (*other.results, *other.inputs)))
    return None


def _memory_of(operand: Operand) -> tuple[str, int]:
    """Return what operands that may overlap have in common."""
    kind = operand.place.kind
    return kind if kind in ("scratch", "constant") else "array", operand.place.number
