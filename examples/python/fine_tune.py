"""Fine-tunes the example model on new labels, with a compiled training step.

The labels stand for another level of theory: they are those of ASE's EMT, 15% stiffer and shifted.
It writes tuned.dp and learning_curve.png, and then runs tuned.dp in LAMMPS.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import dprun.torch
import matplotlib.pyplot as plt
import numpy as np
import torch
from ase.build import bulk
from ase.calculators.emt import EMT

EXAMPLES = Path(__file__).parent.parent
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--backend", default="inductor", help="of torch.compile")
args = parser.parse_args()

model = dprun.torch.load(EXAMPLES / "model" / "cuau.pb")
rng = np.random.default_rng(0)


def labelled_frame():
    """A random alloy of 16 to 32 atoms, as the model's inputs, energy and forces."""
    gold = rng.random()
    atoms = bulk("Cu", a=3.59 + 0.47 * gold, cubic=True).repeat((2, 2, rng.integers(1, 3)))
    atoms.symbols[rng.random(len(atoms)) < gold] = "Au"
    atoms.rattle(0.1, rng=rng)
    atoms.calc = EMT()
    energy = 1.15 * atoms.get_potential_energy() - 0.05 * len(atoms)
    return model.inputs(atoms), torch.tensor(energy), torch.tensor(1.15 * atoms.get_forces())


@torch.compile(fullgraph=True, dynamic=True, backend=args.backend)
def squared_errors(inputs, energy, forces):
    """Of the energy per atom and of the forces. One trace serves all sizes and compositions."""
    got_energy, got_forces = model.energy_and_forces(*inputs)
    per_atom = (got_energy - energy) / forces.shape[0]
    return torch.stack([per_atom.square(), (got_forces - forces).square().mean()])


def validation_errors():
    return torch.stack([squared_errors(*frame).detach() for frame in validation]).mean(0).sqrt()


training, validation = ([labelled_frame() for _ in range(count)] for count in (24, 8))
optimiser = torch.optim.Adam(model.parameters(), 3e-4)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, args.epochs)
curve = [validation_errors()]
for _ in range(args.epochs):
    for k in rng.permutation(len(training)):
        optimiser.zero_grad()
        squared_errors(*training[k]).sum().backward()
        optimiser.step()
    schedule.step()
    curve.append(validation_errors())

for name, (energy, forces) in (("before", curve[0]), ("after", curve[-1])):
    print(f"Energy RMSE {name}: {energy:.4f} eV per atom\nForce RMSE {name}: {forces:.4f} eV/Å")
plt.semilogy(torch.stack(curve), "o-", label=["energy, eV per atom", "force, eV/Å"])
plt.gca().set(xlabel="epoch", ylabel="validation RMSE")
plt.legend()
plt.savefig("learning_curve.png")

dprun.torch.save(model, "tuned.dp")
lmp, script = Path(sys.executable).with_name("lmp"), EXAMPLES / "lammps" / "in.nve"
variables = "-log none -var model tuned.dp -var steps 100".split()
subprocess.run([lmp, "-in", script, *variables], check=True)
