"""The errors and warnings that dprun raises."""

from importlib import import_module
from types import ModuleType

from .text import plain_lines


class DprunError(Exception):
    """A model file, a structure or an option that dprun cannot use."""

    def __str__(self) -> str:
        return plain_lines(super().__str__())


class DprunWarning(UserWarning):
    """A result that is what the model gives, but may not be what the user expects."""


class InputError(DprunError, ValueError):
    """A bad argument or structure."""

    frame: int | None = None
    """The index of the frame that is at fault, where an engine knows it."""


class OverlapError(InputError):
    """Two atoms are at one point. The arguments are their indices."""

    def __str__(self) -> str:
        first, second = sorted(self.args)
        return f"atoms {first} and {second} are at the same position"


class DamagedModelError(DprunError):
    """A model file whose contents do not fit together."""


class ChangedModelError(DprunError):
    """A model file that is no longer the one from which a model was loaded."""


class WrongKindError(DprunError):
    """A sound model in a place that takes another kind, such as a dipole model in `DeepPot`."""


class NoDerivativesError(DprunError):
    """Derivatives that a file's own code does not have."""


class NotOfferedError(DprunError, AttributeError):
    """A method or an attribute of DeePMD-kit's that dprun does not have."""


class LimitError(DprunError):
    """A file or a structure that is larger than any real one."""


class CannotLiftError(DprunError):
    """A sound model file with something in it that a description cannot express."""


class MissingExtraError(DprunError, ImportError):
    """An optional dependency is not installed."""


def import_extra(name: str, purpose: str, extra: str | None = None) -> ModuleType:
    """Import an optional package, or raise an error that tells how to install it.

    `purpose` is what needs the package. `extra` installs it, and by default has the same name.
    """
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:  # The package is there, but lacks something that it needs.
            raise
        raise MissingExtraError(
            f'{purpose} needs {name}: pip install "dprun[{extra or name}]"'
        ) from None


class CannotWriteError(DprunError):
    """A model has something that the `.dp` format cannot express. The message says what."""


class ForeignCodeError(DprunError):
    """A file's machine code is for another machine, or for another release of torch."""
