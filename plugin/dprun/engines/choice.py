"""Decides which engine runs a model file."""

import warnings
from dataclasses import dataclass

from .._errors import CannotLiftError, DprunError, DprunWarning, import_extra
from .._options import Options
from ..formats import ModelFile
from ..model.description import Description
from .fused import FusedEngine
from .interface import Engine


@dataclass(frozen=True)
class Choice:
    engine: str
    description: Description
    precision: str


def choose(file: ModelFile, options: Options, head: str | None) -> Choice:
    if options.device.startswith("cuda"):
        raise DprunError("this release of dprun runs only on the CPU, but the device is cuda")
    if options.engine == "exported":
        raise DprunError("this release of dprun has no exported engine")
    try:
        description = file.lift()
    except CannotLiftError as error:
        raise DprunError(f"dprun cannot run {file.path}: {error}") from None
    if head is not None:
        message = f"{file.path} is a model with a single head, so head={head!r} has no effect"
        warnings.warn(message, DprunWarning, stacklevel=2)
    declared = description.info.network_precision
    precision = declared if options.precision == "model" else options.precision
    return Choice("fused" if options.engine == "auto" else options.engine, description, precision)


def open_engine(file: ModelFile, options: Options, head: str | None = None) -> Engine:
    choice = choose(file, options, head)
    if choice.engine == "fused":
        return FusedEngine(choice.description, choice.precision, options.threads)
    import_extra("torch", "the reference engine")
    from .reference import ReferenceEngine

    return ReferenceEngine(choice.description, choice.precision, options.threads)
