"""The headline table: each system on one core in LAMMPS, against DeePMD-kit and the floor."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench import Bench, fitting_megaflop
from measure import OURS, Timing, gemm_rate, lammps

PEER = "DeePMD-kit, compressed .pb, float64"
PRECISIONS = ("float64", "float32")


def systems(bench: Bench) -> dict[str, tuple[str, int, Path]]:
    """Each one's input, replication and model."""
    wild = bench.inputs / ".." / "wild"
    found = {"water": ("in.water", 2, bench.water)}
    if bench.trained_water:
        found["trained water"] = ("in.water", 2, bench.trained_water)
    return found | {
        "Mo": ("in.mo", 2, wild / "mo-apex" / "model.pb"),
        "Mo hybrid": ("in.mo", 2, wild / "mo-hybrid" / "model.pb"),
        "Li6PS5Cl": ("in.sse", 3, wild / "sse-atten-v2" / "model.pb"),
    }


def one_core(bench: Bench) -> None:
    """One core in LAMMPS, against DeePMD-kit's fastest form of each model."""
    results, rates = {}, dict.fromkeys(PRECISIONS, 0.0)
    for system, (script, rep, model) in systems(bench).items():
        start = partial(lammps, script=bench.inputs / script, rep=rep)
        ours = partial(start, OURS, steps=30, DPRUN_PROFILE=1)
        starts = {f".pb, {p}": partial(ours, model=model, DPRUN_PRECISION=p) for p in PRECISIONS}
        if model.with_suffix(".pth").exists():
            starts[".pth, float64"] = partial(ours, model=model.with_suffix(".pth"))
        if bench.peer:
            starts["compressed .pb, float64"] = partial(ours, model=bench.compressed(model))
            starts[PEER] = partial(start, bench.peer, model=bench.compressed(model), steps=10)
        results[system] = fitting_megaflop(model), bench.best(starts)
        rates = {p: max(rate, gemm_rate(p)) for p, rate in rates.items()}

    columns = "system|run|µs per atom and step|speed-up|floors|start-up, s|peak MB|"
    columns += "sums + products + fitting + forces, µs|fitting, of GEMM rate"
    print("| " + columns.replace("|", " | ") + " |\n" + "| --- " * 9 + "|")
    for system, ((whole, done), timings) in results.items():
        for name, t in timings.items():
            rate = rates[name.split()[-1]]
            ratio = f"{timings[PEER].microseconds / t.microseconds:.1f}" if bench.peer else ""
            phases = " + ".join(f"{phase:.1f}" for phase in t.phases)
            share = f"{1e3 * done / t.phases[2] / rate:.0%}" if t.phases else ""
            print(
                f"| {system} | {name} | {t.microseconds:.1f} | {ratio} | "
                f"{t.microseconds * rate / (1e3 * whole):.2f} | {t.startup:.1f} | "
                f"{t.megabytes:.0f} | {phases} | {share} |"
            )
    print("\nGEMM rate: " + ", ".join(f"{rate:.0f} GFLOPS in {p}" for p, rate in rates.items()))
    if bench.plot and bench.peer:
        plot({system: timings for system, (_, timings) in results.items()}, bench.plot)


def plot(results: dict[str, dict[str, Timing]], path: Path) -> None:
    # In a process of its own, for the reason that fitting_megaflop gives.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(_plot, results, path).result()


def _plot(results: dict[str, dict[str, Timing]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    labels = {PEER: "DeePMD-kit, compressed"} | {f".pb, {p}": f"dprun, {p}" for p in PRECISIONS}
    for k, ((run, label), colour) in enumerate(
        zip(labels.items(), ("0.6", "C0", "C1"), strict=True)
    ):
        times = [timings[run].microseconds for timings in results.values()]
        places = [row + 0.28 * (k - 1) for row in range(len(results))]
        axes.bar_label(axes.barh(places, times, 0.26, label=label, color=colour), fmt=" %.0f")
    axes.set_yticks(range(len(results)), list(results))
    axes.set_xlabel("µs per atom and step, one core in LAMMPS (shorter is better)")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
