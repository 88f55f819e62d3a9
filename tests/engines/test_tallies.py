"""A sum takes over a later one only where that cannot change a number."""

import pytest
from dprun.engines.plans.compiler.instructions import (
    ONE,
    Instruction,
    Length,
    Operand,
    Place,
    SumDetails,
)
from dprun.engines.plans.compiler.tallies import with_tallies

EDGES = Length(2)
WIDTH = Length(0, 32)


def operand(kind, number, rows=EDGES):
    return Operand(Place(kind, number, rows, WIDTH), rows, WIDTH)


def plain_sum(result, source, reduction="none", adds=False):
    details = SumDetails(EDGES, WIDTH, reduction, ((1.0, 1),))
    return Instruction("sum", (result,), (source,), details, adds)


SOURCE, TERM, OTHER = (operand("scratch", number) for number in range(3))
TOTAL = operand("of_edge", 0, rows=ONE)
TALLY = operand("of_atom", 1)
FIRST = plain_sum(TERM, SOURCE)
TO_TOTAL = plain_sum(TOTAL, TERM, "over_rows")
TO_TALLY = plain_sum(TALLY, TERM, adds=True)


def test_a_total_and_a_tally_pass_what_only_reads_the_term():
    between = plain_sum(OTHER, TERM)
    merged = FIRST._replace(results=(TERM, TOTAL, TALLY))
    assert with_tallies([FIRST, between, TO_TOTAL, TO_TALLY]) == [merged, between]


@pytest.mark.parametrize(
    "between",
    [
        pytest.param(plain_sum(TERM, OTHER, adds=True), id="changes the term"),
        pytest.param(plain_sum(OTHER, TALLY), id="reads the tally"),
        pytest.param(plain_sum(operand("of_edge", 1), OTHER), id="stores to the tally's array"),
    ],
)
def test_a_tally_waits_for_an_instruction_that(between):
    merged = FIRST._replace(results=(TERM, TOTAL))
    assert with_tallies([FIRST, TO_TOTAL, between, TO_TALLY]) == [merged, between, TO_TALLY]


def test_a_sum_that_adds_has_no_total():
    instructions = [FIRST._replace(adds=True), TO_TOTAL]
    assert with_tallies(instructions) == instructions
