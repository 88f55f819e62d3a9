"""The commands lose nothing of their input, nor of a file that is there already."""

import signal
import subprocess
import time
from contextlib import suppress

import ase.db
import ase.io.extxyz
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixBondLength
from ase.io import read, write
from dprun.cli.datasets import Reader
from dprun.cli.datasets.sample import stored_in
from support.lammps_runs import EXECUTABLES
from support.structures import EXAMPLE, alloy

RESULTS = {"magmoms": np.full(4, 0.5), "charges": np.full(4, 0.25), "dipole": np.ones(3)}
ARRAYS = {"dft_forces": np.full((4, 3), 0.125), "site": np.array(list("abcd"))}
INFO = {"step": 7, "name": "bulk gold", "fparam": np.array([1.5, 2]), "id": "mp-81"}


def assert_holds(path, values):
    (sample,) = Reader().all_frames(path)
    stored = stored_in(sample.atoms)
    for name, value in values.items():
        assert np.ravel(stored[name]).tolist() == np.ravel(value).tolist(), name


@pytest.mark.parametrize("name", ["out.xyz", "out.xyz.gz", "out.traj", "out.db", "out.json"])
def test_eval_keeps_all_but_the_labels(name, command, calculator, tmp_path):
    atoms = alloy(1)
    atoms.info.update(INFO)
    atoms.arrays.update(ARRAYS)
    atoms.calc = SinglePointCalculator(atoms, energy=1, free_energy=2, **RESULTS)
    write(tmp_path / "in.xyz", atoms)
    assert "Warning" not in command("eval", EXAMPLE, "in.xyz", "-o", name)
    assert_holds(tmp_path / name, RESULTS | ARRAYS | INFO)
    got = read(tmp_path / name)
    want = calculator.get_potential_energy(alloy(1))
    assert got.get_potential_energy() == pytest.approx(want)
    assert got.get_potential_energy(force_consistent=True) == pytest.approx(want)


@pytest.mark.parametrize("name", ["out.xyz", "out.traj", "out.db", "out.json"])
def test_eval_keeps_the_keys_and_data_of_a_database(name, command, tmp_path):
    atoms = alloy(1)
    born = {"born_effective_charges": np.ones((4, 3, 3))}
    atoms.calc = SinglePointCalculator(atoms, **born)
    data = {"note": "two\nlines", "dos": np.ones((2, 2)), "runs": [np.ones(2), np.zeros(2)]}
    ase.db.connect(tmp_path / "in.json").write(atoms, relaxed=True, data=data)
    assert "Warning" not in command("eval", EXAMPLE, "in.json", "-o", name, "--atomic")
    assert_holds(tmp_path / name, data | born | {"relaxed": True})
    (sample,) = Reader().all_frames(tmp_path / name)
    assert sum(stored_in(sample.atoms)["energies"]) == pytest.approx(sample.values["energy"])


def test_eval_names_what_it_leaves_out(command, tmp_path):
    atoms = alloy(1)
    atoms.set_constraint(FixBondLength(0, 1))
    atoms.calc = SinglePointCalculator(atoms, energies=np.ones(4))
    write(tmp_path / "in.traj", atoms)
    output = command("eval", EXAMPLE, "in.traj", "-o", "out.xyz")
    assert "the label energies of in.traj is left out" in output
    assert "the constraint FixBondLengths is left out" in output


@pytest.mark.parametrize("name", ["out.db", "out.json"])
def test_eval_replaces_only_its_own_rows(name, frames, command, tmp_path):
    words = ("eval", EXAMPLE, "frames.traj", "-o", name)
    command(*words)
    assert f"the 3 rows that dprun wrote to {name} before are replaced" in command(*words)
    ase.db.connect(tmp_path / name).write(alloy(1))
    assert "has rows that dprun did not write" in command(*words, status=1)
    assert len(read(tmp_path / name, ":")) == 4


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGHUP, marks=pytest.mark.long)]
)
def test_a_signal_leaves_the_old_output_and_nothing_else(number, tmp_path):
    write(tmp_path / "in.xyz", alloy())
    (tmp_path / "in.xyz").write_text(5000 * (tmp_path / "in.xyz").read_text())
    (tmp_path / "out.xyz").write_text("old")
    words = [EXECUTABLES / "dprun", "eval", EXAMPLE, "in.xyz", "-o", "out.xyz"]

    def heed_the_signal():  # The tests may run under nohup.
        signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(words, cwd=tmp_path, preexec_fn=heed_the_signal) as process:
        while process.poll() is None and not any(tmp_path.glob("*/out.xyz")):
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == -number
    assert {path.name for path in tmp_path.iterdir()} == {"in.xyz", "out.xyz"}
    assert (tmp_path / "out.xyz").read_text() == "old"


@pytest.mark.parametrize("n_frames", [1, 2000], ids=["after the last frame is read", "early"])
def test_a_ctrl_c_that_a_library_drops(n_frames, command, tmp_path, monkeypatch):
    """It comes while ASE writes the first frame, where numpy drops some."""
    write(tmp_path / "in.xyz", alloy())
    (tmp_path / "in.xyz").write_text(n_frames * (tmp_path / "in.xyz").read_text())
    (tmp_path / "out.xyz").write_text("old")
    written = []

    def write_and_drop_a_ctrl_c(file, frames):
        if not written:
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
        ase.io.extxyz.write_extxyz(file, frames)
        written.extend(frames)

    monkeypatch.setattr("dprun.cli.datasets.writers.write_extxyz", write_and_drop_a_ctrl_c)
    assert "Aborted" in command("eval", EXAMPLE, "in.xyz", "-o", "out.xyz", status=1)
    assert len(written) <= (n_frames + 1) // 2
    assert (tmp_path / "out.xyz").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"in.xyz", "out.xyz"}

    command("info", EXAMPLE)  # The next command of a process is not stopped.


def test_a_ctrl_c_is_not_taken_for_a_bad_file(command, tmp_path, monkeypatch):
    """numpy puts its own error in the place of one that comes while it parses a number."""

    def parse_and_replace_a_ctrl_c(comment):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ValueError("invalid literal") from None

    write(tmp_path / "in.xyz", alloy())
    parser = "dprun.cli.datasets.readers.xyz.key_val_str_to_dict"
    monkeypatch.setattr(parser, parse_and_replace_a_ctrl_c)
    output = command("eval", EXAMPLE, "in.xyz", "-o", "out.xyz", status=1)
    assert "Aborted" in output
    assert "cannot read" not in output
