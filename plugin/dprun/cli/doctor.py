"""dprun doctor: reports on the installation."""

import os
import shlex
import sys
from importlib import metadata
from pathlib import Path

import click

from .. import __version__
from .._base.errors import DprunError
from .._base.options import ENGINE_NAMES
from .common import Verdict, as_json, gpu_verdict, show_verdicts

# These are in what LAMMPS says when a new build would help. The last is from a crash.
_SIGNS_OF_NO_FITTING_PLUGIN = ("Build it for this one", "Unrecognized pair style", "with status")


def _library() -> Verdict:
    """Report whether the compiled library loads, and which kernels it will use."""
    try:
        from .._native import instruction_sets
    except ImportError as error:
        return False, f"{error}. Install dprun again on this machine"
    available = instruction_sets().split()
    chosen = os.environ.get("DPRUN_ISA") or "auto"
    if chosen == "auto":
        chosen = available[0]
    if chosen not in available:
        return False, f"DPRUN_ISA is {chosen}, but this CPU has {', '.join(available)}. Unset it"
    return True, f"{chosen}, of {', '.join(available)}"


def _package(name: str, purpose: str) -> Verdict:
    """Report the version of an optional package, which may be installed as a build for the CPU."""
    for distribution_name in (name, f"{name}-cpu"):
        for distribution in metadata.distributions(name=distribution_name):
            return True, distribution.version
    return None, f'only for {purpose}: pip install "dprun[{name}]"'


def _lammps(executable: Path | None) -> Verdict:
    """Report whether a LAMMPS runs the pair style."""
    from .._lammps.target import default_executable, inspect
    from .._lammps.trial import style_problem

    found = executable.absolute() if executable else default_executable()
    if found is None:
        advice = 'pip install "dprun[lammps]", or name it with --lmp'
        return None, f"there is no lmp on the PATH: {advice}"
    problem = style_problem(found)
    if problem is None:
        return True, f"{found} has pair_style dprun"
    try:
        target = inspect(found)
    except DprunError as error:
        return False, str(error)
    if not any(sign in problem for sign in _SIGNS_OF_NO_FITTING_PLUGIN):
        return False, f"{found}, {target}: {problem}"
    # The plugin's own advice is left out, since this names the executable too.
    problem, _, _ = problem.partition(". Build it for this one")
    command = shlex.join(["dprun", "lammps", "build", "--lmp", str(found)])
    return False, f"{found}, {target}: {problem}. Run `{command}`"


def _libpython() -> Verdict:
    """Report whether a host can start Python inside its own process."""
    from .._lammps.reader import python_library

    if library := python_library():
        return True, library
    purpose = "DPA models and exported ones in lmp"
    return None, f"only for {purpose}: install your system's libpython"


def _torch_gpu() -> Verdict:
    """Report whether the engines of torch have a GPU, and all that they need."""
    from .._base.devices import open_gpu

    try:
        device = open_gpu("cuda", by_local_rank=False)
    except DprunError as error:
        reason = str(error).removeprefix("the device is cuda, but ")
        return None, f"only for DPA models and exported ones: {reason}"
    return True, f"{device.name} (emulated)" if device.torch_name == "cpu" else device.name


def _engine(name: str) -> Verdict:
    """Report which models an engine can run on this CPU, and what it lacks for the others."""
    from ..engines import registry

    ready = []
    lacking = []
    for entry in registry.entries(name, "cpu"):
        if reason := entry.why_uninstalled():
            lacking.append(f"for {entry.scope.name} {reason}")
        else:
            ready.append(f"runs {entry.scope.name}")
    return True if ready else None, "; ".join([*ready, *lacking])


def _engines() -> dict[str, Verdict]:
    """Report on each engine, and on the GPU. All of them need the compiled library."""
    try:
        engines = {f"{name}_engine": _engine(name) for name in ENGINE_NAMES}
        return engines | {"gpu": gpu_verdict("cuda"), "torch_gpu": _torch_gpu()}
    except ImportError:
        return {"gpu": (None, "the library does not load")}


@click.command()
@click.option(
    "--lmp",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="The LAMMPS to try.",
)
@as_json
def doctor(lmp: Path | None, as_json: bool) -> None:
    """Report on the installation, and say how to mend what is broken."""
    verdicts = {
        "dprun": (True, f"{__version__} in {sys.executable}"),
        "instruction_set": _library(),
        "lammps": _lammps(lmp),
        "libpython": _libpython(),
        "torch": _package("torch", "dprun.torch, and DPA models on a GPU"),
        "tensorflow": _package("tensorflow", "SavedModel folders"),
        **_engines(),
    }
    show_verdicts(verdicts, as_json, bad="BROKEN", neither="absent")
