"""Benchmark dprun against DeePMD-kit. docs/performance.md explains the method and the columns."""

import argparse
import re
import tempfile
from functools import partial
from pathlib import Path

from bench import Bench, print_relative
from dpa import dpa
from dprun import _native
from drift import drift
from measure import HERE, OURS, ase, lammps
from one_core import one_core


def two_cores(bench: Bench) -> None:
    """Two ranks and two threads, against two separate runs side by side, on 5,184 atoms."""
    start = partial(lammps, OURS, bench.inputs / "in.water", bench.water, 3, 20)
    ways = {"two separate runs": [{}, {}], "two ranks": [{"ranks": 2}]}
    ways["two threads"] = [{"DPRUN_THREADS": 2}]
    best = dict.fromkeys(ways, 0.0)
    for _ in range(bench.rounds):
        for name, options in ways.items():
            runs = [start(**option) for option in options]
            best[name] = max(best[name], sum(1e3 / run.finish().microseconds for run in runs))
    for name, rate in best.items():
        print(f"{name}: {rate:.1f} atom-steps per ms, {rate / best['two separate runs']:.0%}")


def ase_step(bench: Bench) -> None:
    """A step of 1,536 atoms of water in ASE, against one in LAMMPS."""
    starts = {
        "LAMMPS": partial(lammps, OURS, bench.inputs / "in.water", bench.water, 2, 60),
        "ASE": partial(ase, OURS, "dprun", bench.inputs / "water.data", bench.water, 2, 60),
    }
    print_relative(bench.best(starts), "LAMMPS")


def ensemble(bench: Bench) -> None:
    """Four models with out_freq 10, against one, on 1,536 atoms of water."""
    start = partial(lammps, OURS, bench.inputs / "in.water", rep=2, steps=50)
    with tempfile.TemporaryDirectory() as folder:
        four = f"{f'{bench.water} ' * 4}out_freq 10 out_file {folder}/model_devi.out"
        starts = {"one model": partial(start, bench.water), "four models": partial(start, four)}
        print_relative(bench.best(starts), "one model")


def sizes(bench: Bench) -> None:
    """Water from 192 to 139,968 atoms, in LAMMPS."""
    start = partial(lammps, OURS, bench.inputs / "in.water", bench.water)
    runs = ((1, 300), (2, 40), (4, 10), (8, 2), (9, 2))
    timings = bench.best({f"{192 * n**3:,} atoms": partial(start, n, steps) for n, steps in runs})
    print_relative(timings, "12,288 atoms")


def exported(bench: Bench) -> None:
    """The same `.pth` on the exported engine and in DeePMD-kit, on 192 atoms of water."""
    corpus = bench.inputs / ".." / "corpus"
    for name, model in {
        "water": bench.inputs / "water.pth",
        "a small DPA-3": corpus / "dpa3" / "model.pth",
    }.items():
        packages = {"dprun": OURS} | ({"deepmd": bench.peer} if bench.peer else {})
        size = {"model": model, "rep": 1, "steps": 8, "DPRUN_ENGINE": "exported"}
        for host in ("LAMMPS", "ASE"):
            starts = {
                f"{name}, {host}, {package}": partial(
                    lammps, programs, bench.inputs / "in.water", **size
                )
                if host == "LAMMPS"
                else partial(ase, programs, package, bench.inputs / "water.data", **size)
                for package, programs in packages.items()
            }
            print_relative(bench.best(starts), list(starts)[-1])


TABLES = {
    t.__name__: t for t in (one_core, two_cores, ase_step, ensemble, sizes, exported, dpa, drift)
}


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=path, help="the folder with in.water and water.pb")
    parser.add_argument("--peer", type=path, help="a virtual environment with DeePMD-kit")
    parser.add_argument("--trained-water", type=path, help="a fully trained water model")
    parser.add_argument("--examples", type=path, help="the examples of DeePMD-kit's source")
    parser.add_argument("--cache", type=path, default=HERE.parent / "build" / "benchmarks")
    parser.add_argument("--plot", type=path, help="a .png file for the one-core comparison")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()

    cpu = re.findall(r"(?:model name|cpu family|model)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"CPU (family, model, name): {', '.join(cpu[:3])}; has {_native.instruction_sets()}")
    peer = args.peer and args.peer / "bin"
    bench = Bench(
        args.inputs, peer, args.trained_water, args.rounds, args.cache, args.plot, args.examples
    )
    for name in args.tables:
        print(f"\n## {TABLES[name].__doc__}\n", flush=True)
        TABLES[name](bench)


if __name__ == "__main__":
    main()
