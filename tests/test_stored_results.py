"""Every engine against the results of DeePMD-kit itself."""

import pytest
from cases import cases
from dprun import DeepPot, _native

pytestmark = pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")
LIFTED = cases("se_e2_a", ".pth .pb .dp .yaml")


@pytest.mark.parametrize("precision", ["model", "float32"])
@pytest.mark.parametrize("case", LIFTED, ids=str)
def test_fused(case, precision, monkeypatch):
    for isa in _native.instruction_sets().split():
        monkeypatch.setenv("DPRUN_ISA", isa)
        pot = DeepPot(case.path, engine="fused", precision=precision)
        assert f"({isa})" in repr(pot)
        case.check(pot, precision)


@pytest.mark.parametrize("case", LIFTED, ids=str)
def test_reference(case):
    pot = DeepPot(case.path, engine="reference")
    assert pot.precision == case.facts["precision"]
    case.check(pot)
