"""Reads a serialised model, a tree of dictionaries, lists and arrays, from HDF5, JSON or YAML."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def _with_arrays(tree: Any, load: Callable[[Any], Any], in_variables: bool = False) -> Any:
    """Replaces what stands for an array, anywhere under an "@variables" key, by load(it)."""
    if isinstance(tree, dict) and tree.get("@class") == "np.ndarray":
        return np.array(tree["value"], dtype=tree["dtype"])
    if isinstance(tree, dict):
        return {
            k: _with_arrays(v, load, in_variables or k == "@variables") for k, v in tree.items()
        }
    if isinstance(tree, list):
        return [_with_arrays(item, load, in_variables) for item in tree]
    return load(tree) if in_variables and tree is not None else tree


def read_hdf5(path: Path) -> Any:
    import h5py

    # Locking fails on some cluster file systems, and a reader has no use for it.
    with h5py.File(path, "r", locking=False) as file:
        model = json.loads(file.attrs["json"])["model"]
        return _with_arrays(model, lambda name: np.asarray(file[name]))


def read_json(text: bytes) -> Any:
    return _with_arrays(json.loads(text)["model"], np.asarray)


def _load_yaml(path: Path) -> Any:
    import yaml

    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def read_yaml(path: Path) -> Any:
    return _with_arrays(_load_yaml(path)["model"], np.asarray)


def read_script(path: Path, is_hdf5: bool) -> Any:
    """The training script beside the model, if there is one."""
    if not is_hdf5:
        return _load_yaml(path).get("model_def_script")
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return json.loads(file.attrs["json"]).get("model_def_script")
