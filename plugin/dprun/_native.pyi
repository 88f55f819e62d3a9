"""The types of the compiled module. The files in native/python define and explain it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Reals = NDArray[np.float64]
_Array = NDArray[Any]

# bind_engine.cpp: the engines of dprun.h.

def read(path: str, options: dict[str, str], python: str | None = None) -> bytes: ...
def version() -> str: ...
def instruction_sets() -> str: ...

class Info:
    model: dict[str, Any]
    """The fields of a `ModelInfo`."""
    name: str
    device: str
    precision: str
    summary: str
    wants_list: bool
    takes_seed: bool
    gpu: int

class Engine:
    info: Info
    warning: str
    """Why this is not the hand-over's first engine, or "" if there is nothing to tell."""
    def __init__(self, handover: bytes) -> None: ...
    def evaluate(self, request: Any) -> dict[str, Any]:
        """Take a `Request`, and return the fields of a `Result`."""
    def memory_bytes(self) -> int: ...

# bind_gpus.cpp: its functions for GPUs.

def may_have_a_gpu(folders: list[str]) -> bool: ...
def find_gpu(device: str, by_local_rank: bool) -> int: ...
def describe_gpu(gpu: int, folders: list[str]) -> str: ...
def time_gemm(gpu: int, folders: list[str], precision: str) -> float: ...

# bind_frames.cpp: cells and halos.

SKIN: float
MOST_WRAPS: int
MOST_NEIGHBOURS: int

class Cell:
    vectors: _Reals
    def __init__(self, vectors: _Array, pbc: _Array) -> None: ...
    def check_reach(self, reach: float, n_atoms: int) -> None: ...
    def deformation_to(self, other: Cell, /) -> _Reals: ...
    def allowed_movement(self, other: Cell, reach: float, cutoff: float) -> float: ...

class GhostedAtoms:
    def positions(self) -> _Reals: ...
    def owners(self) -> NDArray[np.int32]: ...
    def neighbours(self) -> Any:
        """Return a copy of the list, as a `NeighbourList`."""
    def fold(self, rows: _Array) -> _Reals: ...

class Halo(GhostedAtoms):
    def __init__(self, cutoff: float) -> None: ...
    def update(self, positions: _Array, types: _Array | None, cell: Cell, is_series: bool) -> bool:
        """Take a frame, and return whether the list was built again."""

class Batch(GhostedAtoms):
    def __init__(self, cutoff: float) -> None: ...
    def update(
        self, positions: _Array, types: _Array | None, sizes: _Array, cells: _Array, pbc: _Array
    ) -> None: ...

# bind_plans.cpp: the stages of the plans of DPA models.

class Stage32:
    def __init__(
        self, unit: int, instructions: list[Any], constants: tuple[_Array, ...], /
    ) -> None: ...
    def run(
        self, arrays: tuple[_Array, ...], counts: _Array, first_atom: int, end_atom: int
    ) -> None: ...

class Stage64(Stage32): ...

class Tables32:
    def __init__(self, handover: bytes, /) -> None: ...

class Tables64(Tables32): ...
