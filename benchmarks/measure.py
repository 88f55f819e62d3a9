"""Times one run of LAMMPS or ASE in a process of its own, and this core's GEMM rate."""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).absolute().parent
OURS = Path(sys.executable).parent
"""The bin folder of the environment that has dprun."""

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "DP_INTRA_OP_PARALLELISM_THREADS",
    "DP_INTER_OP_PARALLELISM_THREADS",
)
_LOOP = re.compile(r"Loop time of (\S+) on \d+ procs for (\d+) steps with (\d+) atoms")
_PROFILE = re.compile("dprun, us per atom: (.*)")
_RESULTS = re.compile("^Results: (.*)", re.MULTILINE)
_NUMBER = re.compile(r"-?(?:[\d.]+(?:e[-+]\d+)?|inf|nan)")

_PRINT_GEMM_RATE = """
import sys
import timeit
import numpy as np

a = np.random.rand(512, 1600).astype(sys.argv[1])
b = np.random.rand(1600, 240).astype(sys.argv[1])
seconds = min(timeit.repeat(lambda: a @ b, number=1, repeat=40))
print(2e-9 * 512 * 1600 * 240 / seconds)
"""


@dataclass(frozen=True, kw_only=True)
class Timing:
    """What was measured of one run."""

    microseconds: float
    """The time for an atom and a step, in the last loop."""
    startup: float
    """The seconds of wall time outside the loops: start, model, first forces and exit."""
    megabytes: float
    """The peak resident memory of the largest process."""
    phases: tuple[float, ...]
    """The µs per atom for sums, products, fitting and forces, if DPRUN_PROFILE is set."""
    results: tuple[float, ...]
    """What a run in Python gives for comparison: its first forces, or its energies."""


def one_thread(**variables: object) -> dict[str, str]:
    """Return an environment that holds every library to one thread, with some more variables."""
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, "1")
    return environment | {name: str(value) for name, value in variables.items()}


class Run:
    """A command that prints LAMMPS's "Loop time" lines, started on one thread."""

    def __init__(self, command: list[object], folder: Path, **variables: object) -> None:
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115 (`finish` closes it.)
        self._start = time.perf_counter()
        self._process = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=one_thread(**variables),
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )

    def finish(self) -> Timing:
        """Wait for the command to end, and return its timing. If it fails, so does this program."""
        _, status, usage = os.wait4(self._process.pid, 0)  # Popen.wait would not give the memory.
        wall_seconds = time.perf_counter() - self._start
        self._process.returncode = status
        with self._output:
            self._output.seek(0)
            output = self._output.read()

        loops = _LOOP.findall(output)
        if status or not loops:
            raise SystemExit(f"{self._process.args!r} failed:\n{output[-3000:]}")
        loop_seconds = [float(seconds) for seconds, _, _ in loops]
        _, steps, atoms = loops[-1]
        return Timing(
            microseconds=1e6 * loop_seconds[-1] / int(steps) / int(atoms),
            startup=wall_seconds - sum(loop_seconds),
            megabytes=usage.ru_maxrss / 1024,
            phases=_numbers_in_line(_PROFILE, output),
            results=_numbers_in_line(_RESULTS, output),
        )


def _numbers_in_line(line: re.Pattern[str], output: str) -> tuple[float, ...]:
    """Return the numbers in what a pattern captures, or none if the output has no such line."""
    match = line.search(output)
    if match is None:
        return ()
    return tuple(float(number) for number in _NUMBER.findall(match[1]))


def start_lammps(
    executables: Path,
    script: Path,
    *,
    model: Path | str,
    rep: int,
    steps: int,
    ranks: int = 1,
    **variables: object,
) -> Run:
    """Start the `lmp` in the folder `executables` on a script, with some environment variables.

    The script repeats its structure `rep` times along each axis.
    """
    launcher = [executables / "mpiexec", "-n", ranks] if ranks > 1 else []
    settings = ["-var", "model", model, "-var", "rep", rep, "-var", "steps", steps]
    wrapper = ["-in", HERE / "inputs" / "in.mapped", "-var", "script", script]
    command = [*launcher, executables / "lmp", *wrapper, "-log", "none", *settings]
    return Run(command, script.parent, **variables)


def start_ase(
    executables: Path,
    package: str,
    data: Path,
    *,
    model: Path,
    rep: int,
    steps: int,
    **variables: object,
) -> Run:
    """Start the same water run in ASE, with the calculator of the package `dprun` or `deepmd`."""
    command = [executables / "python", HERE / "ase_water.py", package, data, model, rep, steps]
    return Run(command, data.parent, **variables)


def gemm_rate(precision: str) -> float:
    """Return the GFLOPS of the best of 40 numpy products of 512x1600 by 1600x240, on one thread."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")
    }
    environment |= dict.fromkeys(_THREAD_VARIABLES, "1")
    command = [sys.executable, "-c", _PRINT_GEMM_RATE, precision]
    return float(subprocess.check_output(command, env=environment))
