"""Run DeePMD-kit models without DeePMD-kit.

The names listed in `__all__` are the public interface; the submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import DprunError, DprunWarning

if TYPE_CHECKING:
    from ._plugin import enable_lammps
    from .calculator import DP
    from .neighbours.public import neighbor_list
    from .potential import DeepPot

__version__ = "0.1.0"
__all__ = [
    "DP",
    "DeepPot",
    "DprunError",
    "DprunWarning",
    "__version__",
    "enable_lammps",
    "neighbor_list",
]

# Every rank of `lmp` imports this package to find the plugin, so it must not import even numpy.
_LAZY = {
    "DP": ".calculator",
    "DeepPot": ".potential",
    "enable_lammps": "._plugin",
    "neighbor_list": ".neighbours.public",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
