"""A model file of any format, and the way from it to a description.

Each reader is imported when it is needed, since their libraries are slow to import.
"""

import copy
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .._base.errors import (
    CannotLiftError,
    DamagedModelError,
    DprunError,
    InputError,
    LimitError,
    MissingExtraError,
)
from .._base.files import is_about_the_disk
from .._base.forks import cached_property
from ..description.model import Description
from .archive import Archive
from .detect import Format, detect
from .published import path_of

if TYPE_CHECKING:
    from .pytorch.checkpoint import Checkpoint
    from .tensorflow.graphdef import Graph

_SURPRISES = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What a reader may raise on a file that is built as it does not expect."""


class ModelFile:
    """A model file whose format is known. Its contents are read only when they are asked for.

    Args:
        path: The file, the folder of a SavedModel, or the name of a published model.
        head: The head to lift, if the file is a multi-task checkpoint.
        is_dipole_part: Whether this stands for the dipole model inside a DPLR model's graph.
    """

    def __init__(
        self, path: str | os.PathLike[str], head: str | None = None, *, is_dipole_part: bool = False
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"the model must be the path of a file, got {type(path).__name__}")
        self.path = path_of(path)
        self.format = detect(self.path)
        self.head = head
        self.is_dipole_part = is_dipole_part

    @cached_property
    def checkpoint(self) -> "Checkpoint":
        """The contents of a `.pt` file."""
        from .pytorch.checkpoint import Checkpoint

        with self.reading():
            return Checkpoint(self.path)

    @property
    def heads(self) -> dict[str, list[str]]:
        """The heads of a multi-task checkpoint, each with its aliases. Other files have none."""
        return self.checkpoint.heads if self.format is Format.CHECKPOINT else {}

    @cached_property
    def graph(self) -> "Graph":
        """The contents of a `.pb` file."""
        with self.reading():
            from .tensorflow.graphdef import Graph

            graph = Graph(self.path.read_bytes())
            return _dipole_graph(graph) if self.is_dipole_part else graph

    def dipole_part(self) -> "ModelFile":
        """Return the model that places the Wannier centroids of a DPLR model."""
        part = copy.copy(self)
        part.is_dipole_part = True
        with self.reading():
            vars(part)["graph"] = _dipole_graph(self.graph)
        return part

    @property
    def has_dipole_part(self) -> bool:
        """Whether it is a DPLR model."""
        with self.reading():
            return self.format is Format.GRAPH and bool(self.graph.text("modifier_attr/type"))

    @property
    def has_code(self) -> bool:
        """Whether it is a `.pth` that has its code, and not only options and weights."""
        if self.format is not Format.TORCHSCRIPT:
            return False
        with self.reading(), Archive(self.path) as archive:
            return any("/code/" in name for name in archive.namelist())

    @property
    def has_bare_weights(self) -> bool:
        """Whether it is a `.pt2` that has its weights only inside its machine code."""
        from .pytorch.torch_export import read_extra

        with self.reading():
            return self.format is Format.AOT and not read_extra(self.path, "model.json")

    def lift(self) -> Description:
        """Read the file into a description.

        Raises:
            CannotLiftError: The file has something that no description can express.
        """
        with self.reading():
            match self.format:
                case Format.GRAPH:
                    return self._lift_graph()
                case Format.TORCHSCRIPT:
                    return self._lift_torchscript()
                case Format.CHECKPOINT:
                    return self._lift_checkpoint()
                case Format.AOT | Format.EXPORTED_PROGRAM:
                    return self._lift_torch_export()
                case Format.HDF5 | Format.YAML:
                    return self._lift_hdf5_or_yaml()
                case _:
                    raise CannotLiftError(f"it is a {self.format.value}")

    def _lift_graph(self) -> Description:
        from .tensorflow.lift import check_runnable, lift_graph

        graph = self.graph
        check_runnable(graph)
        try:
            with _surprises_are_not_damage():
                return lift_graph(graph)
        except (CannotLiftError, LimitError):
            raise
        except DprunError as error:
            # Parts that do not fit together may have been misread. Running the graph will tell.
            raise CannotLiftError(str(error)) from error

    def _lift_torchscript(self) -> Description:
        from .pytorch.torchscript import as_serialised, read_module
        from .serialised.lift import lift_serialised

        module = read_module(self.path)
        with _surprises_are_not_damage():
            return lift_serialised(as_serialised(module, self.path))

    def _lift_checkpoint(self) -> Description:
        from .serialised.lift import lift_serialised

        checkpoint = self.checkpoint
        try:
            with _surprises_are_not_damage():
                return lift_serialised(checkpoint.as_serialised(self.head))
        except CannotLiftError as error:
            advice = f"Freeze it with `dp --{checkpoint.backend} freeze`"
            raise CannotLiftError(f"{error}. {advice}") from error

    def _lift_torch_export(self) -> Description:
        from .pytorch.torch_export import read_serialised
        from .serialised.backends import lift_stored

        tree = read_serialised(self.path)
        with _surprises_are_not_damage():
            return lift_stored(tree)

    def _lift_hdf5_or_yaml(self) -> Description:
        from .serialised.backends import lift_stored
        from .serialised.storage import read_hdf5, read_yaml

        read = read_hdf5 if self.format is Format.HDF5 else read_yaml
        return lift_stored(read(self.path)["model"])

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn whatever goes wrong in the block into an error that names the file.

        Bad bytes can make a parser raise any exception, so all of them are blamed on the file.
        Only CannotLiftError passes as it is, and a package that fails to load is blamed itself.
        """
        try:
            yield
        except CannotLiftError:
            raise
        except MemoryError:
            raise DprunError(f"there is not enough memory to read {self.path}") from None
        except Exception as error:
            if is_about_the_disk(error):
                raise DprunError(f"{self.path} needs a temporary copy, but: {error}") from None
            if isinstance(error, DprunError) and not isinstance(error, DamagedModelError):
                if str(self.path) not in str(error):
                    error.args = (f"{self.path}: {error}",)
                raise
            cause = error if isinstance(error, DprunError) else f"{type(error).__name__}: {error}"
            if package := _package_that_failed(error):
                raise MissingExtraError(
                    f"reading {self.path} needs the package {package}, which is missing or does "
                    f"not load ({cause}); install it again"
                ) from error
            raise DprunError(
                f"{self.path} is a {self.format.value} file, but is truncated, damaged or not "
                f"from DeePMD-kit ({cause})"
            ) from error


def _dipole_graph(graph: "Graph") -> "Graph":
    from .tensorflow.facts import DIPOLE_SCOPE

    return graph.part(DIPOLE_SCOPE)


def _package_that_failed(error: Exception) -> str | None:
    """Return the package in whose import an error arose, or None if it arose elsewhere.

    A package that was built for another numpy, say, may raise any exception as it loads.
    """
    for frame, _line in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name == "<module>" and package != "dprun":
            return package
    return error.name if isinstance(error, ImportError) else None


@contextmanager
def _surprises_are_not_damage() -> Iterator[None]:
    """Raise CannotLiftError if a reader stumbles over a file that has been parsed.

    Such a file is built as no reader expects, but may well run on the exported engine.
    """
    try:
        yield
    except DprunError:
        raise
    except _SURPRISES as error:
        if _package_that_failed(error):
            raise
        cause = f"{type(error).__name__}: {error}"
        raise CannotLiftError(f"it is built in a way that dprun does not know ({cause})") from error
