"""The examples, each run from a folder of the user's, give the right values.

The example model was trained on ASE's EMT, so EMT tells what is right within the model's error.
Where it cannot, the result of a LAMMPS script is computed again in Python.
"""

import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from ase import units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.io import read
from ase.mep import NEB
from ase.optimize import BFGS, FIRE
from dprun import DPCommittee
from support.cases import DPA3
from support.lammps_runs import Lammps
from support.structures import EXAMPLE, ROOT, evaluate

EXAMPLES = ROOT / "examples"
ENSEMBLE = [EXAMPLE, *sorted(EXAMPLE.parent.glob("cuau.?.pb"))]
MAX_DEVI_F = 4  # its column in model_devi.out
MOST_DRIFT = 0.1  # meV per atom
# In Å, for Cu3Au at 600 K: the mean of 1,600 steps of examples/ase/npt.py with EMT for the model.
EMT_HOT_LATTICE_CONSTANT = 3.755
LATTICE_TOLERANCE = 0.005  # Å; heating to 600 K adds about 0.05 Å


def run_python(name, folder, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, cwd=folder, text=True)


def number(label, output):
    """Return the number after a label that starts a line."""
    return float(re.search(rf"^{label} *(\S+)", output, re.MULTILINE)[1])


def crystal(repeat):
    """Return the Cu3Au of examples/lammps/crystal.inc."""
    atoms = bulk("Cu", a=3.74, cubic=True)
    atoms.symbols[0] = "Au"
    return atoms.repeat(repeat)


def read_dump(path, index):
    """Read frames of a LAMMPS dump whose types are Cu and Au."""
    return read(path, index, format="lammps-dump-text", specorder=["Cu", "Au"])


@pytest.fixture
def folder(tmp_path):
    """Return a copy of the folder of the LAMMPS examples."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    return tmp_path / "lammps"


@pytest.fixture
def example(folder):
    """Return a function that runs a LAMMPS example with these arguments of `lmp`."""

    def run(name, *arguments, ranks=1):
        return Lammps(folder).run(f"include {name}", ranks, arguments=arguments)

    return run


@pytest.fixture(scope="module")
def emt_lattice_constant():
    """Return that of Cu3Au at rest."""
    atoms = crystal(1)
    atoms.calc = EMT()
    assert BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-5)
    return atoms.cell[0, 0]


def test_nve_in_lammps(lmp):
    begun = time.perf_counter()
    output = lmp.run(f"include {EXAMPLES}/lammps/in.nve", arguments=["-var", "model", EXAMPLE])
    process_seconds = time.perf_counter() - begun
    assert abs(number("Energy drift:", output)) < MOST_DRIFT

    # The time that the speed stands for is that of the loop, and a little for its set-up.
    loop_seconds = float(re.findall(r"Loop time of (\S+)", output)[-1])
    seconds_at_1_us = 1e-6 * 500 * 500  # for 500 atoms and 500 steps
    rounding = 0.05
    speed = number("Speed:", output)
    assert loop_seconds / seconds_at_1_us - rounding <= speed < process_seconds / seconds_at_1_us


def test_relaxation_in_lammps(example, emt_lattice_constant):
    output = example("in.relax")
    assert abs(number("Pressure:", output)) < 1
    want = pytest.approx(emt_lattice_constant, abs=LATTICE_TOLERANCE)
    assert number("Lattice constant:", output) == want


def test_thermal_expansion_in_lammps(example):
    output = example("in.npt", "-var", "size", 3)
    want = pytest.approx(EMT_HOT_LATTICE_CONSTANT, abs=LATTICE_TOLERANCE)
    assert number("Lattice constant:", output) == want


def test_exploration(example, folder):
    """Each row of deviations belongs to the snapshot of its step."""
    example("in.explore")
    rows = np.loadtxt(folder / "model_devi.out")
    assert len(rows) == len(list(folder.glob("traj/*"))) == 51
    assert rows[:, MAX_DEVI_F].max() < 0.5  # the limit of in.halt
    committee = DPCommittee(ENSEMBLE)
    for row in rows[::10]:
        committee.calculate(read_dump(folder / "traj" / f"{row[0]:.0f}.lammpstrj", 0))
        # The snapshots have positions to six digits.
        assert row[MAX_DEVI_F] == pytest.approx(committee.deviation["max_devi_f"], abs=1e-4)


def test_halt(example, folder):
    step = number("Stopped on step:", example("in.halt"))
    rows = np.loadtxt(folder / "model_devi.out")
    deviations = rows[:, MAX_DEVI_F]
    assert 0 < step == rows[-1, 0] < 2000
    assert deviations[:-1].max() <= 0.5 < deviations[-1]
    of_doubtful_atoms = Lammps(folder).last_dump("doubtful.dump")[:, -1]
    assert of_doubtful_atoms.max() == pytest.approx(deviations[-1], rel=1e-5)


def heat_flux(pot, atoms):
    """Return the heat flux times the volume, in ASE's units."""
    result = evaluate(pot, atoms)
    velocities = atoms.get_velocities()
    kinetic = atoms.get_masses() * (velocities**2).sum(axis=1) / 2
    convection = (kinetic + result["atom_energy"]) @ velocities
    conduction = np.einsum("iab,ia->b", result["atom_virial"], velocities)
    return convection + conduction


