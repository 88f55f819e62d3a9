"""Cu3Au at constant energy, in ASE."""

import time
from pathlib import Path

import numpy as np
from ase import units
from ase.build import bulk
from ase.md.verlet import VelocityVerlet
from dprun import DP

MODEL = Path(__file__).parent.parent / "model" / "cuau.pb"
STEPS = 500

atoms = bulk("Cu", a=3.74, cubic=True)
atoms.symbols[0] = "Au"
atoms = atoms.repeat(5)
spread = np.sqrt(units.kB * 600 / atoms.get_masses())[:, None]
atoms.set_velocities(spread * np.random.default_rng(1).normal(size=(len(atoms), 3)))
atoms.calc = DP(MODEL)

start = atoms.get_total_energy()
clock = time.perf_counter()
VelocityVerlet(atoms, 2 * units.fs, logfile="-", loginterval=100).run(STEPS)
seconds = time.perf_counter() - clock

drift = 1e3 * (atoms.get_total_energy() - start) / len(atoms)
print(f"Energy drift: {drift:.4f} meV per atom in {0.002 * STEPS:g} ps")
print(f"Speed: {1e6 * seconds / len(atoms) / STEPS:.1f} us per atom and step")
