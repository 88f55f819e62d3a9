"""Energy conservation over 10,000 steps of water."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from bench import Bench
from measure import OURS, one_thread

SCRIPT = """units metal
read_data {data}
pair_style deepmd {model}
pair_coeff * *
neigh_modify every 1 delay 0 check yes
velocity all create 330 23456789 loop geom
timestep 0.0005
fix 1 all nve
fix 2 all print 10 "$(time) $(1e3*etotal/atoms:%.12f)" file energies screen no
run 10000
"""


def drift(bench: Bench) -> None:
    """The total energy of 192 atoms of water over 10,000 steps of 0.5 fs, from one start."""
    model = bench.trained_water or bench.water
    runs = {f"dprun, {p}": (OURS, model, p) for p in ("float64", "float32")}
    if bench.peer:
        runs["DeePMD-kit, compressed"] = (bench.peer, bench.compressed(model), "model")
    for name, (programs, path, precision) in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [programs / "lmp", "-log", "none"],
                input=SCRIPT.format(data=bench.inputs / "water.data", model=path).encode(),
                env=one_thread(DPRUN_PRECISION=precision),
                cwd=folder,
                check=True,
                capture_output=True,
            )
            times, energies = np.loadtxt(Path(folder, "energies")).T
        # Means over 50 fs are close to independent, which the error of the slope needs.
        means = (values[-1000:].reshape(-1, 10).mean(axis=1) for values in (times, energies))
        (slope, _), covariance = np.polyfit(*means, 1, cov=True)
        print(
            f"{name}: {1e3 * slope:+.3f} ± {1e3 * covariance[0, 0] ** 0.5:.3f} µeV per atom and "
            f"ps, with a spread of {1e3 * energies.std():.2f} µeV per atom",
            flush=True,
        )
