"""Training checkpoints: heads, and what they may hold besides a model."""

import os

import numpy as np
import pytest
import torch
from dprun import DeepPot, DprunError, DprunWarning
from support.cases import FIXTURES
from support.lammps_runs import style
from support.models import with_heads
from support.structures import alloy, evaluate, only
from support.tolerances import assert_agree

SINGLE_TASK = FIXTURES / "pt_dpa3" / "model.pt"
LAYER = "model.Default.atomic_model.descriptor.repflows.layers.1"


@pytest.fixture
def state():
    """The contents of a DPA-3 checkpoint, for a test to change."""
    return torch.load(SINGLE_TASK)


@pytest.fixture
def save(tmp_path):
    """A function that writes a checkpoint and returns its path."""

    def write(state):
        path = tmp_path / "model.pt"
        torch.save(state, path)
        return path

    return write


def test_heads_by_name_alias_and_other_case(state, save, lmp):
    path = save(with_heads(state, alloys=[], alloys_2=["Metals"], oxides=["Default"]))
    atoms = alloy(1)
    single = only(evaluate(DeepPot(SINGLE_TASK), atoms))
    index_of_head = {"alloys": 0, "alloys_2": 1, "Metals": 1, "METALS": 1, None: 2}
    for head, index in index_of_head.items():
        want = single | {"energy": single["energy"] + index * len(atoms)}
        assert_agree(evaluate(DeepPot(path, head=head), atoms), want, "rounding")
    want = evaluate(DeepPot(path, head="Metals"), atoms)
    assert_agree(lmp.evaluate(atoms, style(path, "head Metals")), want, "rounding")


@pytest.mark.parametrize(("head", "problem"), [(None, "needs a head"), ("c", "has no head 'c'")])
def test_the_error_lists_the_heads(head, problem, state, save):
    path = save(with_heads(state, a=["x", "y"], b=[]))
    with pytest.raises(DprunError, match=rf"{problem}; its heads are a \(or x, y\), b$"):
        DeepPot(path, head=head)


def test_a_head_for_a_single_task_gives_a_warning():
    with pytest.warns(DprunWarning, match="single head"):
        DeepPot(SINGLE_TASK, head="a")


def test_what_training_leaves_is_ignored(state, save):
    state["model"]["_extra_state"]["train_infos"]["lr"] = np.float64(0.1)
    state["optimizer"] = {"moment": torch.full([3], np.nan, dtype=torch.bfloat16)}
    want = evaluate(DeepPot(SINGLE_TASK), alloy(1))
    for saved in (state, state["model"]):
        assert_agree(evaluate(DeepPot(save(saved)), alloy(1)), want, "rounding")


def test_no_code_is_run(state, save, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DprunError, match=r"asks to run \w+\.mkdir"):
        DeepPot(save(state | {"optimizer": MakesFolder()}))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("section_path", "change", "message"),
    [
        ("descriptor", {"type": "dpa4"}, "another type than dpa4. Freeze it with `dp --pt freeze`"),
        ("", {"spin": {"use_spin": [True]}}, "spin lacks the option 'virtual_scale'"),
        ("", {"modifier": {"type": "dipole_charge"}}, r"long-range \(DPLR\) model"),
        ("fitting_net", {"type": "direct_force_ener"}, "type = 'direct_force_ener'"),
        ("", {"novelty": 1}, "unknown option 'novelty'"),
        ("descriptor", {"use_econf_tebd": True}, "use_econf_tebd"),
        ("descriptor repflow", {"novelty": 1}, "unknown option 'novelty'"),
        ("descriptor repflow", {"update_style": "new"}, "update_style = 'new'"),
        ("descriptor repflow", {"nlayers": 4}, "layers are missing"),
    ],
)
def test_what_cannot_run_is_named(section_path, change, message, state, save):
    options = state["model"]["_extra_state"]["model_params"]
    for name in section_path.split():
        options = options[name]
    options |= change
    with pytest.raises(DprunError, match=message):
        DeepPot(save(state))


def test_an_unknown_weight_is_named(state, save):
    state["model"][f"{LAYER}.novelty.matrix"] = torch.ones(2, 2)
    with pytest.raises(DprunError, match="unknown option 'novelty'"):
        DeepPot(save(state))


def test_a_missing_weight_is_refused(state, save):
    del state["model"][f"{LAYER}.n_residual.2"]
    with pytest.raises(DprunError, match="residuals do not match its updates"):
        DeepPot(save(state))


def test_a_weight_that_is_nan_is_refused(state, save):
    state["model"][f"{LAYER}.node_edge_linear.matrix"][3, 1] = np.nan
    with pytest.raises(DprunError, match="holds NaN"):
        DeepPot(save(state))


def test_a_cutoff_may_be_of_any_kind_of_number(state, save):
    options = state["model"]["_extra_state"]["model_params"]["descriptor"]["repflow"]
    options["a_rcut_smth"] = 1.0
    want = evaluate(DeepPot(save(state)), alloy(1))
    options["a_rcut_smth"] = True
    assert_agree(evaluate(DeepPot(save(state)), alloy(1)), want, "rounding")
