"""Picks the engine for a model file from the registry, and opens it."""

import warnings

from .._base.devices import CPU
from .._base.errors import CannotLiftError, DprunError, DprunWarning, import_extra
from .._base.options import Options
from .._base.text import plain
from ..formats import ModelFile
from ..formats.detect import Format
from . import registry, verify
from .interface import Engine
from .registry import Entry, Source


def examine(file: ModelFile, options: Options) -> Source:
    """Lift a file, unless the exported engine is asked for, and check what comes of it."""
    if file.head is not None and not file.heads:
        _warn(f"{file.path} is a model with a single head, so head={file.head!r} has no effect")
    _warn_of_half_precision(file)
    if options.engine == "exported":
        return Source(file, lift_problem="the exported engine was asked for")
    try:
        source = Source(file, file.lift())
    except CannotLiftError as error:
        return Source(file, lift_problem=str(error))

    # A named engine runs no code from the file.
    is_auto = options.engine == "auto"
    if problem := verify.check_lifting(source, may_run_code=is_auto):
        if is_auto:
            _warn(f"{file.path}: {problem}, so it runs as exported. Please report this file")
        return Source(file, lift_problem=problem)
    return source


def _warn_of_half_precision(file: ModelFile) -> None:
    if file.format is Format.GRAPH and (precision := file.graph.half_precision):
        _warn(
            f"{file.path} has layers in {precision}, which dprun runs in float32, so its results "
            f"differ from DeePMD-kit's by the rounding of {precision}"
        )


def candidates(source: Source, options: Options, *, for_a_host: bool = False) -> list[Entry]:
    """Return the entries to try in turn. Only one on a GPU may fail and give way to the next.

    For a host, an entry that needs no Python stays among them even if there is no GPU here. Each
    rank looks for its own, in `dprun_open`.

    Raises:
        DprunError: No entry can run the model with these options.
    """
    fit = [entry for entry in registry.entries(options.engine) if entry.why_unfit(source) is None]
    if options.engine == "auto":
        fit = [entry for entry in fit if entry.suits_auto(source, options)]
    on_cpu = [entry for entry in fit if entry.device == "cpu"]
    if not on_cpu:
        subject = "dprun" if options.engine == "auto" else f"the {options.engine} engine"
        reason = registry.why_not(source, options.engine, "cpu")
        raise DprunError(f"{subject} cannot run {source.file.path}: {reason}")

    if options.device.startswith("cuda"):
        on_gpu = [entry for entry in fit if entry.device == "cuda"]
        if not on_gpu:
            reason = registry.why_not(source, on_cpu[0].name, "cuda")
            raise DprunError(f"{source.file.path} cannot run on {options.device}: {reason}")
        return _installed(on_gpu)

    best_on_cpu = _installed(on_cpu)[0]
    if options.device == "cpu":
        return [best_on_cpu]

    def is_worth_trying(entry: Entry) -> bool:
        if for_a_host and entry.settings is not None:
            return True
        return entry.finder.may_have_a_gpu()

    better = [entry for entry in fit[: fit.index(best_on_cpu)] if entry.device == "cuda"]
    return [*filter(is_worth_trying, better), best_on_cpu]


def _installed(entries: list[Entry]) -> list[Entry]:
    """Return the entries that have their packages, or else the first, whose error names one."""
    return [entry for entry in entries if entry.why_uninstalled() is None] or entries[:1]


def open_engine(source: Source, options: Options) -> Engine:
    """Open the best engine that works."""
    return open_first(candidates(source, options), source, options, by_local_rank=False)


def open_first(
    entries: list[Entry], source: Source, options: Options, *, by_local_rank: bool
) -> Engine:
    """Open the first entry that works. With `by_local_rank`, ranks spread over a node's GPUs."""
    *earlier, last = entries
    if options.device.startswith("cuda"):  # With no GPU there is nothing to fall back on.
        entries[0].finder.open_gpu(options.device, by_local_rank)

    def attempt(entry: Entry) -> Engine:
        if entry.device == "cuda":
            engine = _open_on_gpu(entry, source, options, by_local_rank)
        else:
            engine = entry.open(source, options, CPU)
        return _accepted(engine, source, options)

    for entry in earlier:
        try:
            return attempt(entry)
        except DprunError as error:
            _warn(f"{error}. The next engine is used instead")
    return attempt(last)


def why_exported(source: Source, options: Options) -> str | None:
    """Return why `auto` had no choice but the exported engine, or None if it had one."""
    if options.engine != "auto":
        return None
    return registry.why_not(source, "fused", "cpu")


def _open_on_gpu(entry: Entry, source: Source, options: Options, by_local_rank: bool) -> Engine:
    device = entry.finder.open_gpu(options.device, by_local_rank)
    if entry.settings is not None:  # `dprun_open` has a safety net of its own.
        return entry.open(source, options, device)
    try:
        if entry.why_uninstalled():
            for package in entry.packages:
                import_extra(package, f"the {entry.name} engine on a GPU", "cuda")
        engine = entry.open(source, options, device)
        verify.check_against_the_cpu(engine, source)
    except Exception as error:  # Drivers and compilers have errors of their own.
        cause = error if isinstance(error, DprunError) else f"{type(error).__name__}: {error}"
        raise DprunError(f"the {entry.name} engine fails on {device.name}: {cause}") from error
    return engine


def _accepted(engine: Engine, source: Source, options: Options) -> Engine:
    """Return an engine once it has passed what only the opened exported engine can show."""
    if engine.name != "exported":
        return engine
    verify.check_weights(engine, source.file)
    reason = why_exported(source, options)
    remark = f" ({plain(reason)})" if reason else ""
    if options.precision not in ("model", engine.precision):
        raise DprunError(
            f"{source.file.path} runs as exported{remark}, so only in the {engine.precision} that "
            f"it declares, not in {options.precision}"
        )
    engine.summary += remark
    return engine


def _warn(message: str) -> None:
    warnings.warn(plain(message), DprunWarning, stacklevel=3)
