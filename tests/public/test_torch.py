"""dprun.torch: the names that users store, tracing, Hessians and saving."""

import json
from pathlib import Path

import dprun
import numpy as np
import pytest
import torch
from ase.build import bulk
from dprun import DP, DeepPot, DprunWarning
from support.cases import FIXTURES, cases
from support.models import KINDS, Maker
from support.structures import EXAMPLE, alloy, evaluate, sheared
from support.tolerances import assert_agree
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx

DPA = {
    "tf_attention": FIXTURES / "tf_attention" / "model.pb",
    "pt_dpa2": FIXTURES / "pt_dpa2" / "model.pt",
    "pt_dpa3": FIXTURES / "pt_dpa3" / "model.pt",
}

RELEASED_KEYS = json.loads(Path(__file__).with_name("released_state_keys.json").read_text())
"""The keys of `state_dict()` for some fixtures. Users' checkpoints hold them, so they must stay."""


@pytest.mark.parametrize("file", RELEASED_KEYS)
def test_the_state_dict_has_the_released_keys(file):
    assert set(dprun.torch.load(FIXTURES / file).state_dict()) == set(RELEASED_KEYS[file])


def test_the_inputs_have_the_released_fields():
    released = "positions cell types neighbours shifts fparam aparam charge_spin inner".split()
    assert list(dprun.torch.Inputs._fields) == released


def paths_to_trace():
    """Return the example, and as long tests another local model and those of DPA."""
    others = [case.path for case in cases(suffixes=".pth") if str(case) == "se_a_pt/model.pth"]
    others += DPA.values()
    long_ones = [pytest.param(path, id=path.parent.name, marks=pytest.mark.long) for path in others]
    return [pytest.param(EXAMPLE, id=EXAMPLE.parent.name), *long_ones]


def varied_inputs(model):
    """Return inputs of different sizes and compositions. The last lacks a type."""
    first, second = model.type_map
    structures = [
        alloy((2, 2, 1), spacing=4.4, elements=[first, second]),
        alloy((1, 1, 3), spacing=4.4, elements=[first, second, second]),
        alloy((3, 2, 1), spacing=4.4, elements=[second]),
    ]
    return [model.inputs(atoms) for atoms in structures]


def loss_of(model):
    """Return a training loss with a term for the energy and one for the forces."""

    def loss(*inputs):
        energy, forces = model.energy_and_forces(*inputs)
        return (energy / forces.shape[0]).square() + forces.square().mean()

    return loss


def with_gradients(loss, model):
    """Return a function that gives the loss, and then its gradient by each parameter."""

    def loss_and_gradients(*inputs):
        value = loss(*inputs)
        gradients = torch.autograd.grad(value, list(model.parameters()), materialize_grads=True)
        return (value, *gradients)

    return loss_and_gradients


def assert_like_eager(traced, model):
    eager = with_gradients(loss_of(model), model)
    for inputs in varied_inputs(model):
        torch.testing.assert_close(tuple(traced(*inputs)), eager(*inputs), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("path", paths_to_trace())
def test_one_trace_serves_every_structure(path):
    model = dprun.torch.load(path)
    eager = with_gradients(loss_of(model), model)
    tracer = make_fx(eager, tracing_mode="symbolic", _allow_non_fake_inputs=True)
    traced = tracer(*varied_inputs(model)[0])
    assert_like_eager(traced, model)


@pytest.mark.parametrize("path", paths_to_trace())
def test_one_compilation_serves_every_structure(path):
    model = dprun.torch.load(path)
    counter = CompileCounterWithBackend("aot_eager")
    torch.compiler.reset()
    compiled = torch.compile(loss_of(model), fullgraph=True, dynamic=True, backend=counter)
    assert_like_eager(with_gradients(compiled, model), model)
    assert counter.frame_count == 1


def forces_after_moving(pot, atoms, coordinate, distance):
    moved = atoms.copy()
    moved.positions[coordinate] += distance
    return evaluate(pot, moved)["forces"]


@pytest.mark.parametrize("kind", [*KINDS, *DPA])
def test_forces_and_hessian(kind, model_file):
    path = DPA[kind] if kind in DPA else model_file(KINDS[kind](Maker()))
    model = dprun.torch.load(path)
    pot = DeepPot(path, engine="reference")
    atoms = sheared(alloy((1, 1, 1)))
    inputs = model.inputs(atoms)

    energy, forces = model.energy_and_forces(*inputs)
    got = {"energy": energy.item(), "forces": forces.detach().numpy()}
    results = evaluate(pot, atoms)
    want = {name: results[name] for name in got}
    tolerance = "float64" if kind in DPA else "rounding"  # The engine tabulates DPA's embeddings.
    assert_agree(got, want, tolerance)

    hessian = model.hessian(*inputs).numpy()
    step = 1e-5
    for coordinate in np.ndindex(2, 3):  # of the first two atoms
        ahead = forces_after_moving(pot, atoms, coordinate, step)
        behind = forces_after_moving(pot, atoms, coordinate, -step)
        assert hessian[coordinate] == pytest.approx((behind - ahead) / (2 * step), abs=1e-6)


FITTINGS = {
    "a skip in the first layer": {"neuron": (12, 5)},
    "no hidden layer": {"neuron": ()},
    "an energy in vacuum": {"neuron": (7, 7), "atom_ener": [1.0]},
}


@pytest.mark.parametrize("fitting", FITTINGS)
def test_the_hessian_with_frozen_weights_is_that_of_autograd(fitting, model_file):
    maker = Maker()
    tree = maker.model(maker.se_a(neuron=(3, 6), axis=2), fitting=FITTINGS[fitting])
    model = dprun.torch.load(model_file(tree)).requires_grad_(False)
    positions, *others = model.inputs(sheared(alloy((1, 1, 1))))
    want = torch.autograd.functional.hessian(lambda x: model(x, *others).sum(), positions)
    assert want.abs().max() > 1e-6
    assert model.hessian(positions, *others).numpy() == pytest.approx(want.numpy(), abs=1e-11)


@pytest.mark.parametrize("kind", ["se_a", "se_r", "smooth", "hybrid"])
def test_the_hessian_of_atoms_with_no_neighbours_is_zero(kind, model_file):
    model = dprun.torch.load(model_file(KINDS[kind](Maker())))
    atoms = alloy((1, 1, 1))
    atoms.set_cell(20 * atoms.cell, scale_atoms=True)
    hessian = model.hessian(*model.inputs(atoms))
    assert hessian.shape == (len(atoms), 3, len(atoms), 3)
    assert not hessian.any()


@pytest.mark.parametrize("descriptor", ["se_a", "se_atten"])
def test_equal_distances_are_settled_as_in_the_fused_engine(descriptor, model_file):
    maker = Maker()
    sel = [7, 7] if descriptor == "se_a" else 7  # It ends within the first shell of 12.
    path = model_file(maker.model(getattr(maker, descriptor)(sel=sel, rcut=3.3)))
    atoms = bulk("Cu", a=3.5, cubic=True).repeat(2)  # Every distance is exact in binary.
    with pytest.warns(DprunWarning, match="arbitrary"):
        want = DP(path, engine="fused").get_forces(atoms)
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(len(atoms))
        model = dprun.torch.load(path)
        with pytest.warns(DprunWarning, match="12 neighbours .* allows 7.* arbitrary"):
            inputs = model.inputs(atoms[order])
        _, forces = model.energy_and_forces(*inputs)
        assert_agree({"forces": forces.detach().numpy()}, {"forces": want[order]}, "float64")