def test_heat_flux(example, folder, pot):
    """Four picoseconds give no converged value, so Green-Kubo is applied to the same trajectory."""
    script = folder / "in.heat_flux"
    dump = "dump 1 all custom 5 states.dump id type x y z vx vy vz\n"
    dump += "dump_modify 1 format float %.12g\n"
    script.write_text(script.read_text().replace("\nthermo ", f"\n{dump}thermo "))
    got = number("Conductivity:", example("in.heat_flux", "-var", "steps", 2000))

    frames = read_dump(folder / "states.dump", ":")
    fluxes = np.array([heat_flux(pot, atoms) for atoms in frames])
    correlation = [np.mean(fluxes[lag:] * fluxes[: len(fluxes) - lag]) for lag in range(100)]
    integral = np.trapezoid(correlation, dx=10 * units.fs)
    conductivity = integral / (frames[0].get_volume() * units.kB * 300**2)
    watts_per_metre = units.J / units.s / units.m
    assert got > 0
    assert got == pytest.approx(conductivity / watts_per_metre, abs=1e-3)


def argon_forces_on(slab, argon_position):
    """Return the Lennard-Jones force of the argon atom of in.overlay on each atom of the slab."""
    epsilon = 0.01
    sigma = 3.0
    cutoff = 6.0
    shifts = np.array([[i, j, 0] for i in (-1, 0, 1) for j in (-1, 0, 1)]) @ slab.cell
    offsets = slab.positions + shifts[:, None] - argon_position
    r = np.linalg.norm(offsets, axis=-1, keepdims=True)
    repulsion = 24 * epsilon * (2 * (sigma / r) ** 12 - (sigma / r) ** 6) / r
    return np.where(r < cutoff, repulsion * offsets / r, 0).sum(axis=0)


def test_overlay(example, calculator):
    """The same collision is integrated here, with the model on the slab alone."""
    slab = crystal(3)
    slab.pbc = [True, True, False]
    positions = np.vstack([slab.positions, 3.74 * np.array([1.2, 1.3, 4])])
    masses = np.append(slab.get_masses(), 39.948)[:, None]
    angstrom_per_ps = 1 / (1000 * units.fs)
    velocities = np.zeros_like(positions)
    velocities[-1, 2] = -20 * angstrom_per_ps

    def accelerations():
        slab.positions = positions[:-1]
        from_argon = argon_forces_on(slab, positions[-1])
        forces = np.vstack([calculator.get_forces(slab) + from_argon, -from_argon.sum(axis=0)])
        return forces / masses

    for _ in range(500):  # velocity Verlet, in steps of 1 fs
        velocities += units.fs / 2 * accelerations()
        positions += units.fs * velocities
        velocities += units.fs / 2 * accelerations()

    got = number("Argon leaves with:", example("in.overlay"))
    assert got > 0
    assert got == pytest.approx(velocities[-1, 2] / angstrom_per_ps, abs=0.01)


def vacancy_barrier(calculator):
    """Return the barrier of the jump of in.neb, by ASE's NEB."""
    start = crystal(3)
    vacancy = start.positions[1].copy()
    del start[1]
    end = start.copy()
    end.positions[1] = vacancy
    images = [start, start.copy(), end]
    for atoms in images:
        atoms.calc = calculator
    for atoms in (start, end):
        assert FIRE(atoms, logfile=None).run(fmax=0.01)
    band = NEB(images, climb=True, method="improvedtangent", allow_shared_calculator=True)
    band.interpolate()
    assert FIRE(band, logfile=None).run(fmax=0.01)
    return images[1].get_potential_energy() - start.get_potential_energy()


