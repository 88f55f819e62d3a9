"""Ctrl-C, full and read-only disks, killed processes and crowds: no hang, and nothing half done."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from ase.io import read, write
from dprun import DP
from support.cases import FIXTURES
from support.lammps_runs import EXECUTABLES, style
from support.models import Maker
from support.structures import EXAMPLE, alloy, calculate
from support.tolerances import assert_agree

ENSEMBLE = [EXAMPLE, EXAMPLE.with_name("cuau.1.pb")]
EVAL_INTO = ("eval", EXAMPLE, "frames.xyz", "-o")
N_FRAMES = 20
TIMEOUT = 300  # seconds
# From Linux's headers.
PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1


@pytest.fixture
def start(tmp_path):
    """Return a function that starts a command in a folder that has frames.xyz.

    `before` runs in the new process first, and other keywords set environment variables.
    """
    write(tmp_path / "frames.xyz", [alloy(seed=seed) for seed in range(N_FRAMES)])

    def start_command(*words, before=None, **variables):
        # Under a limit on the size of files, Python would leave truncated bytecode for later tests.
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
        return subprocess.Popen(
            [EXECUTABLES / "dprun", *map(str, words)],
            cwd=tmp_path,
            env=os.environ | variables,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=before,
        )

    return start_command


def finish(process, status):
    """Wait for a command, check that it ends in order with this status, and return its stderr."""
    _, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == status, errors
    assert "Traceback" not in errors, errors
    return errors


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def drop_the_rights_of_root():
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


def allow_only_small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


@pytest.mark.parametrize("kind", ["fused", "dpa"])
def test_ctrl_c_ends_a_long_evaluation(kind, model_file, monkeypatch):
    """The engine is left from within, and is then as good as new."""
    if kind == "fused":
        path = model_file(Maker().model(fitting={"neuron": (1500, 1500, 1500)}))
    else:
        path = FIXTURES / "pt_dpa3" / "model.pt"
    calculator = DP(path, threads=2)
    want = calculate(alloy(), calculator)

    # A small structure tells how long the large one would take.
    begun = time.process_time()
    calculate(alloy(4), DP(path))
    seconds_for_all_atoms = (24 / 4) ** 3 * (time.process_time() - begun)

    engine = calculator.dp._evaluator.engine
    evaluate = engine.evaluate
    times_of_leaving = []

    def evaluate_and_interrupt(*arguments):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            return evaluate(*arguments)
        finally:
            times_of_leaving.append(time.process_time())

    monkeypatch.setattr(engine, "evaluate", evaluate_and_interrupt)
    begun = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        calculate(alloy(24), calculator)
    assert times_of_leaving[0] - begun < seconds_for_all_atoms / 4

    monkeypatch.undo()
    assert_agree(calculate(alloy(), calculator), want, "rounding")


@pytest.mark.parametrize(
    ("stop", "status", "drafts_left"),
    [
        pytest.param(signal.SIGINT, 1, 0, id="SIGINT"),
        pytest.param(signal.SIGKILL, -signal.SIGKILL, 1, id="SIGKILL"),
    ],
)
def test_a_stopped_command_keeps_the_old_output(stop, status, drafts_left, start, tmp_path):
    frames = tmp_path / "frames.xyz"
    frames.write_text(500 * frames.read_text())
    (tmp_path / "out.xyz").write_text("precious")
    process = start(*EVAL_INTO, "out.xyz")
    while not any(draft.stat().st_size for draft in tmp_path.glob(".dprun-*/out.xyz")):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(stop)
    finish(process, status)
    assert (tmp_path / "out.xyz").read_text() == "precious"
    assert len(list(tmp_path.glob(".dprun-*"))) == drafts_left


@pytest.mark.parametrize("name", ["out.xyz", "out.traj", "out.db"])
def test_a_full_disk(name, start, tmp_path):
    (tmp_path / name).write_text("precious")
    process = start(*EVAL_INTO, name, before=allow_only_small_files)
    assert f"cannot write {name}" in finish(process, status=1)
    assert (tmp_path / name).read_text() == "precious"
    assert names_in(tmp_path) == {"frames.xyz", name}


def test_saving_a_model_to_a_full_disk(tmp_path):
    code = f"""
import resource, dprun.torch
module = dprun.torch.load({str(EXAMPLE)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
try:
    dprun.torch.save(module, "new.dp")
except dprun.DprunError as error:
    print(error)
"""
    output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True)
    assert output.startswith("cannot write new.dp")
    assert not names_in(tmp_path)


def test_a_read_only_output_folder(start, tmp_path):
    (tmp_path / "closed").mkdir(mode=0o555)
    process = start(*EVAL_INTO, "closed/out.xyz", before=drop_the_rights_of_root)
    assert "read-only" in finish(process, status=1)


def test_a_read_only_home(start, tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o555)
    homes = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(closed))
    finish(start(*EVAL_INTO, "out.xyz", before=drop_the_rights_of_root, **homes), status=0)
    assert len(read(tmp_path / "out.xyz", ":")) == N_FRAMES


def test_many_jobs_at_once(start, tmp_path):
    """They share a model, a home and even the output."""
    jobs = [start(*EVAL_INTO, "out.xyz", HOME=str(tmp_path)) for _ in range(6)]
    for job in jobs:
        finish(job, status=0)
    assert len(read(tmp_path / "out.xyz", ":")) == N_FRAMES
    assert names_in(tmp_path) == {"frames.xyz", "out.xyz"}


@pytest.mark.sanitized
@pytest.mark.parametrize(("end", "message"), [("kill -9 $$", "ended by signal 9"), ("", "damaged")])
def test_a_loader_that_stops_halfway(end, message, lmp):
    """The loader stands in for Python, and passes on only the start of what Python writes."""
    loader = lmp.folder / "loader"
    lines = ["#!/bin/sh", f'{sys.executable} "$@" 3>whole', "head -c 9000 whole >&3", end]
    loader.write_text("\n".join(lines) + "\n")
    loader.chmod(0o755)
    script = lmp.read(alloy()) + style(EXAMPLE)
    assert message in lmp.error(script, ranks=2, env={"DPRUN_PYTHON": str(loader)})


def test_deviations_on_a_full_disk(lmp):
    script = lmp.read(alloy()) + style(*ENSEMBLE, "out_file /dev/full") + "run 0"
    assert "cannot write to /dev/full" in lmp.error(script, ranks=2)


@pytest.mark.sanitized
def test_half_a_row_of_deviations_is_not_taken_for_whole(lmp, start):
    dynamics = style(*ENSEMBLE, "out_freq 1") + "fix 1 all nve\n"
    lmp.run(f"{lmp.read(alloy())}{dynamics}run 2\nwrite_restart state")
    path = lmp.folder / "model_devi.out"
    path.write_bytes(path.read_bytes()[:-42])  # It ends within max_devi_f.

    assert "cut short" in finish(start("plot-devi", path), status=0)

    lmp.run(f"read_restart state\n{dynamics}run 1")
    steps = np.loadtxt(path)[:, 0]
    assert steps.tolist() == [0, 1, 2, 3]
