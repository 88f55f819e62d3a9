"""A short run of the fuzzer for the readers, and what the fuzzers have found."""

import os
import subprocess
import sys

from structures import ROOT


def test_some_damaged_files(tmp_path):
    """In a new process, since it forks."""
    code = f"from fuzz.readers import *; assert fuzz(pathlib.Path({str(tmp_path)!r}), 600, 0, 100)"
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, "-c", f"import pathlib; {code}"], env=env, check=True)
