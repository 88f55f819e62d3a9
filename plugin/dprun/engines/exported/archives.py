"""Edits a PyTorch archive on its way to being loaded. The user's file is left as it is."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO


def rewrite(
    source: Path | IO[bytes], target: Path | IO[bytes], edit: Callable[[str, bytes], bytes]
) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
