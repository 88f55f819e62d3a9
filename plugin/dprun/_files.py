"""Output files appear whole or not at all, and never take the place of an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ._errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike]) -> Path:
    target = Path(os.path.expanduser(path)).resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a plain file")
    if target.exists() and any(
        os.path.exists(given) and target.samefile(given) for given in inputs
    ):
        raise InputError(f"{path} is an input, and will not be overwritten")
    return target


@contextmanager
def written_whole(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """A path of the same name to write to, which becomes `path` if the block ends well."""
    target = check_output(path, inputs)
    with tempfile.TemporaryDirectory(prefix=".dprun-", dir=target.parent) as folder:
        yield (draft := Path(folder, Path(path).name))
        draft.replace(target)
