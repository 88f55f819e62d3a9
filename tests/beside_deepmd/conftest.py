"""DeePMD-kit itself, as a judge. It is installed into build/deepmd, and uses the tests' torch."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.structures import ROOT

RELEASE = "3.2.0"


@pytest.fixture(scope="session")
def in_deepmd():
    """Return a function that runs a script of this folder in a Python that has DeePMD-kit."""
    folder = ROOT / "build" / "deepmd"
    with (ROOT / "build" / "deepmd.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            words = ["install", "-q", "--upgrade", "--target", folder, f"deepmd-kit=={RELEASE}"]
            subprocess.run([sys.executable, "-m", "pip", *words], check=True)
            # These are built for one release of torch, and only make some models faster.
            for library in folder.glob("deepmd/lib/libdeepmd_op_pt*"):
                library.unlink()
            (folder / "installed").touch()

    def run(script, *arguments):
        command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, check=True)

    return run
