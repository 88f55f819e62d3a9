"""Makes a DPA-4 checkpoint with DeePMD-kit, and stores the results that it gives.

    python make_dpa4.py FOLDER

It reads model.json and frame.npz there, and writes model.pt and expected.npz.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from deepmd.infer import DeepPot
from deepmd.pt.model.model import get_model
from deepmd.pt.train.wrapper import ModelWrapper
from deepmd.utils.argcheck import model_args

folder = Path(sys.argv[1])
options = model_args().normalize_value(json.loads((folder / "model.json").read_text()))
model = get_model(options)
torch.manual_seed(0)
with torch.no_grad():  # Many fresh weights are zero, and would hide what comes before them.
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
torch.save({"model": ModelWrapper(model, model_params=options).state_dict()}, folder / "model.pt")

frame = np.load(folder / "frame.npz")
results = DeepPot(str(folder / "model.pt")).eval(
    frame["coord"][None], frame["cell"][None], frame["atype"], atomic=True
)
names = ("energy", "forces", "virial", "atom_energy", "atom_virial")
np.savez(folder / "expected.npz", **dict(zip(names, results, strict=True)))
