"""Fine-tunes a DPA-3 checkpoint on a few frames of a Cu-Au alloy, and runs the result in LAMMPS.

The labels are those of ASE's EMT, which stands for your own calculations. The saved file, tuned.dp,
has only the one head and the two elements.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import dprun.torch
import numpy as np
import torch
from ase.build import bulk
from ase.calculators.emt import EMT

EXAMPLES = Path(__file__).parent.parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a checkpoint, or a name such as DPA-3.1-3M")
parser.add_argument("--head", help="the head to start from, if the model has several")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--rate", type=float, default=1e-4, help="the learning rate")
args = parser.parse_args()

model = dprun.torch.load(args.model, head=args.head)
rng = np.random.default_rng(0)


def labelled_frame():
    """Return the model's inputs, the energy and the forces of a rattled alloy of 8 atoms."""
    atoms = bulk("Cu", a=rng.uniform(3.7, 3.9), cubic=True).repeat((1, 1, 2))
    atoms.symbols[rng.permutation(len(atoms))[:2]] = "Au"
    atoms.rattle(0.1, rng=rng)
    atoms.calc = EMT()
    return model.inputs(atoms), atoms.get_potential_energy(), torch.tensor(atoms.get_forces())


def errors(inputs, energy, forces):
    """Return the error of the energy per atom, and those of the forces."""
    model_energy, model_forces = model.energy_and_forces(*inputs)
    return (model_energy - energy) / len(forces), model_forces - forces


def report(when):
    of_forces = torch.cat([errors(*frame)[1].detach() for frame in validation])
    print(f"Force RMSE {when}: {of_forces.square().mean().sqrt():.4f} eV/Å")


training = [labelled_frame() for _ in range(8)]
validation = [labelled_frame() for _ in range(2)]
report("before")

# New labels have another zero of energy. Training would be slow to find it, so it is set first.
with torch.no_grad():
    shift = np.mean([(energy - model(*inputs).sum()) / 8 for inputs, energy, _ in training])
    model.get_parameter("energies.terms.0.fittings.offsets").add_(shift)

optimiser = torch.optim.Adam(model.parameters(), lr=args.rate)
for _ in range(args.epochs):
    for index in rng.permutation(len(training)):
        optimiser.zero_grad()
        of_energy, of_forces = errors(*training[index])
        (of_energy.square() + of_forces.square().mean()).backward()
        optimiser.step()
report("after")

dprun.torch.save(model, "tuned.dp", elements=["Cu", "Au"])
lmp = Path(sys.executable).with_name("lmp")
script = EXAMPLES / "lammps" / "in.nve"
options = "-log none -var model tuned.dp -var steps 20".split()
subprocess.run([lmp, "-in", script, *options], check=True)
