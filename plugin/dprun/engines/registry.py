"""The list of all engines, each with what it can run and how it is opened.

A new engine is one entry of `ENTRIES`. Whatever asks which engine runs a file, or why another does
not, asks here. Looking at an entry imports no framework; only opening it does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec

from .._base import devices
from .._base.devices import CPU, Device
from .._base.errors import import_extra
from .._base.options import Options
from ..description.info import ENERGY
from ..description.model import Description
from ..formats import ModelFile
from ..formats.detect import Format
from . import exported
from .interface import Engine
from .native import gpus
from .native.engine import open_with
from .native.settings import Settings, cpu_settings, cuda_settings, with_safety_net
from .programs.engine import ProgramEngine
from .programs.program import Program


@dataclass(frozen=True)
class Source:
    """A model file, and what came of lifting it."""

    file: ModelFile
    description: Description | None = None
    lift_problem: str = "it has not been lifted"
    """Why there is no description, if there is none."""

    @property
    def lifted(self) -> Description:
        """The description, for code that knows that there is one."""
        assert self.description is not None
        return self.description

    def precision(self, options: Options) -> str:
        """Return the precision in which the lifted model's networks are to run."""
        if options.precision == "model":
            return self.lifted.info.network_precision
        return options.precision


@dataclass(frozen=True)
class Scope:
    """A class of models."""

    name: str
    includes: Callable[[Source], bool]
    needs_lifting: bool = True


@dataclass(frozen=True)
class GpuFinder:
    """A way to find a GPU."""

    may_have_a_gpu: Callable[[], bool]
    """Says whether `auto` should look for one, and starts no driver."""
    open_gpu: Callable[[str, bool], Device]
    """Returns the GPU for a device option, with or without regard to the rank on the node."""


