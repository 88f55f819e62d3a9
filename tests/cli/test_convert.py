"""dprun convert."""

import pytest
import torch
from dprun import DeepPot
from support.cases import ATTENTION, DPA3, DPA4, FIXTURES
from support.lammps_runs import style
from support.models import with_heads
from support.structures import EXAMPLE, alloy, evaluate, only
from support.tolerances import assert_agree


def test_one_head_and_its_elements_in_another_order(dprun, tmp_path, lmp):
    source = tmp_path / "heads.pt"
    torch.save(with_heads(torch.load(DPA3), first=[], second=[]), source)
    assert "first" in dprun("convert", source, "out.dp", status=1)
    dprun("convert", source, "out.dp", "--head", "second", "--elements", "Au", "Cu")

    assert DeepPot(tmp_path / "out.dp").get_type_map() == ["Au", "Cu"]
    want = only(evaluate(DeepPot(source, head="second"), alloy(1)))
    assert_agree(lmp.evaluate(alloy(1), style(tmp_path / "out.dp", names="Cu Au")), want, "float64")


@pytest.mark.parametrize("elements", ["Au,Cu", "Au, Cu", "Au Cu"])
def test_elements_as_people_type_them(elements, command):
    command("convert", DPA4, "out.dp", "--elements", elements)
    assert DeepPot("out.dp").get_type_map() == ["Au", "Cu"]


def test_a_graph_gets_a_warning(command):
    assert "more neighbours than all of sel" in command("convert", EXAMPLE, "out.dp")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([ATTENTION, "kept.dp"], "cannot express"),
        ([FIXTURES / "kinds" / "tf_local_frame" / "model.pb", "kept.dp"], "cannot be converted"),
        ([DPA4, "kept.dp", "--elements", "Ag"], "no element Ag"),
        ([DPA4, "kept.pth"], "name the file *.dp"),
        ([DPA4, "missing/out.dp"], "missing"),
    ],
)
def test_a_failure_leaves_no_file_and_harms_none(words, message, command, tmp_path):
    (tmp_path / "kept.dp").write_text("precious")
    assert message in command("convert", *words, status=1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept.dp": "precious"}


def test_the_source_is_never_replaced(command):
    command("convert", DPA4, "out.dp")
    assert "is an input" in command("convert", "out.dp", "out.dp", "--elements", "Cu", status=1)
