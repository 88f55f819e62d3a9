"""Decides which engine runs a model file."""

import warnings
from dataclasses import dataclass

from .._errors import CannotLiftError, DprunError, DprunWarning, import_extra
from .._options import Options
from ..formats import ModelFile
from ..formats.detect import Format
from ..model.description import Description
from . import exported
from .fused import FusedEngine
from .interface import Engine
from .program import ProgramEngine


@dataclass(frozen=True)
class Choice:
    engine: str
    description: Description | None = None
    """None for the exported engine."""
    reason: str = ""
    """Why `auto` did not take the fused engine."""


def choose(file: ModelFile, options: Options, head: str | None) -> Choice:
    if options.device.startswith("cuda"):
        raise DprunError("this release of dprun runs only on the CPU, but the device is cuda")
    if head is not None:
        _warn(f"{file.path} is a model with a single head, so head={head!r} has no effect")
    if options.engine == "exported":
        return Choice("exported")
    try:
        description = _lift(file, may_fall_back=options.engine == "auto")
    except CannotLiftError as error:
        if options.engine == "auto" and file.format in exported.FORMATS:
            return Choice("exported", reason=str(error))
        subject = "dprun" if options.engine == "auto" else f"the {options.engine} engine"
        raise DprunError(f"{subject} cannot run {file.path}: {error}") from None
    return Choice("fused" if options.engine == "auto" else options.engine, description)


def _lift(file: ModelFile, may_fall_back: bool) -> Description:
    description = file.lift()
    if file.format is not Format.GRAPH:
        return description
    from ..tfgraph.interpreter import MissingOpError
    from .graph_check import mismatch

    try:
        with file.reading():
            problem = mismatch(description, file.graph)
    except MissingOpError as error:
        _warn(f"the lifted model cannot be checked against its graph: {error}")
        return description
    if problem and may_fall_back:
        _warn(f"{file.path}: {problem}, so the graph itself is run. Please report this file")
    if problem:
        raise CannotLiftError(problem)
    return description


def _warn(message: str) -> None:
    warnings.warn(message, DprunWarning, stacklevel=3)


def precision_of(description: Description, options: Options) -> str:
    return description.info.network_precision if options.precision == "model" else options.precision


def open_engine(file: ModelFile, options: Options, choice: Choice) -> Engine:
    if choice.description is None:
        return _open_exported(file, options, choice.reason)
    precision = precision_of(choice.description, options)
    if choice.engine == "fused":
        return FusedEngine(choice.description, precision, options.threads)
    import_extra("torch", "the reference engine")
    from .reference import ReferenceProgram

    program = ReferenceProgram(choice.description, precision, "cpu")
    return ProgramEngine("reference", program, options.threads)


def _open_exported(file: ModelFile, options: Options, reason: str) -> Engine:
    program = exported.open_program(file, "cpu", options.threads)
    engine, why = ProgramEngine("exported", program, options.threads), reason and f" ({reason})"
    if options.precision not in ("model", engine.precision):
        raise DprunError(
            f"{file.path} runs as exported{why}, so only in the {engine.precision} that it "
            f"declares, not in {options.precision}"
        )
    engine.summary += why
    return engine
