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
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "DP_INTRA_OP_PARALLELISM_THREADS",
    "DP_INTER_OP_PARALLELISM_THREADS",
)
_LOOP = re.compile(r"Loop time of (\S+) on \d+ procs for (\d+) steps with (\d+) atoms")


@dataclass(frozen=True)
class Timing:
    microseconds: float
    """Per atom and step, in the last loop."""
    startup: float
    """Seconds of wall time outside the loops: start, model, first forces and exit."""
    megabytes: float
    """Peak resident memory of the largest process."""
    phases: tuple[float, ...]
    """What DPRUN_PROFILE prints, if it is set."""
    forces: tuple[float, ...]
    """Those of the first step, from a run in ASE."""


def one_thread(**variables: object) -> dict[str, str]:
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, "1")
    return environment | {name: str(value) for name, value in variables.items()}


class Run:
    """A command that prints LAMMPS's "Loop time" lines, started on one thread."""

    def __init__(self, command: list[object], folder: Path, **variables: object) -> None:
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._start = time.perf_counter()
        self._process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=one_thread(**variables),
            stdout=self._output,
            stderr=subprocess.STDOUT,
        )

    def finish(self) -> Timing:
        _, status, usage = os.wait4(self._process.pid, 0)
        wall = time.perf_counter() - self._start
        self._process.returncode = status
        with self._output:
            self._output.seek(0)
            text = self._output.read()
        loops = [tuple(map(float, loop)) for loop in _LOOP.findall(text)]
        if status or not loops:
            raise SystemExit(f"{self._process.args!r} failed:\n{text[-3000:]}")
        seconds, steps, atoms = loops[-1]
        startup = wall - sum(loop[0] for loop in loops)
        profile = re.search("dprun, us per atom: (.*)", text)
        phases = tuple(map(float, re.findall(r"[\d.]+", profile[1] if profile else "")))
        printed = re.search("^Forces: (.*)", text, re.MULTILINE)
        forces = tuple(map(float, printed[1].split() if printed else ()))
        return Timing(
            1e6 * seconds / steps / atoms, startup, usage.ru_maxrss / 1024, phases, forces
        )


def lammps(
    programs: Path, script: Path, model: object, rep: int, steps: int, ranks: int = 1, **env: object
) -> Run:
    """Starts the `lmp` in the folder `programs` on a benchmark input."""
    launcher = [programs / "mpiexec", "-n", ranks] if ranks > 1 else []
    variables = ["-var", "model", model, "-var", "rep", rep, "-var", "steps", steps]
    command = [*launcher, programs / "lmp", "-in", script, "-log", "none", *variables]
    return Run(command, script.parent, **env)


def ase(
    programs: Path, package: str, data: Path, model: Path, rep: int, steps: int, **env: object
) -> Run:
    """Starts the same water run in ASE, with the calculator of `dprun` or of `deepmd`."""
    command = [programs / "python", HERE / "ase_water.py", package, data, model, rep, steps]
    return Run(command, data.parent, **env)


def gemm_rate(precision: str) -> float:
    """GFLOPS: the best of 40 numpy products of 512x1600 by 1600x240 on one thread."""
    code = f"""
import timeit, numpy as np
a, b = (np.random.rand(*shape).astype("{precision}") for shape in ((512, 1600), (1600, 240)))
print(2e-9 * 512 * 1600 * 240 / min(timeit.repeat(lambda: a @ b, number=1, repeat=40)))
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment |= dict.fromkeys(_THREAD_VARIABLES, "1")
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))
