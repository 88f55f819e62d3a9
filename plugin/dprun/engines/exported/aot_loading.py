"""Loads the machine code in a `.pt2`, or the graph of torch ops in a `.pte`, as a function."""

import json
import logging
import platform
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..._base.errors import ForeignCodeError
from ...formats.archive import Archive
from .torch_ops import EXPORT_NAMESPACE

Runner = Callable[..., dict[str, Tensor]]
"""A loaded model. It takes its inputs by position, and returns its outputs by name."""

# The flags in /proc/cpuinfo for the instruction sets that torch names differently.
_CPU_FLAGS = {"avx512": "avx512f", "neon": "asimd", "sve256": "sve", "sve128": "sve"}
# torch takes this index to mean the current device.
_CURRENT_DEVICE = -1


def load_machine_code(path: Path, device: torch.device, inner: IO[bytes] | None = None) -> Runner:
    """Load a `.pt2`, or with `inner` a further `.pt2` that came out of that file.

    torch's `aoti_load_package` wraps the same loader, but imports its compiler: 2 s and 150 MB.
    """
    with Archive(path, inner) as archive, tempfile.TemporaryDirectory() as folder:
        _require_fitting_machine(archive, device)
        copy = Path(folder, "model.pt2")
        archive.rewrite(copy, _with_our_ops)
        index = _CURRENT_DEVICE if device.index is None else device.index
        try:
            loader = torch._C._aoti.AOTIModelPackageLoader(str(copy), "model", False, 1, index)
        except RuntimeError as error:
            raise ForeignCodeError(
                f"its machine code does not load with torch {torch.__version__} on this system "
                f"({str(error).splitlines()[0]}). Install the torch that froze it"
            ) from error
    _, output_layout = map(pytree.treespec_loads, loader.get_call_spec())

    def run(*inputs: object) -> dict[str, Tensor]:
        tensors = [each for each in pytree.tree_leaves(inputs) if isinstance(each, Tensor)]
        outputs: dict[str, Tensor] = pytree.tree_unflatten(loader.boxed_run(tensors), output_layout)
        return outputs

    return run


def _with_our_ops(name: str, content: bytes) -> bytes:
    """Edit an entry of a `.pt2`, so that it calls dprun's ops in place of DeePMD-kit's."""
    if "/extra/" in name:  # torch would take an archive in there for text.
        return b""
    if name.endswith("wrapper.json"):
        return content.replace(b"deepmd_export::", f"{EXPORT_NAMESPACE}::".encode())
    return content


def _require_fitting_machine(archive: Archive, device: torch.device) -> None:
    """Refuse machine code that is for another device, architecture or instruction set."""
    names = [name for name in archive.namelist() if name.endswith("wrapper_metadata.json")]
    built_for = json.loads(archive.content(names[0])) if names else {}
    machine = platform.machine()
    needs = [built_for.get("AOTI_DEVICE_KEY", device.type), built_for.get("AOTI_MACHINE", machine)]
    missing = [need for need in needs if need not in (device.type, machine)]
    if device.type == "cpu":
        missing += _missing_instruction_sets(built_for.get("AOTI_CPU_ISA", ""))
    if missing:
        raise ForeignCodeError(
            f"its machine code needs {' and '.join(missing)}, but this is {device.type} on "
            f"{machine}. Run it there, or freeze the model again on this machine"
        )


def _missing_instruction_sets(listed: str) -> list[str]:
    """Return those of the instruction sets, as torch lists them, that this CPU lacks."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    names = listed.replace("INVALID_VEC_ISA", "").split()
    return [name for name in names if _CPU_FLAGS.get(name.lower(), name.lower()) not in flags]


def load_graph(path: Path, device: torch.device) -> Runner:
    """Load a `.pte`, and move it to the device."""
    from torch.export.passes import move_to_device_pass

    logging.getLogger("torch._export.serde.serialize").setLevel(logging.ERROR)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        exported = torch.export.load(file)
        module = move_to_device_pass(exported, device).module()
    runner: Runner = module.requires_grad_(False)
    return runner
