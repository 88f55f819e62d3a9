"""Reads frames from DeePMD-kit's systems (npy, raw, HDF5) and from anything that ASE reads."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from .._errors import DprunError, InputError
from .._evaluator import Frame
from .._inputs import type_array
from ..engines.interface import Result
from ..model.info import Array
from ..potential import DeepPot

PARAMETERS = ("fparam", "aparam", "charge_spin")
_ARRAYS = ("coord", "box", "energy", "force", "virial", "real_atom_types", *PARAMETERS)


@dataclass(frozen=True, eq=False)
class Sample:
    system: str
    positions: Array
    cell: Array
    pbc: Array
    names: list[str]
    """What `types` index; empty if they are the model's own."""
    types: Array
    values: dict[str, Array]
    """Whichever it has of energy, force, virial and the parameters."""

    def frame(self, pot: DeepPot) -> Frame:
        evaluator, types = pot._evaluator, pot._types_from(self.names, self.types)
        given = [
            self.values.get(k) if getattr(evaluator.info, f"n_{k}") else None for k in PARAMETERS
        ]
        (parameters,) = evaluator.parameters(1, len(types), *given)
        return Frame(
            self.positions, self.cell, self.pbc, type_array(types, pot.get_ntypes()), parameters
        )

    def evaluate(self, pot: DeepPot, per_atom: bool = False) -> Result:
        return pot._evaluator.evaluate(self.frame(pot), per_atom)


def sample_of(atoms: Atoms, system: str = "") -> Sample:
    stored = {**atoms.info, **atoms.arrays, **getattr(atoms.calc, "results", {})}
    values = {k: stored[k] for k in ("energy", "force", "virial", *PARAMETERS) if k in stored}
    if "forces" in stored:
        values["force"] = stored["forces"]
    if "stress" in stored and "virial" not in values:
        stress = np.ravel(stored["stress"])
        values["virial"] = -atoms.cell.volume * (
            stress[[0, 5, 4, 5, 1, 3, 4, 3, 2]] if stress.size == 6 else stress
        )
    names, types = np.unique(atoms.get_chemical_symbols(), return_inverse=True)
    arrays = {name: np.asarray(value, dtype=float) for name, value in values.items()}
    return Sample(
        system, atoms.positions, atoms.cell.array, atoms.pbc, names.tolist(), types, arrays
    )


def _blaming(path: Path, items: Iterator[Any]) -> Iterator[Any]:
    """Parsers answer bad input with any kind of error."""
    count = 0
    try:
        for count, item in enumerate(items, 1):  # noqa: B007
            yield item
    except DprunError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot read frame {count} of {path}: {type(error).__name__}: {error}"
        ) from error
    if not count:
        raise InputError(f"{path} holds no frames")


def read_structures(path: Path, kind: str | None = None) -> Iterator[Atoms]:
    from ase.io import iread

    def frames() -> Iterator[Atoms]:
        yield from iread(path, ":", kind, do_not_split_by_at_sign=True)

    return _blaming(path, frames())


def read_samples(path: Path) -> Iterator[Sample]:
    import h5py

    if path.is_dir():
        return _blaming(path, _folders(path))
    if h5py.is_hdf5(path):
        return _blaming(path, _hdf5(path))
    return (sample_of(atoms, str(path)) for atoms in read_structures(path))


def _folders(top: Path) -> Iterator[Sample]:
    def load(path: Path) -> Array | None:
        if not path.is_file():
            return None
        if path.suffix == ".npy":
            return np.load(path, mmap_mode="r")  # type: ignore[no-any-return]
        kind = str if path.name == "type_map.raw" else float
        return (
            np.array([])
            if path.name == "nopbc"
            else np.loadtxt(path, kind, ndmin=1, encoding="utf-8-sig")
        )

    for folder in sorted(
        Path(name) for name, _, files in os.walk(top, followlinks=True) if "type.raw" in files
    ):
        sets = sorted(path.name for path in folder.glob("set.*") if path.is_dir())
        yield from _system(str(folder), sets, lambda name, folder=folder: load(folder / name))  # type: ignore[misc]


def _hdf5(path: Path) -> Iterator[Sample]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        for name in (name for name in names if name.rpartition("/")[2] == "type.raw"):
            group = file[name].parent
            sets = sorted(key for key in group if key.startswith("set."))
            yield from _system(f"{path}#{group.name}", sets, group.get)


def _system(label: str, sets: list[str], load: Callable[[str], Any]) -> Iterator[Sample]:
    types, names = np.ravel(load("type.raw")), load("type_map.raw")
    names = [] if names is None else np.ravel(names).astype(str).tolist()
    pbc, n = np.full(3, load("nopbc") is None), len(types)
    for pattern in [f"{name}/{{}}.npy" for name in sets] or ["{}.raw"]:
        arrays = {k: array for k in _ARRAYS if (array := load(pattern.format(k))) is not None}
        if missing := {"coord", "box" if pbc.any() else "coord"} - arrays.keys():
            raise InputError(f"{label} has no {pattern.format(min(missing))}")
        n_frames = arrays["coord"].size // (3 * n)
        rows = {name: np.reshape(array, (n_frames, -1)) for name, array in arrays.items()}
        for k in range(n_frames):
            row = {name: np.array(array[k], dtype=float) for name, array in rows.items()}
            positions, cell = (
                row.pop("coord").reshape(n, 3),
                row.pop("box", np.zeros(9)).reshape(3, 3),
            )
            yield Sample(label, positions, cell, pbc, names, row.pop("real_atom_types", types), row)
