"""Reads what DeePMD-kit stores beside the program in a `.pt2` or a `.pte`."""

import json
from pathlib import Path
from typing import Any

from ..._base.errors import CannotLiftError, DamagedModelError
from ..archive import Archive
from ..serialised.storage import read_json
from .compiled_dpa4 import compiled_dpa4_tree
from .dpa4 import is_dpa4_model


def read_extra(path: Path, name: str) -> bytes:
    """Return a file from the `extra` folder of a PyTorch archive, or no bytes if it is missing."""
    with Archive(path) as archive:
        for entry in archive.namelist():
            if f"/{entry}".endswith(f"/extra/{name}"):
                return archive.content(entry)
    return b""


def read_training_input(path: Path) -> bytes:
    """Return the `model` section of the training input as JSON, or no bytes if it is missing."""
    return read_extra(path, "model_def_script.json")


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the facts that the file states about its model."""
    text = read_extra(path, "metadata.json")
    if not text:
        raise DamagedModelError("it has no metadata.json")
    metadata: dict[str, Any] = {"lower_input_kind": "nlist"} | json.loads(text)
    return metadata


def read_serialised(path: Path) -> Any:
    """Return the serialised model that the file carries, if its program computes just that."""
    input_form = read_metadata(path)["lower_input_kind"]
    text = read_extra(path, "model.json")
    options = json.loads(read_training_input(path) or "{}")
    tree = read_json(text, path) if text else None
    if is_dpa4_model(tree or options):
        return tree or compiled_dpa4_tree(path, options)
    # The other forms have no slots, so they do not compute what the serialised model describes.
    if input_form != "nlist":
        raise CannotLiftError(f"it has the input form {input_form!r}")
    if tree is None:
        raise CannotLiftError("it carries no model.json")
    return tree
