"""What a DPA-4 checkpoint may hold: options that are refused, adapters, and damage."""

import pytest
import torch
from dprun import DeepPot, DprunError
from dprun.formats.pytorch.compiled_numbers import modulations_in
from support.cases import DPA4
from support.structures import alloy, evaluate
from support.tolerances import assert_agree

DESCRIPTOR = "model.Default.atomic_model.descriptor"


@pytest.fixture
def state():
    return torch.load(DPA4)


def opened(state, folder):
    torch.save(state, folder / "model.pt")
    return DeepPot(folder / "model.pt")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("so2_norm", True),
        ("mlp_bias", True),
        ("layer_scale", True),
        ("full_attn_res", "dependent"),
        ("radial_so2_mode", "degree"),
        ("radial_so2_rank", 0),
        ("s2_activation", [True, True]),
        ("basis_type", "chebyshev"),
        ("n_atten_head", 0),
        ("novelty", 1),
    ],
)
def test_an_option_that_dprun_does_not_run_is_named(name, value, state, tmp_path):
    state["model"]["_extra_state"]["model_params"]["descriptor"][name] = value
    with pytest.raises(DprunError, match=name):
        opened(state, tmp_path)


def test_a_missing_array_is_named(state, tmp_path):
    del state["model"][f"{DESCRIPTOR}.blocks.1.so2_conv.attn_q_proj.weight"]
    with pytest.raises(DprunError, match=r"lacks the array blocks\.1\.so2_conv\.attn_q_proj"):
        opened(state, tmp_path)


def test_a_weight_of_nan_is_refused(state, tmp_path):
    state["model"][f"{DESCRIPTOR}.radial_basis.adam_freqs"][0, 0] = torch.nan
    with pytest.raises(DprunError, match="NaN"):
        opened(state, tmp_path)


def test_a_lora_adapter_is_added_to_its_matrix(state, tmp_path):
    weights = state["model"]
    module = f"{DESCRIPTOR}.blocks.0.ffns.0.so3_linear_1"
    n_degrees, inputs, outputs = weights[f"{module}.weight"].shape
    torch.manual_seed(0)
    down = torch.randn(n_degrees, 2, inputs, dtype=torch.float64)
    up = torch.randn(n_degrees, outputs, 2, dtype=torch.float64)
    weights[f"{module}.weight"] -= 0.5 * (up @ down).mT
    weights |= {
        f"{module}.A_by_l": down,
        f"{module}.B_by_l": up,
        f"{module}.lora_scaling": torch.tensor(0.5),
    }
    want = evaluate(DeepPot(DPA4), alloy(1))
    assert_agree(evaluate(opened(state, tmp_path), alloy(1)), want, "rounding")


def test_spins_as_virtual_atoms_are_refused(state, tmp_path):
    spin = {"use_spin": [True, False], "virtual_scale": [0.3]}
    state["model"]["_extra_state"]["model_params"]["spin"] = spin
    with pytest.raises(DprunError, match="scheme = 'deepspin'"):
        opened(state, tmp_path)


VECTOR_CODE = """
auto tmp1 = tmp0.tanh();
auto tmp2 = static_cast<float>(0.25);
auto tmp3 = at::vec::Vectorized<float>(tmp2);
auto tmp4 = tmp3 * tmp1;
auto tmp5 = static_cast<float>(1.0);
auto tmp6 = at::vec::Vectorized<float>(tmp5);
auto tmp7 = tmp4 + tmp6;
auto tmp9 = tmp8 * tmp7;
auto tmp11 = tmp10.tanh();
auto tmp12 = tmp3 * tmp11;
auto tmp13 = tmp9 + tmp12;
"""
SCALAR_CODE = """
auto tmp1 = std::tanh(tmp0);
auto tmp2 = static_cast<double>(0.5);
auto tmp3 = double(tmp1 * tmp2);
auto tmp4 = static_cast<double>(1.0);
auto tmp5 = double(tmp3 + tmp4);
auto tmp7 = double(tmp6 * tmp5);
auto tmp9 = std::tanh(tmp8);
auto tmp10 = static_cast<double>(2.5e-05);
auto tmp11 = double(tmp10 * tmp9);
auto tmp12 = double(tmp7 + tmp11);
"""


@pytest.mark.parametrize(
    ("source", "found"),
    [
        (VECTOR_CODE, {(0.25, 0.25)}),
        (SCALAR_CODE, {(0.5, 2.5e-5)}),
        (SCALAR_CODE.replace("(1.0)", "(2.0)"), set()),
    ],
    ids=["one number for both", "two numbers", "another formula"],
)
def test_the_weights_that_a_compiler_writes_as_numbers_are_found(source, found):
    assert modulations_in(source) == found
