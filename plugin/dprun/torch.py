"""A model as a `torch.nn.Module`, and the way back to a file."""

from collections.abc import Sequence

from ._base.errors import DprunError, import_extra

torch = import_extra("torch", "dprun.torch")

from ._base.files import PathLike
from ._base.options import resolve_options
from ._saving.checked import save_checked
from ._saving.trained import with_weights_of
from .description.model import Description
from .engines.choice import candidates, examine
from .engines.evaluator import open_file
from .engines.interface import Engine
from .engines.programs.engine import ProgramEngine
from .engines.programs.torch_settings import plain_torch
from .engines.reference.program import ReferenceProgram
from .formats.kinds import require_kind
from .modules.model import Inputs, Model

__all__ = ["Inputs", "Model", "load", "save"]


def load(model: PathLike, *, precision: str = "model", head: str | int | None = None) -> Model:
    """Read a model file into a module on the CPU, with trainable parameters.

    Args:
        model: A file that dprun can lift. No code in it is run.
        precision: The precision of the networks: "float64", "float32", or "model" for the file's.
        head: The head of a multi-task model, or 0 for its first.

    Raises:
        DprunError: The file is damaged, or has something that dprun cannot lift.
    """
    file = open_file(model, head)
    options = resolve_options({"engine": "reference", "device": "cpu", "precision": precision})
    with plain_torch():
        source = examine(file, options)
        if source.description is not None:
            require_kind(source.lifted.info, ["energy"], path=file.path, user="dprun.torch")
        candidates(source, options)  # This refuses what the reference engine cannot run.
        module = Model(source.lifted, getattr(torch, source.precision(options)))
    module._source = file.path
    return module


def save(module: Model, path: PathLike, *, elements: Sequence[str] | None = None) -> None:
    """Write a module with its present weights as a `.dp` file.

    Args:
        module: A model from `load`. It may have been through `torch.compile`.
        path: The file to write, named `*.dp`. It appears only if it gives the module's results when
            it is read back, and it may not be the file that the module was loaded from.
        elements: The elements that the file is to have, in this order, if not all.

    Raises:
        DprunError: The format cannot express the model, the name is that of another format, or the
            file cannot be written.
    """
    module = getattr(module, "_orig_mod", module)  # torch.compile wraps it.
    if not isinstance(module, Model):
        raise DprunError(f"save takes a module from dprun.torch.load, got {type(module).__name__}")

    def open_judge(description: Description) -> Engine:
        program = ReferenceProgram(description, "float64", "cpu")
        program.module.load_state_dict(module.energies.state_dict())
        return ProgramEngine("reference", program, threads=1)

    with plain_torch():
        model = with_weights_of(module.energies, module._description)
        save_checked(model, path, elements=elements, source=module._source, open_judge=open_judge)
