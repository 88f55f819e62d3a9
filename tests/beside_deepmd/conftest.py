"""DeePMD-kit itself, as a judge. It is installed into build/deepmd, and uses the tests' torch."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.structures import ROOT

RELEASE = "3.2.0"
NEEDING_TORCH = ["e3nn", "opt_einsum", "opt_einsum_fx", "einops"]


@pytest.fixture(scope="session")
def in_deepmd():
    """Return a function that runs a script of this folder in a Python that has DeePMD-kit."""
    folder = ROOT / "build" / "deepmd"
    with (ROOT / "build" / "deepmd.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            pip = [sys.executable, "-m", "pip", "install", "-q", "--upgrade", "--target", folder]
            subprocess.run([*pip, f"deepmd-kit=={RELEASE}"], check=True)
            subprocess.run([*pip, "--no-deps", *NEEDING_TORCH], check=True)
            # These are built for one release of torch, and only make some models faster.
            for library in folder.glob("deepmd/lib/libdeepmd_op_pt*"):
                library.unlink()
            (folder / "installed").touch()

    def run(script, *arguments):
        command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)

    return run
