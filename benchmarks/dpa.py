"""The DPA models at full size, as DeePMD-kit builds them from its water examples."""

import json
import statistics
import subprocess
import tempfile
import warnings
import zipfile
from pathlib import Path

from ase.io import read
from bench import HOSTS, Bench, Start, print_header, print_row
from dpa_floors import flops
from dprun.formats import ModelFile
from measure import Timing, gemm_rate, one_thread

# Each model has an example's training input, and changes to its descriptor.
MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "DPA-1": ("se_atten/input_torch.json", {}),
    "DPA-2": ("dpa2/input_torch_medium.json", {}),
    "DPA-3": ("dpa3/input_torch.json", {}),
    "DPA4-Nano": ("dpa4/input.json", {"lmax": 1, "radial_so2_mode": "none", "edge_norm": True}),
    "DPA4-Mini": ("dpa4/input.json", {"edge_norm": True}),
}
FLOOR_RUNS = 5
COLUMNS = (
    "model",
    "host",
    "DeePMD-kit's file",
    "ms per atom and step",
    "speed-up",
    "floors",
    "peak MB",
    "share",
    "largest difference in a force",
)


def one_step_input(examples: Path, name: str) -> str:
    """Return an example's training input, cut down to one step on one frame."""
    water = examples / "water"
    example, changes = MODELS[name]
    training_input = json.loads((water / example).read_text())
    data = {"systems": [str(water / "data" / "data_0")], "batch_size": 1}
    training_input["training"] = {"training_data": data, "numb_steps": 1, "seed": 1}
    training_input["learning_rate"] = {"type": "exp", "start_lr": 1e-3, "stop_lr": 1e-4}
    training_input["model"]["data_stat_nbatch"] = 1
    training_input["model"]["descriptor"] |= changes
    return json.dumps(training_input)


def made_by_deepmd(bench: Bench, name: str, suffix: str, *commands: str) -> Path:
    """Return the file model.SUFFIX that some `dp` commands make, which are run only once."""
    assert bench.peer is not None
    assert bench.examples is not None
    target = bench.cache / f"{name}{suffix}"
    if target.exists():
        return target
    bench.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=bench.cache) as folder:
        Path(folder, "input.json").write_text(one_step_input(bench.examples, name))
        for words in commands:
            command = [bench.peer / "dp", *words.split()]
            subprocess.run(command, cwd=folder, env=one_thread(), check=True, capture_output=True)
        return Path(folder, f"model{suffix}").resolve().rename(target)


def files_of(bench: Bench, name: str) -> list[Path]:
    """Return a model after one training step, in each form that DeePMD-kit runs it in."""
    train = "--pt train input.json --skip-neighbor-stat"
    if name.startswith("DPA4"):
        checkpoint = made_by_deepmd(bench, name, ".ckpt.pt", train)
        return [
            checkpoint,
            made_by_deepmd(bench, name, ".pt2", f"--pt freeze -c {checkpoint} -o model.pt2"),
        ]
    frozen = made_by_deepmd(bench, name, ".pth", train, "--pt freeze -o model.pth")
    try:
        return [frozen, made_by_deepmd(bench, name, ".pt2", f"convert-backend {frozen} model.pt2")]
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode().strip().rpartition("\n")[2]
        warnings.warn(f"DeePMD-kit cannot compile {name}: {reason}", stacklevel=2)
        return [frozen]


def for_python(file: Path) -> Path:
    """Return a file in a form that DeePMD-kit opens in Python.

    Its torch fails on the archive inside a `.pt2`, which only serves runs over several ranks.
    """
    if file.suffix != ".pt2":
        return file
    target = file.with_suffix(".one_rank.pt2")
    with zipfile.ZipFile(file) as whole, zipfile.ZipFile(target, "w") as part:
        for name in whole.namelist():
            if not name.endswith(".pt2"):
                part.writestr(name, whole.read(name))
    return target


def floors_of(bench: Bench, file: Path, start: Start) -> float:
    """Return how many times as long a run takes as the model's arithmetic at the GEMM rate.

    A shared machine changes its speed by the second. So each run has a rate of its own, from just
    before it, and the median counts.
    """
    model = ModelFile(file).lift()
    water = read(bench.inputs / "water.data", format="lammps-data", atom_style="atomic")
    assert not isinstance(water, list)
    work = flops(model, water)
    ratios = []
    for _ in range(FLOOR_RUNS):
        microseconds = work / gemm_rate(model.info.network_precision) / 1e3
        ratios.append(start().finish().microseconds / microseconds)
    return statistics.median(ratios)


def comparison(ours: Timing, theirs: Timing, floors: float, forces: tuple[float, ...]) -> list[str]:
    """Return the entries of a row that follow the file. `forces` are DeePMD-kit's for our file."""
    differences = [abs(a - b) for a, b in zip(ours.results, forces, strict=True)]
    return [
        f"{ours.microseconds / 1e3:.2f}, {theirs.microseconds / 1e3:.1f}",
        f"{theirs.microseconds / ours.microseconds:.1f}",
        f"{floors:.2f}",
        f"{ours.megabytes:.0f}, {theirs.megabytes:.0f}",
        f"{ours.megabytes / theirs.megabytes:.2f}",
        f"{max(differences):.0e}" if differences else "",
    ]


def dpa(bench: Bench) -> None:
    """192 atoms of water on one core. Each pair is dprun, then DeePMD-kit with its fastest file."""
    if bench.peer is None or bench.examples is None:
        print("This table needs --peer and --examples.")
        return
    print_header(COLUMNS)
    for name in MODELS:
        files = files_of(bench, name)
        for host in HOSTS:
            starts = {"dprun": bench.water_run(host, model=files[0], rep=1, steps=20)}
            for file in files if host == "LAMMPS" else map(for_python, files):
                if host != "LAMMPS" or file.suffix != ".pt":  # Its plugin reads no checkpoint.
                    starts[file.suffix] = bench.water_run(
                        host, "deepmd", model=file, rep=1, steps=3
                    )
            timings = bench.best(starts)
            floors = floors_of(bench, files[0], starts["dprun"])
            ours = timings.pop("dprun")
            fastest = min(timings, key=lambda suffix: timings[suffix].microseconds)
            forces = timings.get(files[0].suffix, timings[fastest]).results
            entries = comparison(ours, timings[fastest], floors, forces)
            print_row([name, host, f"`{fastest}`", *entries])
