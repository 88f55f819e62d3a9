"""DPA-1, DPA-2 and DPA-3 at full size, as DeePMD-kit builds them from its water examples."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench import Bench
from measure import OURS, ase, lammps, one_thread

INPUTS = {
    "DPA-1": "se_atten/input_torch.json",
    "DPA-2": "dpa2/input_torch_medium.json",
    "DPA-3": "dpa3/input_torch.json",
}


def frozen(bench: Bench, name: str) -> Path:
    """After one training step, which gives the model its statistics."""
    assert bench.peer is not None and bench.examples is not None
    target = bench.cache / f"{name}.pth"
    if target.exists():
        return target
    script = json.loads((bench.examples / "water" / INPUTS[name]).read_text())
    data = {"systems": [str(bench.examples / "water/data/data_0")], "batch_size": 1}
    script["training"] = {"training_data": data, "numb_steps": 1, "seed": 1}
    script["model"]["data_stat_nbatch"] = 1
    bench.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=bench.cache) as work:
        Path(work, "input.json").write_text(json.dumps(script))
        for words in ("train input.json --skip-neighbor-stat", "freeze -o model.pth"):
            command = [bench.peer / "dp", "--pt", *words.split()]
            subprocess.run(command, cwd=work, env=one_thread(), check=True, capture_output=True)
        return Path(work, "model.pth").rename(target)


def dpa(bench: Bench) -> None:
    """The same `.pth` on 192 atoms of water and one core. Each pair is dprun, then DeePMD-kit."""
    if not (bench.peer and bench.examples):
        print("This table needs --peer and --examples.")
        return
    columns = "model|host|ms per atom and step|speed-up|peak MB|share|largest difference in a force"
    print("| " + columns.replace("|", " | ") + " |\n" + "| --- " * 7 + "|")
    packages = {"dprun": OURS, "deepmd": bench.peer}
    for name in INPUTS:
        size = {"model": frozen(bench, name), "rep": 1, "steps": 3}
        hosts = {
            "LAMMPS": {
                k: partial(lammps, v, bench.inputs / "in.water", **size)
                for k, v in packages.items()
            },
            "ASE": {
                k: partial(ase, v, k, bench.inputs / "water.data", **size)
                for k, v in packages.items()
            },
        }
        for host, starts in hosts.items():
            ours, theirs = bench.best(starts).values()
            errors = [abs(a - b) for a, b in zip(ours.forces, theirs.forces, strict=True)]
            cells = [
                f"{ours.microseconds / 1e3:.1f}, {theirs.microseconds / 1e3:.1f}",
                f"{theirs.microseconds / ours.microseconds:.1f}",
                f"{ours.megabytes:.0f}, {theirs.megabytes:.0f}",
                f"{ours.megabytes / theirs.megabytes:.2f}",
                f"{max(errors):.0e}" if errors else "",
            ]
            print("| " + " | ".join([name, host, *cells]) + " |", flush=True)
