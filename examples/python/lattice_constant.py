"""The lattice constants of copper and gold, from one batch of frames for each."""

from pathlib import Path

import numpy as np
from dprun import DeepPot

pot = DeepPot(Path(__file__).parent.parent / "model" / "cuau.pb")
basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
spacings = np.linspace(3.4, 4.3, 91)
coords, cells = spacings[:, None, None] * basis, spacings[:, None, None] * np.eye(3)

for index, element in enumerate(pot.get_type_map()):
    energies, forces, virials = pot.eval(coords, cells, [index] * len(basis))
    print(f"{element}: a = {spacings[energies.argmin()]:.2f} Å")
