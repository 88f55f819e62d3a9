"""Cu3Au at 600 K and zero pressure, watched by a committee. It writes npt.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from ase import units
from ase.build import bulk
from ase.md.nptberendsen import NPTBerendsen
from dprun import DPCommittee
from tqdm import tqdm

MODELS = Path(__file__).parent.parent / "model"
STEPS = 400

atoms = bulk("Cu", a=3.72, cubic=True)
atoms.symbols[0] = "Au"
atoms = atoms.repeat(3)
spread = np.sqrt(units.kB * 1200 / atoms.get_masses())[:, None]
atoms.set_velocities(spread * np.random.default_rng(1).normal(size=(len(atoms), 3)))
atoms.calc = DPCommittee([MODELS / name for name in ("cuau.pb", "cuau.1.pb", "cuau.2.pb")])

dynamics = NPTBerendsen(
    atoms,
    4 * units.fs,
    temperature_K=600,
    pressure_au=0,
    taut=100 * units.fs,
    taup=200 * units.fs,
    compressibility_au=1 / (140 * units.GPa),
)
rows = [
    (atoms.get_temperature(), atoms.cell[0, 0] / 3, atoms.calc.deviation["max_devi_f"])
    for _ in tqdm(dynamics.irun(STEPS), total=STEPS + 1)
]

figure, panels = plt.subplots(3, sharex=True, layout="constrained")
labels = ("temperature, K", "lattice constant, Å", "deviation, eV/Å")
for panel, values, label in zip(panels, np.transpose(rows), labels, strict=True):
    panel.plot(0.004 * np.arange(len(rows)), values)
    panel.set_ylabel(label)
panels[-1].set_xlabel("time, ps")
figure.savefig("npt.png")
print(f"Lattice constant: {np.mean(rows[STEPS // 2 :], axis=0)[1]:.3f} Å")
