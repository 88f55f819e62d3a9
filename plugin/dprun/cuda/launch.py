"""Starts a kernel."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import triton

# For the interpreter; tests set it to nothing, to run the shapes that a GPU gets.
interpreted_tiles = {"ATOMS": 32, "EDGES": 64}


def launch(kernel: Any, n_atoms: int, *arguments: Any, warps: int, **constants: Any) -> None:
    """The kernel's first argument is the number of atoms. `constants` has the tiles for a GPU."""
    device = next(value.device for value in arguments if isinstance(value, torch.Tensor))
    if device.type == "cpu":
        constants |= {name: size for name, size in interpreted_tiles.items() if name in constants}
    grid = (triton.cdiv(n_atoms, constants["ATOMS"]),)
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        np.errstate(all="ignore"),
    ):
        if n_atoms:
            kernel[grid](n_atoms, *arguments, num_warps=warps, enable_fp_fusion=True, **constants)
