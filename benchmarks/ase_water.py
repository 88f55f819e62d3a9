"""The water benchmark in ASE: python ase_water.py dprun|deepmd DATA MODEL REP STEPS"""

import sys
import time
from importlib import import_module

import numpy as np
from ase import units
from ase.io import read
from ase.md.verlet import VelocityVerlet

package, data, model, rep, steps = sys.argv[1:]
atoms = read(data, format="lammps-data", atom_style="atomic", Z_of_type={1: 8, 2: 1})
atoms = atoms.repeat(int(rep))
spread = np.sqrt(units.kB * 330 / atoms.get_masses())[:, None]
atoms.set_velocities(spread * np.random.default_rng(0).normal(size=(len(atoms), 3)))
atoms.calc = import_module(f"{package}.calculator").DP(model)

dynamics = VelocityVerlet(atoms, 0.5 * units.fs)
print("Forces:", *atoms.get_forces().ravel())
for count in (2, int(steps)):
    start = time.perf_counter()
    dynamics.run(count)
    seconds = time.perf_counter() - start
    print(f"Loop time of {seconds} on 1 procs for {count} steps with {len(atoms)} atoms")
