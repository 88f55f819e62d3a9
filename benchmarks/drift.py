"""Energy conservation over 10,000 steps of water."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from bench import Bench
from measure import OURS, one_thread

# Verlet's method conserves not the energy but, on average, the energy plus dt^2/24 sum(F^2/m). The
# plain energy wanders with that term by far more than it drifts.
SCRIPT = """units metal
read_data {data}
pair_style deepmd {model}
pair_coeff * *
neigh_modify every 1 delay 0 check yes
velocity all create 330 23456789 loop geom
timestep 0.0005
fix 1 all nve
variable squared atom (fx^2+fy^2+fz^2)/mass
compute squared all reduce sum v_squared
variable conserved equal 1e6*(etotal+9648.53*dt^2/24*c_squared)/atoms
fix 2 all ave/time 1 200 200 v_conserved file energies format " %.6f"
run 10000
"""


def drift(bench: Bench) -> None:
    """The drift in the energy of 192 atoms of water over 10,000 steps of 0.5 fs, from one start."""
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
            steps, energies = np.loadtxt(Path(folder, "energies")).T
        (slope, _), covariance = np.polyfit(0.0005 * steps, energies - energies[0], 1, cov=True)
        print(
            f"{name}: {slope:+.3f} ± {covariance[0, 0] ** 0.5:.3f} µeV per atom and ps", flush=True
        )