def test_neb(example, calculator):
    output = example("in.neb", "-partition", "3x1", ranks=3)
    last_row = re.findall(r"^ *\d+ +\d.*", output, re.MULTILINE)[-1].split()
    forward, reverse = map(float, last_row[6:8])
    assert forward == pytest.approx(reverse, abs=0.01)
    assert forward == pytest.approx(vacancy_barrier(calculator), abs=0.005)
    assert forward == pytest.approx(vacancy_barrier(EMT()), abs=0.02)


def test_lammps_from_python(tmp_path):
    output = run_python("python/lammps_from_python.py", tmp_path)
    want = pytest.approx(number("DP:", output), abs=1e-6)
    assert number("lammps:", output) == want
    assert number("LAMMPSlib:", output) == want


def test_nve_in_ase(tmp_path):
    output = run_python("ase/nve.py", tmp_path)
    assert abs(number("Energy drift:", output)) < MOST_DRIFT


def test_lattice_constants_are_those_of_emt(tmp_path):
    output = run_python("python/lattice_constant.py", tmp_path)
    assert number("Cu: a =", output) == pytest.approx(3.59, abs=0.015)
    assert number("Au: a =", output) == pytest.approx(4.06, abs=0.015)


def test_relaxation_in_ase(tmp_path, emt_lattice_constant):
    output = run_python("ase/relax.py", tmp_path)
    want = pytest.approx(emt_lattice_constant, abs=LATTICE_TOLERANCE)
    assert number("Lattice constant:", output) == want


def test_thermal_expansion_in_ase(tmp_path):
    output = run_python("ase/npt.py", tmp_path)
    want = pytest.approx(EMT_HOT_LATTICE_CONSTANT, abs=LATTICE_TOLERANCE)
    assert number("Lattice constant:", output) == want
    assert (tmp_path / "npt.png").stat().st_size > 10_000


@pytest.mark.parametrize("name", ["phonons.py", "with_phonopy.py"])
def test_phonons_are_those_of_emt(name, tmp_path):
    output = run_python(f"python/{name}", tmp_path)
    assert number("Transverse at X:", output) == pytest.approx(5.5, rel=0.05)
    assert number("Longitudinal at X:", output) == pytest.approx(8.1, rel=0.05)


def test_the_infrared_peaks_are_the_vibrations_of_the_labels(tmp_path):
    """The frequencies are those of a bent triatomic molecule with SPC/Fw's force constants."""
    stretch, bend = np.array([1059.162, 75.90 / 1.012**2]) * units.kcal / units.mol
    hydrogen, oxygen, angle = 1 / 1.008, 1 / 15.999, np.radians(113.24)
    coupling = -np.sqrt(2) * oxygen * np.sin(angle)
    along, across = hydrogen + oxygen * (1 + np.array([1, -1]) * np.cos(angle))
    symmetric = np.linalg.eigvals(
        [[along, coupling], [coupling, 2 * across]] * np.r_[stretch, bend]
    )
    squares = [*np.sort(symmetric), across * stretch]
    wavenumbers = np.sqrt(squares) * units.s / (2 * np.pi * 100 * units._c)

    output = run_python("python/infrared.py", tmp_path)
    peaks = [
        number(name, output) for name in ("Bend:", "Symmetric stretch:", "Antisymmetric stretch:")
    ]
    assert peaks == pytest.approx(wavenumbers, rel=0.02)
    assert (tmp_path / "infrared.png").stat().st_size > 0


@pytest.mark.long
def test_fine_tuning(tmp_path):
    output = run_python("python/fine_tune.py", tmp_path, "--backend", "aot_eager")
    for name in ("Energy", "Force"):
        assert number(f"{name} RMSE after:", output) < number(f"{name} RMSE before:", output) / 2
    assert re.search("tuned.dp.*fused engine", output)
    assert abs(number("Energy drift:", output)) < MOST_DRIFT


def test_fine_tuning_a_dpa3_checkpoint(tmp_path):
    output = run_python("python/fine_tune_dpa3.py", tmp_path, DPA3, "--rate", "1e-2")
    assert number("Force RMSE after:", output) < 0.7 * number("Force RMSE before:", output)
    assert re.search("tuned.dp.*fused engine", output)
    assert abs(number("Energy drift:", output)) < MOST_DRIFT
