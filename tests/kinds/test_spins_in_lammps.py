"""pair_style deepspin, alone and with the integrators and minimisers of the SPIN package."""

import numpy as np
import pytest
from dprun import DeepPot, calc_model_devi
from kind_cases import fixture, frame_of, results_of, with_spins
from kind_runs import HBAR, read_with_spins, run_with_spins
from support.structures import alloy, only, sheared, with_an_empty_half
from support.tolerances import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")
LOCAL = fixture("pt_spin")
GRAPH = fixture("tf_spin")
PASSING = fixture("pt_spin_dpa2")
NATIVE = fixture("pt_spin_dpa4")
NO_SKIN = "neighbor 0 bin"


def style(*words, name="deepspin"):
    return f"pair_style {name} {' '.join(map(str, words))}\npair_coeff * *"


def in_python(path, atoms):
    """The virial is not symmetric, and LAMMPS has room only for its lower triangle."""
    results = results_of(DeepPot(path), frame_of(atoms))
    lower = np.tril(results["virial"].reshape(3, 3))
    return results | {"virial": lower + np.tril(lower, -1).T}


@pytest.mark.parametrize(
    ("path", "ranks", "before"),
    [
        (LOCAL, 1, ""),
        (LOCAL, 2, "newton off"),
        (NATIVE, 2, ""),
        pytest.param(GRAPH, 4, "", marks=pytest.mark.long),
        pytest.param(PASSING, 1, "", marks=pytest.mark.long),
        pytest.param(PASSING, 4, "", marks=pytest.mark.long),
    ],
)
def test_as_in_python(path, ranks, before, lmp):
    """With no skin, a virtual atom within the cutoff may belong to an atom beyond it."""
    atoms = with_spins(sheared(alloy()))
    got, _ = run_with_spins(lmp, atoms, style(path), f"{NO_SKIN}\nrun 0", ranks, before)
    want = in_python(path, atoms)
    if path in (PASSING, NATIVE):  # Its virial has no one way to be shared out.
        del want["atom_virial"]
    assert_agree(got, want, "rounding")


@pytest.mark.parametrize("path", [LOCAL, PASSING, NATIVE])
@pytest.mark.long
def test_empty_ranks(path, lmp):
    atoms = with_spins(with_an_empty_half(alloy()))
    got, _ = run_with_spins(lmp, atoms, style(path), ranks=4, before="processors 4 1 1")
    want = only(in_python(path, atoms), "energy", "forces", "virial", "force_mag")
    assert_agree(got, want, "rounding")


def test_a_spin_turns_about_its_field(lmp):
    atoms = with_spins(alloy())
    step = 1e-6
    then = f"fix 1 all nve/spin lattice frozen\ntimestep {step}\nrun 1"
    _, spins = run_with_spins(lmp, atoms, style(LOCAL), then)
    before = atoms.get_initial_magnetic_moments()
    fields = in_python(LOCAL, atoms)["force_mag"] * np.linalg.norm(before, axis=1)[:, None] / HBAR
    want = np.cross(fields, before)
    assert np.abs(want).max() > 1
    np.testing.assert_allclose((spins - before) / step, want, atol=1e-3 * np.abs(want).max())


def energies_of_a_run(lmp, step, n_steps, ranks=1, name="deepspin"):
    then = f"""
velocity all create 600 1 loop geom
fix 1 all nve/spin lattice moving
neighbor 0.1 bin
timestep {step}
compute k all ke
fix e all print 1 "$(pe:%.17g) $(pe+c_k:%.17g)" file energies.txt screen no
thermo 1
run {n_steps}
"""
    _, spins = run_with_spins(lmp, with_spins(alloy()), style(LOCAL, name=name), then, ranks)
    return np.loadtxt(lmp.folder / "energies.txt"), spins


def test_spin_dynamics_conserves_the_energy_to_second_order(lmp):
    coarse, spins = energies_of_a_run(lmp, 1e-3, 40)
    fine, _ = energies_of_a_run(lmp, 5e-4, 80)
    assert np.abs(spins - with_spins(alloy()).get_initial_magnetic_moments()).max() > 0.1
    assert np.ptp(fine[:, 1]) < 0.35 * np.ptp(coarse[:, 1])
    assert np.ptp(fine[:, 1]) < 0.01 * np.ptp(fine[:, 0])


@pytest.mark.long
def test_spin_dynamics_on_several_ranks(lmp):
    energies, spins = energies_of_a_run(lmp, 1e-3, 40)
    for ranks, name in [(2, "deepspin"), (4, "spin/dprun")]:
        split_energies, split_spins = energies_of_a_run(lmp, 1e-3, 40, ranks, name)
        np.testing.assert_allclose(split_energies, energies, rtol=0, atol=1e-9)
        np.testing.assert_allclose(split_spins, spins, rtol=0, atol=1e-9)


