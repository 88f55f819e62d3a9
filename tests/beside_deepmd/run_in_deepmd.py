"""Evaluates `.dp` files with DeePMD-kit. It runs in a process that has that package.

    python run_in_deepmd.py FILE.dp...

Beside each file, FILE.in.npz has frames under "frame/input", and FILE.out.npz gets the results.
The atoms' values are those of the array backend, which opens a `.dp`. That has no derivatives, so
the forces are those of the backend that `dp convert-backend` would give the file to.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from deepmd.dpmodel.model.base_model import BaseModel as ArrayModel
from deepmd.dpmodel.utils.serialization import load_dp_model
from deepmd.pt.model.model import BaseModel as TorchModel
from deepmd.pt.model.model.spin_model import SpinEnergyModel

INPUTS = {"cell": "box", "fparam": "fparam", "aparam": "aparam", "charge_spin": "charge_spin"}
TENSORS = ("dipole", "polar")


def arguments_of(frame):
    arguments = {"coord": frame["coord"], "atype": frame["atype"].astype(np.int64)}
    arguments |= {theirs: frame[ours] for ours, theirs in INPUTS.items() if ours in frame}
    if "spin" in frame:
        arguments["spin"] = frame["spin"]
    if "box" in arguments:
        arguments["box"] = arguments["box"].ravel()
    return {name: values[None] for name, values in arguments.items()}


def evaluate(path):
    frames = {}
    for key, values in np.load(path.with_suffix(".in.npz")).items():
        name, quantity = key.split("/")
        frames.setdefault(name, {})[quantity] = values

    tree = load_dp_model(str(path))["model"]
    array_model = ArrayModel.deserialize(tree)
    gives_forces = tree.get("fitting", {}).get("type", "ener").endswith("ener")
    if None in tree.get("descriptor", {}).get("embeddings", {}).get("networks", ()):
        gives_forces = False  # Only the array backend runs a model that has just its tables.
    if gives_forces:
        torch_model = torch_model_of(load_dp_model(str(path))["model"])
    # Its array backend evaluates no model with a ZBL potential, whoever wrote the file.
    is_bridged = any(part["type"] == "inner_potential" for part in tree.get("models", ()))
    results = {}
    for name, frame in frames.items():
        arguments = arguments_of(frame)
        if gives_forces:
            tensors = {key: torch.tensor(values) for key, values in arguments.items()}
            tensors["coord"].requires_grad_()
            outputs = {
                key: values.detach().numpy() for key, values in torch_model(**tensors).items()
            }
            results[f"{name}/forces"] = outputs["force"][0]
        if not is_bridged:
            outputs = array_model.call(**arguments)
        key = next(
            (key for key in outputs if key.startswith("atom_") or key in TENSORS),
            "energy",  # A sum of models gives the atoms' energies under this name.
        )
        results[f"{name}/atom_values"] = outputs[key][0]
    np.savez(path.with_suffix(".out.npz"), **results)


def torch_model_of(tree):
    if tree["type"] == "spin_ener":
        return SpinEnergyModel.deserialize(tree).eval()
    descriptor = tree.get("models", [tree])[0]["descriptor"]
    if descriptor["type"] == "SeZM":
        from deepmd.pt_expt.model import BaseModel

        return BaseModel.deserialize(tree).eval()
    # Its tables need a library that is not installed here, so it runs the nets beside them.
    descriptor.pop("compress", None)
    return TorchModel.deserialize(tree).eval()


for argument in sys.argv[1:]:
    evaluate(Path(argument))
