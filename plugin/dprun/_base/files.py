"""Writes output files so that they appear whole or not at all, and never replace an input."""

import errno
import os
import shutil
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import DprunError, InputError
from .signals import ENDING_SIGNALS, heed_ctrl_c, may_set_handlers

PathLike = str | os.PathLike[str]

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)

_scratch_folders: dict[str, int] = {}
"""The scratch folders that exist, each with the id of the process that made it."""


def check_output(path: PathLike, inputs: Iterable[PathLike]) -> Path:
    """Check that `path` can be written and is none of the inputs, and return it resolved."""
    target = Path(os.path.expanduser(path)).resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: the folder {target.parent} is read-only")
    if not target.exists():
        return target
    if not target.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    check_is_no_input(path, inputs)
    if not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    return target


def check_is_no_input(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    target = Path(os.path.expanduser(path))
    if not target.exists():
        return
    for source in inputs:
        if os.path.exists(source) and target.samefile(source):
            raise InputError(f"{path} is an input, and will not be overwritten")


def is_about_the_disk(error: BaseException) -> bool:
    """Tell whether an error means that the disk is full or read-only, or a quota is reached."""
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


@contextmanager
def written_whole(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield the path of a draft, and move the draft to `path` if the block ends without an error.

    The draft has the same file name, since writers choose a format by it.
    """
    target = check_output(path, inputs)
    with naming_disk_errors(path), scratch_folder(target.parent) as folder:
        draft = folder / Path(path).name
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())  # A network disk may not say before this that it is full.
        heed_ctrl_c()
        draft.replace(target)


@contextmanager
def naming_disk_errors(path: PathLike) -> Iterator[None]:
    """Turn the error of a full or read-only disk into one that names the output."""
    try:
        yield
    except OSError as error:
        if not is_about_the_disk(error):
            raise
        raise DprunError(f"cannot write {path}: {os.strerror(error.errno or 0)}") from None


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder, which is removed after the block, or when a signal ends the process.

    A signal that the program handles or ignores is left to the program.
    """
    _swap_handlers(signal.SIG_DFL, _remove_scratch_and_end)
    folder = ""
    try:
        with tempfile.TemporaryDirectory(prefix=".dprun-", dir=parent) as folder:
            _scratch_folders[folder] = os.getpid()
            yield Path(folder)
    finally:
        _scratch_folders.pop(folder, None)
        if not _scratch_folders:
            _swap_handlers(_remove_scratch_and_end, signal.SIG_DFL)


def _swap_handlers(old: "signal._HANDLER", new: "signal._HANDLER") -> None:
    if not may_set_handlers():
        return
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) == old:
            signal.signal(number, new)


def _remove_scratch_and_end(number: int, _: object) -> None:
    for folder, process in list(_scratch_folders.items()):
        if process == os.getpid():  # A forked child leaves those of its parent.
            shutil.rmtree(folder, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container outlives its own signal.