def largest_torque(results, spins):
    return np.abs(np.cross(spins, results["force_mag"])).max()


@pytest.mark.parametrize(
    "relax",
    [
        "min_style spin/cg\nminimize 0 1e-10 200 2000",
        "min_style spin/lbfgs\nminimize 0 1e-10 200 2000",
        "min_style spin\nmin_modify discrete_factor 10\nminimize 0 1e-10 600 2000",
        "fix 1 all nve/spin lattice frozen\nfix 2 all langevin/spin 0 1 1\ntimestep 0.005\nrun 600",
    ],
    ids=["cg", "lbfgs", "damped", "langevin"],
)
@pytest.mark.long
def test_spins_relax(relax, lmp):
    atoms = with_spins(alloy())
    before = in_python(LOCAL, atoms)
    got, spins = run_with_spins(lmp, atoms, style(LOCAL), relax)
    assert got["energy"] < before["energy"]
    torque = largest_torque(before, atoms.get_initial_magnetic_moments())
    assert largest_torque(got, spins) < 0.2 * torque


def test_the_style_keeps_its_name(lmp):
    then = (
        "fix 1 all nve/spin lattice frozen\ncompute c all spin\nrun 2\nwrite_restart state\nrun 2"
    )
    run_with_spins(lmp, with_spins(alloy()), style(LOCAL), then)
    stored = (lmp.folder / "state").read_bytes()
    assert b"deepspin" in stored
    assert b"spin/dprun" not in stored


@pytest.mark.long
def test_in_a_hybrid_style(lmp):
    atoms = with_spins(alloy())
    integrate = "fix 1 all nve/spin lattice moving\nrun 3"

    def hybrid(name):
        coefficients = f"pair_coeff * * {name}\npair_coeff * * zero"
        return f"pair_style hybrid/overlay {name} {LOCAL} zero 3\n{coefficients}"

    _, want = run_with_spins(lmp, atoms, style(LOCAL), integrate)
    _, spins = run_with_spins(lmp, atoms, hybrid("spin/dprun"), integrate)
    np.testing.assert_allclose(spins, want, rtol=0, atol=1e-12)
    script = f"{read_with_spins(lmp, atoms)}\n{hybrid('deepspin')}\n{integrate}"
    assert "only under the name spin/dprun" in lmp.error(script)


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.long), 2])
def test_model_deviation(ranks, lmp):
    atoms = with_spins(alloy())
    run_with_spins(lmp, atoms, style(LOCAL, GRAPH, "out_freq 1"), ranks=ranks)
    header, row = (lmp.folder / "model_devi.out").read_text().splitlines()
    assert header.split()[-6:-3] == ["max_devi_fr", "min_devi_fr", "avg_devi_fr"]
    frame = frame_of(atoms)
    want = calc_model_devi(
        frame["coord"][None],
        frame["cell"][None],
        frame["atype"],
        [DeepPot(LOCAL), DeepPot(GRAPH)],
        spin=frame["spin"][None],
    )
    # As in DeePMD-kit's plugin, the atoms whose spin does not count are among those of LAMMPS.
    largest, _, average = want[0, 8:]
    want = [*want[0, :7], largest, 0, average * np.mean(atoms.symbols == "Cu")]
    np.testing.assert_allclose(np.array(row.split(), float), want, rtol=1e-6, atol=1e-12)


@pytest.mark.long
def test_the_keywords_must_repeat_the_file(lmp):
    atoms = with_spins(alloy())
    run_with_spins(lmp, atoms, style(GRAPH, "virtual_len 0.4 spin_norm 1.3"))
    script = read_with_spins(lmp, atoms) + style(GRAPH, "virtual_len 0.4 spin_norm 1")
    assert "virtual_len over spin_norm must be 0.307692" in lmp.error(script)


def test_atoms_without_spins(lmp):
    assert "needs atom_style spin" in lmp.error(f"{lmp.read(alloy())}\n{style(LOCAL)}\nrun 0")


@pytest.mark.long
def test_a_spin_of_zero(lmp):
    atoms = with_spins(alloy())
    atoms.arrays["initial_magmoms"][:5] = 0
    got, _ = run_with_spins(lmp, atoms, style(LOCAL))
    assert_agree(got, only(in_python(LOCAL, atoms)), "rounding")
    assert "a spin is zero" in lmp.error(f"{read_with_spins(lmp, atoms)}\n{style(GRAPH)}\nrun 0")


@pytest.mark.long
def test_a_spin_that_outgrows_the_list(lmp):
    script = f"{read_with_spins(lmp, with_spins(alloy()))}\n{style(LOCAL)}\nrun 0"
    assert "a spin is longer" in lmp.error(f"{script}\nset atom 1 spin/atom 9 0 0 1\nrun 1 pre no")
