"""Reads the pickle in a PyTorch archive as plain data.

The pickle may name only the few constructors below. TorchScript's classes become inert records, so
nothing in the file is run.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import DamagedModelError
from ..model.info import Array

_STORAGE_TYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
    "BFloat16Storage": "V2",  # numpy lacks it
}


class Record:
    """An object of a TorchScript class. The class's name is that of the subclass."""

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @property
    def kind(self) -> str:
        return type(self).__name__


def _tensor(storage: Array, offset: int, shape: Any, strides: Any, *_: object) -> Array:
    # This constructor, unlike as_strided, checks that the view stays inside the storage.
    size = storage.itemsize
    start = offset * size if all(shape) else 0
    return np.ndarray(shape, storage.dtype, storage, start, tuple(s * size for s in strides))


def _first(value: Any, *_: object) -> Any:
    return value


_CONSTRUCTORS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch", "device"): _first,
    ("torch._utils", "_rebuild_tensor_v2"): _tensor,
    ("torch._utils", "_rebuild_parameter"): _first,
    ("torch", "Size"): _first,
    ("torch.jit._pickle", "restore_type_tag"): _first,
    **{
        ("torch.jit._pickle", f"build_{kind}list"): _first
        for kind in ("int", "double", "bool", "tensor")
    },
    **{("torch", name): np.dtype(code) for name, code in _STORAGE_TYPES.items()},
}
# A checkpoint may keep its learning rate as a numpy scalar, which takes these. No model uses it.
_INERT = {("numpy", "dtype"), ("_codecs", "encode")}
_INERT |= {(f"numpy.{core}.multiarray", "scalar") for core in ("core", "_core")}


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._root = archive.namelist()[0].partition("/")[0]
        self._storages: dict[str, bytes] = {}
        super().__init__(io.BytesIO(archive.read(f"{self._root}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "__torch__" or (module, name) in _INERT:
            return type(name, (Record,), {})
        if (module, name) not in _CONSTRUCTORS:
            raise DamagedModelError(f"it asks to run {module}.{name}, which no model needs")
        return _CONSTRUCTORS[module, name]

    def persistent_load(self, pid: Any) -> Array:
        _, dtype, key, _device, _size = pid
        if key not in self._storages:
            self._storages[key] = self._archive.read(f"{self._root}/data/{key}")
        return np.frombuffer(self._storages[key], dtype)


def unpickle(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        return _Unpickler(archive).load()
