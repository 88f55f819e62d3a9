"""The examples, each run from a folder of the user's."""

import re
import subprocess
import sys

import pytest
from structures import EXAMPLE, ROOT

EXAMPLES = ROOT / "examples"


def python(name, folder, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, cwd=folder, text=True)


def number(label, output):
    return float(re.search(rf"^{label} *(\S+)", output, re.MULTILINE)[1])


def example(name, lmp, ranks=1, arguments=(), **variables):
    variables = {"model": EXAMPLE} | variables
    words = [word for item in variables.items() for word in ("-var", *item)]
    return lmp.run(f"include {EXAMPLES / 'lammps' / name}", ranks, arguments=[*words, *arguments])


def test_nve_in_lammps(lmp):
    output = example("in.nve", lmp)
    assert abs(number("Energy drift:", output)) < 0.1
    assert number("Speed:", output) > 0


def test_nve_in_ase(tmp_path):
    assert abs(number("Energy drift:", python("ase/nve.py", tmp_path))) < 0.1


def test_lattice_constants_are_those_of_emt(tmp_path):
    output = python("python/lattice_constant.py", tmp_path)
    assert number("Cu: a =", output) == pytest.approx(3.59, abs=0.015)
    assert number("Au: a =", output) == pytest.approx(4.06, abs=0.015)
