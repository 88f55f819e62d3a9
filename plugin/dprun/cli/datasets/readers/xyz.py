"""Reads XYZ and extended XYZ files."""

import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from ase.io import read
from ase.io.extxyz import key_val_str_to_dict

from ...._base.reading import open_text
from ..cuts import check_last_number
from ..elements import Structure
from ..notices import warn_once

# Programs write these keys and columns in any letter case, and ASE knows only one.
_STRUCTURE_KEYS = ("Lattice", "Properties", "pbc")
_LABEL_KEYS = ("energy", "free_energy", "virial", "stress")
_COLUMNS = {name.lower(): name for name in ("species", "pos", "Z", "force", "forces", "type")}
_MATRIX_KEYS = ("Lattice", "virial", "stress")
_PLAIN_COLUMNS = "species:S:1:pos:R:3"
_TRUTH_VALUES = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}
_WORD_FOR_A_CELL = re.compile(r"\b(lattice|cell|box)", re.IGNORECASE)


def read_xyz(path: Path) -> Iterator[Structure]:
    """Yield the frames of a file, without holding more than one in memory."""
    for lines in _frame_lines(path):
        n_atoms = int(lines[0])
        comment = lines[1].strip()
        rows = lines[2 : 2 + n_atoms]
        vectors = lines[2 + n_atoms :]
        check_last_number(rows, path)
        keys = _parse_comment(comment)
        columns = _column_names(keys["Properties"])
        _check_width(rows, columns, path)

        types = _numbered_species(rows, columns)
        if types is not None:
            rows = [_without_species(row, columns) for row in rows]
        text = "".join([lines[0], "keys\n", *rows, *vectors])
        atoms: Any = read(StringIO(text), format="extxyz", properties_parser=lambda _: keys)  # noqa: B023
        if vectors:
            atoms.info["comment"] = comment
        if types is None and "species" not in columns and "Z" not in columns:
            if "type" not in columns:
                raise ValueError("its Properties have no column species, Z or type")
            types = atoms.arrays["type"].astype(int)

        is_from_lammps = "timestep" in comment.lower()
        if not atoms.cell.any() and (is_from_lammps or _WORD_FOR_A_CELL.search(comment)):
            warn_once(f'{path} has no cell in the form Lattice="...", so it is not periodic')
        # Numbers in place of the symbols are types if LAMMPS wrote them, or may be atomic numbers.
        yield Structure(atoms, types, may_follow_the_model=is_from_lammps or "type" in columns)


def _frame_lines(path: Path) -> Iterator[list[str]]:
    """Split a file into the lines of its frames.

    ASE's own loop ends at a blank line, and drops the frames after it without a word.
    """
    frame: list[str] = []
    with open_text(path) as file:
        for line in file:
            if not line.strip():
                continue
            if line.lstrip().startswith("VEC"):  # An old way to give the cell, after the atoms.
                frame.append(line)
                continue
            if not line.strip().isdecimal():
                raise ValueError(f"a count of atoms is expected in place of {line.strip()[:80]!r}")
            if frame:
                yield frame
            n_atoms = int(line)
            comment_and_atoms = list(islice(file, 1 + n_atoms))
            if len(comment_and_atoms) < 1 + n_atoms:
                raise ValueError(f"it ends within a frame of {n_atoms} atoms")
            frame = [line, *comment_and_atoms]
    if frame:
        yield frame


def _parse_comment(comment: str) -> dict[str, Any]:
    """Return the keys of a comment line, spelled as ASE knows them. Properties is always one."""
    keys: dict[str, Any] = {}
    if "=" in comment:
        keys = key_val_str_to_dict(comment)
    elif comment:
        keys["comment"] = comment
    # ASE gives the value True to each word of free text, which would pass for a label of 1.
    special = [key.lower() for key in ("Lattice", "Properties", *_LABEL_KEYS)]
    keys = {k: value for k, value in keys.items() if not (value is True and k.lower() in special)}
    for key in _STRUCTURE_KEYS:
        _respell(keys, key)
    if "Lattice" in keys or "Properties" in keys:  # In free text, "Energy =" may have any unit.
        for key in _LABEL_KEYS:
            _respell(keys, key)
    if "pbc" in keys:
        keys["pbc"] = _periodic_axes(keys["pbc"])

    fields = keys.get("Properties", _PLAIN_COLUMNS).split(":")
    names = fields[::3]
    for index, name in enumerate(names):
        usual = _COLUMNS.get(name.lower(), name)
        if usual not in names and name != "z":  # That may be a coordinate.
            fields[3 * index] = usual
    keys["Properties"] = ":".join(fields)
    return keys


def _respell(keys: dict[str, Any], usual: str) -> None:
    """Rename a key that is `usual` in other letter case."""
    others = [key for key in keys if key.lower() == usual.lower() and key != usual]
    if not others or (usual in keys and usual in _LABEL_KEYS):
        return
    if usual in keys or len(others) > 1:
        raise ValueError(f"its comment has {usual} twice, once as {others[-1]}")
    value = keys.pop(others[0])
    if usual in _MATRIX_KEYS:
        if np.size(value) != 9:
            raise ValueError(f"{others[0]} must have 9 numbers, got {value}")
        value = np.reshape(value, (3, 3), order="F")  # ASE's parser gives it so.
    keys[usual] = value


def _periodic_axes(value: Any) -> list[bool]:
    """Read the value of pbc. ASE takes any text that it does not know for true."""
    words = re.findall(r"\w+", " ".join(map(str, np.ravel(value))).lower())
    if len(words) not in (1, 3) or not set(words) <= set(_TRUTH_VALUES):
        raise ValueError(f"pbc must be T or F for each axis, got {value}")
    return [_TRUTH_VALUES[word] for word in words] * (3 // len(words))


def _column_names(properties: str) -> list[str]:
    """Return for each column the name of the property that it belongs to."""
    fields = properties.split(":")
    if len(fields) % 3 or not {"pos", "positions"} & set(fields[::3]):
        raise ValueError(f"Properties must be like {_PLAIN_COLUMNS}, got {properties}")
    widths = zip(fields[::3], fields[2::3], strict=True)
    return [name for name, width in widths for _ in range(int(width))]


def _check_width(rows: list[str], columns: list[str], path: Path) -> None:
    for index, row in enumerate(rows):
        width = len(row.split())
        if width < len(columns):
            raise ValueError(f"atom {index} must have {len(columns)} columns, got {width}")
        if width > len(columns):
            warn_once(
                f"only the first {len(columns)} columns of {path} are read, since no "
                "Properties in its comment line name the others"
            )


def _numbered_species(rows: list[str], columns: list[str]) -> Any:
    """Return the species as an array of integers if they are numbers, and else None."""
    if "species" not in columns or "Z" in columns or not rows:
        return None
    column = columns.index("species")
    if not rows[0].split()[column].isdecimal():
        return None
    return np.array([int(row.split()[column]) for row in rows])


def _without_species(row: str, columns: list[str]) -> str:
    """Put ASE's symbol for no element in place of the species."""
    words = row.split()
    words[columns.index("species")] = "X"
    return " ".join(words) + "\n"