_BY_TORCH = GpuFinder(devices.may_have_a_gpu, devices.open_gpu)
_BY_THE_LIBRARY = GpuFinder(gpus.may_have_a_gpu, gpus.open_gpu)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One way to run models."""

    name: str
    """The value of the `engine` option that selects it. Several entries may share one."""
    device: str
    """Either "cpu" or "cuda"."""
    scope: Scope
    open: Callable[[Source, Options, Device], Engine]
    packages: tuple[str, ...] = ()
    """The optional packages that it needs."""
    obstacle: Callable[[Source], str | None] = lambda source: None
    """Says what keeps it from running a model that is in its scope, if anything does."""
    suits_auto: Callable[[Source, Options], bool] = lambda source, options: True
    """Says whether `auto` should take it, when it can run the model."""
    finder: GpuFinder = _BY_TORCH
    """How it finds its GPU, if it runs on one."""
    settings: Callable[[Source, Options], Settings] | None = None
    """Makes the settings with which `dprun_open` runs it with no Python, if that can."""

    def __str__(self) -> str:
        return f"{self.name} on {self.device}, for {self.scope.name}"

    def why_unfit(self, source: Source) -> str | None:
        """Return why it cannot run a model on any machine, or None if it can."""
        if self.scope.needs_lifting and source.description is None:
            return source.lift_problem
        if not self.scope.includes(source):
            return f"it runs only {self.scope.name}"
        return self.obstacle(source)

    def why_uninstalled(self) -> str | None:
        """Return which package it lacks here and how to get it, or None if it has all."""
        for package in self.packages:
            if find_spec(package) is None:
                extra = "cuda" if self.device == "cuda" else package
                return f'it needs {package}: pip install "dprun[{extra}]"'
        return None

    def why_not(self, source: Source) -> str | None:
        """Return why it cannot run a model with what is installed, or None if it can."""
        return self.why_unfit(source) or self.why_uninstalled()


def _files_of(name: str, *formats: Format) -> Scope:
    return Scope(name, lambda source: source.file.format in formats, needs_lifting=False)


_LOCAL = Scope("local models", lambda source: source.lifted.is_local)
_DPA = Scope("DPA models", lambda source: not source.lifted.is_local)
_LIFTED = Scope("all lifted models", lambda source: True)
_GRAPHS = _files_of(".pb files", Format.GRAPH)
_TORCH_FILES = _files_of(".pth, .pt2 and .pte files", *exported.ON_TORCH)
_SAVED_MODELS = _files_of("SavedModels", Format.SAVED_MODEL)


def _cpu_settings(source: Source, options: Options) -> Settings:
    return cpu_settings(precision=source.precision(options), threads=options.threads)


def _cuda_settings(source: Source, options: Options) -> Settings:
    precision = source.precision(options)
    settings = cuda_settings(precision=precision, option=options.device, by_local_rank=True)
    return with_safety_net(settings, source.lifted)


def _open_native_cpu(source: Source, options: Options, device: Device) -> Engine:
    return open_with(source.lifted, _cpu_settings(source, options))


def _open_native_cuda(source: Source, options: Options, device: Device) -> Engine:
    return open_with(source.lifted, _cuda_settings(source, replace(options, device=device.name)))


def _open_plans(source: Source, options: Options, device: Device) -> Engine:
    from .plans.program import PlanProgram

    return _engine_for(PlanProgram(source.lifted, source.precision(options)), "fused", options, CPU)


def _open_dpa(source: Source, options: Options, device: Device) -> Engine:
    import_extra("torch", "a DPA model on a GPU", "cuda")
    from .dpa.program import DpaProgram

    program = DpaProgram(source.lifted, source.precision(options), device.torch_name)
    return _engine_for(program, "fused", options, device)


def _open_reference(source: Source, options: Options, device: Device) -> Engine:
    import_extra("torch", "the reference engine")
    from .reference.program import ReferenceProgram

    program = ReferenceProgram(source.lifted, source.precision(options), device.torch_name)
    return _engine_for(program, "reference", options, device)


def _open_exported(source: Source, options: Options, device: Device) -> Engine:
    program = exported.open_program(source.file, device.torch_name, options.threads)
    if program.info.needs_whole_frames:
        from .exported.graphdef import GraphProgram
        from .exported.whole_frames import WholeFrameEngine

        assert isinstance(program, GraphProgram)
        return WholeFrameEngine(program, options.threads)
    return _engine_for(program, "exported", options, device)


def _engine_for(program: Program, name: str, options: Options, device: Device) -> Engine:
    on_list = ProgramEngine(name, program, options.threads)
    if device == CPU:
        return on_list
    from .programs.device import DeviceEngine

    return DeviceEngine(name, on_list, device)


def _cuda_obstacle(source: Source) -> str | None:
    return None if source.lifted.output == ENERGY else "its kernels give only energies"


def _torch_file_obstacle(source: Source) -> str | None:
    if source.file.format is Format.TORCHSCRIPT and not source.file.has_code:
        return "it holds only weights"
    return None


def _own_code_suits_a_gpu(source: Source, options: Options) -> bool:
    """Return whether `auto` should run a file's own code on a GPU.

    It does so for a lifted DPA `.pth` too, since the lifted form is not known to be faster there.
    """
    if source.description is None:
        return True
    is_dpa_code = not source.description.is_local and source.file.format is Format.TORCHSCRIPT
    return is_dpa_code and options.precision == "model"


# They are in the order in which `auto` prefers them.
ENTRIES = (
    Entry(
        name="fused",
        device="cuda",
        scope=_LOCAL,
        open=_open_native_cuda,
        obstacle=_cuda_obstacle,
        finder=_BY_THE_LIBRARY,
        settings=_cuda_settings,
    ),
    Entry(
        name="exported",
        device="cuda",
        scope=_TORCH_FILES,
        open=_open_exported,
        packages=("torch",),
        obstacle=_torch_file_obstacle,
        suits_auto=_own_code_suits_a_gpu,
    ),
    Entry(name="fused", device="cuda", scope=_DPA, open=_open_dpa, packages=("torch",)),
    Entry(name="fused", device="cpu", scope=_LOCAL, open=_open_native_cpu, settings=_cpu_settings),
    Entry(name="fused", device="cpu", scope=_DPA, open=_open_plans),
    Entry(
        name="reference", device="cuda", scope=_LIFTED, open=_open_reference, packages=("torch",)
    ),
    Entry(name="reference", device="cpu", scope=_LIFTED, open=_open_reference, packages=("torch",)),
    Entry(name="exported", device="cpu", scope=_GRAPHS, open=_open_exported),
    Entry(
        name="exported",
        device="cpu",
        scope=_TORCH_FILES,
        open=_open_exported,
        packages=("torch",),
        obstacle=_torch_file_obstacle,
    ),
    Entry(
        name="exported",
        device="cpu",
        scope=_SAVED_MODELS,
        open=_open_exported,
        packages=("tensorflow",),
    ),
)


def entries(name: str = "auto", device: str | None = None) -> list[Entry]:
    """Return the entries of one name, or all for "auto", on one kind of device or on any."""
    return [
        entry
        for entry in ENTRIES
        if name in ("auto", entry.name) and device in (None, entry.device)
    ]


def why_not(source: Source, name: str, device: str) -> str | None:
    """Return why no entry of a name can run a model on a kind of device, or None if one can."""
    named = entries(name, device)
    if any(entry.why_not(source) is None for entry in named):
        return None
    for entry in named:
        is_unlifted = entry.scope.needs_lifting and source.description is None
        if is_unlifted or entry.scope.includes(source):
            return entry.why_not(source)
    if any(entry.why_unfit(source) is None for entry in entries(name, "cpu")):
        return f"the {name} engine runs a {source.file.format.value} only on the CPU"
    return "it holds only weights"
