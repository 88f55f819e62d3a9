"""Tells the `lmp` of LAMMPS's wheel where the plugin is."""

import os
import sys
from importlib.util import find_spec


def library_folder() -> str:
    """The folder of the compiled files, which in an editable install is not that of this file."""
    spec = find_spec("dprun._native")
    assert spec is not None and spec.origin is not None
    return os.path.dirname(spec.origin)


def plugin_folder() -> str:
    """The `lammps.plugins` entry point. `lmp` calls it just before it starts LAMMPS."""
    os.environ.setdefault("DPRUN_PYTHON", sys.executable)
    return library_folder()
