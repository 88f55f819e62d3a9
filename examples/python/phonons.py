"""The phonons of copper from Γ to X, by the Hessian of a supercell. It writes phonons.png."""

from pathlib import Path

import dprun.torch
import matplotlib.pyplot as plt
import numpy as np
from ase import units
from ase.build import bulk

A = 3.59
model = dprun.torch.load(Path(__file__).parent.parent / "model" / "cuau.pb")
atoms = bulk("Cu", a=A, cubic=True).repeat((8, 1, 1))
constants = model.hessian(*model.inputs(atoms))[0].numpy()  # between the first atom and each

along = atoms.get_distances(0, range(len(atoms)), mic=True, vector=True)[:, 0]
wavevectors = np.linspace(0, 1, 41)
matrices = np.einsum("ajb,qj->qab", constants, np.cos(2 * np.pi / A * np.outer(wavevectors, along)))
squares = np.linalg.eigvalsh(matrices / atoms.get_masses()[0])
terahertz = np.sign(squares) * np.sqrt(np.abs(squares)) * units.s / (2e12 * np.pi)

plt.plot(wavevectors, terahertz, color="C0")
plt.xticks([0, 1], ["Γ", "X"])
plt.ylabel("frequency, THz")
plt.savefig("phonons.png")
print(f"Transverse at X: {terahertz[-1, 0]:.2f} THz\nLongitudinal at X: {terahertz[-1, 2]:.2f} THz")
