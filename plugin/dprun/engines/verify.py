"""The self-checks at load. Each evaluates the probe on engines that Python can reach."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._base.arrays import Array
from .._base.devices import CPU
from .._base.errors import DprunError, DprunWarning, ForeignCodeError, InputError
from .._base.options import Options
from .._base.text import plain
from ..description.checks import require
from ..description.model import Description
from ..formats import ModelFile
from ..formats.detect import Format
from . import exported, registry
from .interface import Engine, Request
from .native.engine import open_native
from .probe import ENERGY_SIZE_SHARE, TOLERANCES, probe
from .programs.engine import ProgramEngine
from .registry import Source


def check_lifting(source: Source, *, may_run_code: bool) -> str | None:
    """Compare a lifted model with its file's own graph or code. Return how they differ, if they do.

    Graphs are built in many ways, the code of DPA has changed between releases, and compiled
    weights are known only by their order. Other files are not compared, and nor is code that cannot
    run here.
    """
    from ..formats.tensorflow.interpreter import CannotInterpretError

    file = source.file
    if file.format is Format.GRAPH:
        what = "graph"
    elif may_run_code and not source.lifted.is_local and (file.has_code or file.has_bare_weights):
        what = "code"
    else:
        return None
    if registry.why_not(source, "exported", "cpu"):
        return None

    try:
        own = _open_on_cpu("exported", source, precision="model")
        lifted = engine_without_torch(source.lifted)
        with file.reading():
            how = _difference_in_inputs(lifted, own) or difference(lifted, own, source.lifted)
    except ForeignCodeError:
        return None
    except CannotInterpretError as error:
        message = f"the lifted model cannot be checked against its graph: {error}"
        warnings.warn(plain(message), DprunWarning, stacklevel=3)
        return None
    return None if how is None else f"its lifted form differs from its own {what} {how}"


def _difference_in_inputs(engine: Engine, judge: Engine) -> str | None:
    """Return why two engines cannot be given the same request, or None if they can."""
    for fact in ("n_types", "n_fparam", "n_aparam", "n_charge_spin"):
        if getattr(engine.info, fact) != getattr(judge.info, fact):
            return f"in {fact}"
    return None


def check_weights(engine: Engine, file: ModelFile) -> None:
    """Refuse a graph or a compiled file whose weights are unsound, as only a result can show."""
    if file.format not in (Format.GRAPH, *exported.COMPILED):
        return
    if engine.info.needs_whole_frames:  # The probe does not have what these models need.
        return
    with file.reading(), suppress(InputError):  # Nor need it have the axes of a local frame.
        results = _results(engine, probe(engine.info))
        is_finite = all(np.isfinite(values).all() for values in results.values())
        require(is_finite, "its results are NaN, as its weights may be")


def check_against_the_cpu(engine: Engine, source: Source) -> None:
    """Refuse an engine of torch on a GPU whose results differ from those on the CPU."""
    from .programs.device import DeviceEngine

    if source.description is not None:
        judge = plainest_engine(source)
    elif source.file.format is Format.AOT and isinstance(engine, DeviceEngine):
        judge = engine.on_list  # Its machine code is for one device, so only the list is judged.
    else:
        judge = _open_on_cpu("exported", source, precision="model")
    if source.description is None:
        check_weights(judge, source.file)
    if how := difference(engine, judge, source.description):
        raise DprunError(f"it differs from the CPU {how}")


def table_error(source: Source) -> float:
    """Return the most that the fused CPU engine's tables change a force on the probe, in eV/Å."""
    request = replace(probe(source.lifted.info, source.lifted), values_only=False)
    with_tables = _open_on_cpu("fused", source, precision="float64").evaluate(request)
    without = plainest_engine(source).evaluate(request)
    return float(np.abs(with_tables.forces - without.forces).max())


def plainest_engine(source: Source) -> Engine:
    """Return an engine on the CPU that starts at once and approximates nothing."""
    if source.lifted.is_local:
        return engine_without_torch(source.lifted)
    return _open_on_cpu("reference", source, precision="float64")


def engine_without_torch(model: Description) -> Engine:
    """Return an engine on the CPU for any description, in float64."""
    if model.is_local:
        return open_native(model, precision="float64", threads=1, tabulate=False)
    from .plans.program import PlanProgram

    return ProgramEngine("fused", PlanProgram(model, "float64"), threads=1)


def _open_on_cpu(name: str, source: Source, *, precision: str) -> Engine:
    options = Options(engine=name, device="cpu", precision=precision, threads=1)
    entry = next(
        entry for entry in registry.entries(name, "cpu") if entry.why_unfit(source) is None
    )
    return entry.open(source, options, CPU)


def difference(
    engine: Engine, judge: Engine, model: Description | None, types: Array | None = None
) -> str | None:
    """Return how two engines differ on the probe, or None if they agree.

    `types` gives the judge's number for each type of the engine, if it has other numbers.
    """
    request = probe((judge if types is None else engine).info, model)
    actual = _results(engine, request)
    if types is not None:
        request = replace(request, types=types[request.types].astype(np.int32))
    tolerance = TOLERANCES[lowest_precision(model, engine, judge)]
    for name, expected in _results(judge, request).items():
        largest = np.abs(expected).max()
        if name == "energies":
            largest *= ENERGY_SIZE_SHARE
        error = np.abs(actual[name] - expected).max()
        if not error <= tolerance * (1 + largest):
            return f"by {error:.2g} in {name}"
    return None


def lowest_precision(model: Description | None, *engines: Engine) -> str:
    """Return the lowest precision that any part of a model, or of its engines, works in."""
    precisions = set() if model is None else set(model.precisions)
    for engine in engines:
        precisions |= {engine.info.interface_precision, engine.precision}
    return "float32" if "float32" in precisions else "float64"


def _results(engine: Engine, request: Request) -> dict[str, Array]:
    result = engine.evaluate(request)
    assert result.atom_values is not None
    if request.values_only:
        return {"values": result.atom_values}
    return {"energies": result.atom_values, "forces": result.forces}
