"""What DPA-1 to DPA-4 give on each engine that runs them, in Python and in LAMMPS."""

import dprun
import numpy as np
import pytest
import torch
from ase import Atoms
from dprun import DP, DeepPot, DprunError
from support.cases import ATTENTION, DPA2, DPA3, DPA4
from support.engines import engines_for
from support.lammps_runs import style
from support.physics import Physics
from support.structures import alloy, calculate, cluster, evaluate, sheared, with_an_empty_half
from support.tolerances import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")

MODELS_AND_ENGINES = [
    pytest.param((path, engine), id=f"{path.parent.name}-{engine}")
    for path in (ATTENTION, DPA2, DPA3, DPA4)
    for engine in engines_for(path)
]


@pytest.fixture(scope="module", params=MODELS_AND_ENGINES)
def dp(request):
    path, engine = request.param
    return DP(path, engine=engine)


def types_of(atoms):
    return (atoms.symbols == "Au").astype(int)


class TestDpaModels(Physics):
    pass


def test_few_atoms(dp):
    assert calculate(Atoms(), dp)["energy"] == 0
    lone = dp.get_potential_energy(Atoms("Au"))
    far_apart = dp.get_potential_energy(Atoms("Au2", [[0, 0, 0], [9, 0, 0]]))
    assert_agree({"energy": far_apart}, {"energy": 2 * lone}, "rounding", n_atoms=2)


def test_unseen_atoms(dp):
    atoms = cluster()
    types = types_of(atoms)
    types[::4] = -1
    is_seen = types >= 0
    energy, forces, _ = dp.dp.eval(atoms.positions, None, types)
    without_them = evaluate(dp.dp, atoms[is_seen])
    want = {"energy": without_them["energy"], "forces": np.zeros((len(atoms), 3))}
    want["forces"][is_seen] = without_them["forces"]
    assert_agree({"energy": energy, "forces": forces}, want, "rounding", n_atoms=is_seen.sum())


def test_the_virial_of_an_atom_does_not_depend_on_the_origin(dp):
    atoms = cluster()
    want = evaluate(dp.dp, atoms)
    atoms.translate([30, -7, 11])
    assert_agree(evaluate(dp.dp, atoms), want, "rounding")


def test_the_descriptors_give_the_energies(dp):
    atoms = alloy(1)
    types = types_of(atoms)
    (descriptors,) = dp.dp.eval_descriptor(atoms.positions, atoms.cell.array, types)

    fittings = dprun.torch.load(dp.dp._evaluator.path).energies.terms[0].fittings
    first_layer = fittings.networks[0][0]
    n_features = len(first_layer.weight)
    if fittings.type_features is not None:  # The fitting nets append those themselves.
        n_features -= fittings.type_features.shape[1]
    features = torch.tensor(descriptors[:, :n_features])
    no_parameters = torch.zeros(len(atoms), 0)
    energies = fittings(features, torch.tensor(types), no_parameters, no_parameters)

    want = {"atom_energy": energies.detach().numpy()}
    assert_agree(evaluate(dp.dp, atoms), want, "float64", len(atoms))


def test_charge_and_spin():
    pot = DeepPot(DPA3)
    atoms = alloy(1)
    default = evaluate(pot, atoms)
    assert_agree(evaluate(pot, atoms, charge_spin=[-1, 2]), default, "rounding")
    other = evaluate(pot, atoms, charge_spin=[3, 1])
    assert abs(other["energy"] - default["energy"]) > 1e-4
    for bad in ([0.5, 1], [-101, 1], [100, 1], [0, -1], [0, 100]):
        with pytest.raises(DprunError, match="whole charge from -100 to 99"):
            evaluate(pot, atoms, charge_spin=bad)


@pytest.mark.parametrize(
    ("path", "engine", "atoms", "ranks"),
    [
        pytest.param(ATTENTION, "fused", alloy(), 2, id="attention"),
        pytest.param(DPA2, "fused", sheared(alloy(1)), 2, id="tiny cell"),
        pytest.param(DPA2, "fused", alloy(3), 4, id="four", marks=pytest.mark.long),
        pytest.param(DPA3, "fused", alloy(), 1, id="one"),
        pytest.param(DPA3, "fused", with_an_empty_half(alloy()), 4, id="empty ranks"),
        pytest.param(DPA3, "reference", with_an_empty_half(alloy()), 2, id="reference"),
        pytest.param(DPA4, "fused", sheared(alloy(1)), 1, id="DPA-4, one"),
        pytest.param(DPA4, "fused", with_an_empty_half(alloy()), 4, id="DPA-4, empty ranks"),
        pytest.param(DPA4, "reference", alloy(), 2, id="DPA-4, reference"),
        pytest.param(DPA2, "reference", alloy(4), 4, id="reference, four", marks=pytest.mark.long),
    ],
)
def test_ranks_agree(path, engine, atoms, ranks, lmp):
    run = "velocity all create 600 1\nfix 1 all nve\nrun 3"
    got = lmp.evaluate(atoms, style(path, f"engine {engine}"), ranks=ranks, then=run)
    assert f"{engine} engine" in lmp.output
    assert_agree(got, evaluate(DeepPot(path, engine=engine), lmp.last_structure()), "rounding")
