"""What the tables of the benchmark share: its inputs, DeePMD-kit, and taking turns."""

import hashlib
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from measure import Run, Timing


@dataclass(frozen=True)
class Bench:
    inputs: Path
    peer: Path | None
    """The bin folder of an environment that has DeePMD-kit."""
    trained_water: Path | None
    rounds: int
    cache: Path
    """Where the files that DeePMD-kit makes are kept, since some take it minutes."""
    plot: Path | None = None
    examples: Path | None = None
    """The examples folder of DeePMD-kit's source."""

    @property
    def water(self) -> Path:
        return self.inputs / "water.pb"

    def best(self, starts: dict[str, Callable[[], Run]]) -> dict[str, Timing]:
        """The runs take turns, round after round, and the best of each counts."""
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


def fitting_megaflop(model: Path) -> tuple[float, float]:
    """The fitting net's arithmetic for one atom, forward and back: as defined, and as folded."""
    # A process inherits its parent's peak memory, so this one must stay small.
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_count_megaflop, model).result()


def _count_megaflop(model: Path) -> tuple[float, float]:
    from dprun.formats import ModelFile

    (term,) = ModelFile(model).lift().terms
    whole = mean(sum(layer.weight.size for layer in network) for network in term.networks)
    axes = [getattr(part, "axis", 0) for part in term.descriptors]
    folded = sum(axis * (axis - 1) // 2 for axis in axes) * term.networks[0][0].weight.shape[1]
    return 4e-6 * whole, 4e-6 * (whole - folded)


def print_relative(timings: dict[str, Timing], base: str) -> None:
    for name, t in timings.items():
        print(
            f"{name}: {t.microseconds:.1f} µs per atom and step, "
            f"{t.microseconds / timings[base].microseconds:.2f} times {base}, {t.megabytes:.0f} MB"
        )
