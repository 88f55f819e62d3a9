"""Models of each kind, saved as `.dp` files."""

import pytest
from dprun import DeepEval, DprunError
from dprun._saving.checked import save_checked
from dprun.formats import ModelFile
from kind_cases import fixture, frame_of, kind_cases, results_of, with_spins
from saving.saved_cases import INEXPRESSIBLE, convert
from support.structures import alloy
from support.tolerances import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")


@pytest.mark.parametrize("case", [case for case in kind_cases() if case.is_lifted], ids=str)
def test_a_saved_file_gives_the_stored_results(case, tmp_path):
    saved = tmp_path / "saved.dp"
    if problem := INEXPRESSIBLE.get(case.path.parent.name):
        with pytest.raises(DprunError, match=f"cannot express.*{problem}"):
            convert(case, saved)
    else:
        frames = convert(case, saved)
        case.check(DeepEval(saved), frames=frames)


@pytest.mark.parametrize("name", ["pt_spin_dpa2", "pt_spin_dpa4"])
def test_an_element_takes_its_spin_along(name, tmp_path):
    source = fixture(name)
    save_checked(ModelFile(source).lift(), tmp_path / "cu.dp", elements=["Cu"], source=source)
    frame = frame_of(with_spins(alloy(1, elements=["Cu"])))
    want = results_of(DeepEval(source), frame)
    del want["atom_virial"]  # The backends share out that of DPA-4 in different ways.
    assert_agree(results_of(DeepEval(tmp_path / "cu.dp"), frame), want, "float64")
