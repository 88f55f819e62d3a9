"""Benchmark dprun against DeePMD-kit. docs/performance.md explains the method and the columns.

The runs of each table take turns, round after round, and the best of each is reported.
"""

import argparse
import hashlib
import re
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean

from dprun import _native
from measure import HERE, OURS, Run, Timing, ase, gemm_rate, lammps


@dataclass(frozen=True)
class Setup:
    inputs: Path
    peer: Path | None
    """The bin folder of an environment that has DeePMD-kit."""
    rounds: int
    cache: Path
    """Where the files that DeePMD-kit makes are kept, since some take it minutes."""

    @property
    def water(self) -> Path:
        return self.inputs / "water.pb"

    def best(self, starts: dict[str, Callable[[], Run]]) -> dict[str, Timing]:
        rounds = [{k: start().finish() for k, start in starts.items()} for _ in range(self.rounds)]
        return {k: min((r[k] for r in rounds), key=lambda t: t.microseconds) for k in starts}

    def compressed(self, model: Path) -> Path:
        """DeePMD-kit's fastest form of a model."""
        assert self.peer is not None
        target = self.cache / f"{hashlib.sha256(model.read_bytes()).hexdigest()[:16]}.pb"
        if not target.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.cache) as work:
                command = [self.peer / "dp", "compress", "-i", model, "-o", "compressed.pb"]
                subprocess.run(command, cwd=work, check=True, capture_output=True)
                Path(work, "compressed.pb").rename(target)
        return target


def fitting_megaflop(model: Path) -> float:
    """The fitting net's arithmetic for one atom, forward and back."""
    # A process inherits its parent's peak memory, so this one must stay small.
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_count_megaflop, model).result()


def _count_megaflop(model: Path) -> float:
    from dprun.formats import ModelFile

    fittings = ModelFile(model).lift().fittings
    return mean(4e-6 * sum(layer.weight.size for layer in fit.network) for fit in fittings)


def one_core(setup: Setup) -> None:
    """dprun on uncompressed files against DeePMD-kit on compressed ones, in LAMMPS."""
    systems = [
        ("water", "in.water", [setup.water, setup.inputs / "water.pth"]),
        ("Mo", "in.mo", [setup.inputs / "../wild/mo-apex/model.pb"]),
    ]
    results, rates = [], {"float64": 0.0, "float32": 0.0}
    for system, script, models in systems:
        start = partial(lammps, script=setup.inputs / script, rep=2)
        starts = {
            f"dprun, {model.suffix}, {precision}": partial(
                start, OURS, model=model, steps=50, DPRUN_PRECISION=precision
            )
            for precision in ("float64", "float32")
            for model in models
        }
        peer = "DeePMD-kit, compressed .pb, float64"
        if setup.peer:
            starts[peer] = partial(start, setup.peer, model=setup.compressed(models[0]), steps=20)
        results.append((system, fitting_megaflop(models[0]), setup.best(starts)))
        rates = {p: max(rate, gemm_rate(p), gemm_rate(p)) for p, rate in rates.items()}

    print("| system | run | µs per atom and step | speed-up | floors | start-up, s | peak MB |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for system, megaflop, timings in results:
        for name, t in timings.items():
            floor = 1e3 * megaflop / rates[name.split()[-1]]
            ratio = f"{timings[peer].microseconds / t.microseconds:.1f}" if setup.peer else ""
            print(
                f"| {system} | {name} | {t.microseconds:.1f} | {ratio} | "
                f"{t.microseconds / floor:.2f} | {t.startup:.1f} | {t.megabytes:.0f} |"
            )
    print("\nGEMM rate: " + ", ".join(f"{rate:.0f} GFLOPS in {p}" for p, rate in rates.items()))


def two_cores(setup: Setup) -> None:
    """Two ranks and two threads, against two separate runs side by side, on 5,184 atoms."""
    start = partial(lammps, OURS, setup.inputs / "in.water", setup.water, 3, 30)
    best = dict.fromkeys(("two separate runs", "two ranks", "two threads"), 0.0)
    for _ in range(setup.rounds):
        for name, options in zip(
            best, ([{}, {}], [{"ranks": 2}], [{"DPRUN_THREADS": 2}]), strict=True
        ):
            runs = [start(**option) for option in options]
            best[name] = max(best[name], sum(1e3 / run.finish().microseconds for run in runs))
    for name, rate in best.items():
        print(f"{name}: {rate:.1f} atom-steps per ms, {rate / best['two separate runs']:.0%}")


def ase_step(setup: Setup) -> None:
    """A step of 1,536 atoms of water in ASE, against one in LAMMPS."""
    timings = setup.best(
        {
            "LAMMPS": partial(lammps, OURS, setup.inputs / "in.water", setup.water, 2, 100),
            "ASE": partial(ase, OURS, "dprun", setup.inputs / "water.data", setup.water, 2, 100),
        }
    )
    _print_relative(timings, "LAMMPS")


def sizes(setup: Setup) -> None:
    """Water from 192 to 139,968 atoms, in LAMMPS."""
    start = partial(lammps, OURS, setup.inputs / "in.water", setup.water)
    runs = ((1, 400), (2, 50), (4, 10), (9, 10))
    timings = setup.best({f"{192 * n**3:,} atoms": partial(start, n, steps) for n, steps in runs})
    _print_relative(timings, "12,288 atoms")


def _print_relative(timings: dict[str, Timing], base: str) -> None:
    for name, t in timings.items():
        print(
            f"{name}: {t.microseconds:.1f} µs per atom and step, "
            f"{t.microseconds / timings[base].microseconds:.2f} times {base}, {t.megabytes:.0f} MB"
        )


TABLES = {table.__name__: table for table in (one_core, two_cores, ase_step, sizes)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, help="the folder with in.water and water.pb")
    parser.add_argument("--peer", type=Path, help="a virtual environment with DeePMD-kit")
    parser.add_argument("--cache", type=Path, default=HERE.parent / "build" / "benchmarks")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()

    cpu = re.findall(r"(?:model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"CPU (family, model, name): {', '.join(cpu[:3])}; has {_native.instruction_sets()}")
    peer = args.peer and args.peer.absolute() / "bin"
    setup = Setup(args.inputs.absolute(), peer, args.rounds, args.cache.absolute())
    for name in args.tables:
        print(f"\n## {TABLES[name].__doc__}\n", flush=True)
        TABLES[name](setup)


if __name__ == "__main__":
    main()
