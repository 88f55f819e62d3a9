"""vesin, without the frameworks that it would import.

On import, vesin also imports torch, cupy and ASE if they are installed, which takes seconds and
hundreds of megabytes. dprun gives it only numpy arrays, so it loads a private copy of the package
that finds none of them. The copy that a user imports is not affected.
"""

import importlib.util
import sys
import threading
from functools import cache
from types import ModuleType

_FRAMEWORKS = ("torch", "cupy", "jax", "ase")
_PRIVATE_NAME = "_dprun_vesin"
_loading = threading.Lock()


class _HideFrameworks:
    """An import hook that acts only on the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, *_: object) -> None:
        if name in _FRAMEWORKS and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


@cache
def load_vesin() -> ModuleType:
    with _loading:
        for name in ("vesin", _PRIVATE_NAME):
            if name in sys.modules:
                return sys.modules[name]
        installed = importlib.util.find_spec("vesin")
        spec = installed and importlib.util.spec_from_file_location(_PRIVATE_NAME, installed.origin)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError("No module named 'vesin'", name="vesin")
        module = sys.modules[_PRIVATE_NAME] = importlib.util.module_from_spec(spec)
        hook = _HideFrameworks()
        sys.meta_path.insert(0, hook)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[_PRIVATE_NAME]
            raise
        finally:
            sys.meta_path.remove(hook)
        return module
