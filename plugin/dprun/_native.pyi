import numpy as np
from numpy.typing import NDArray

_Reals = NDArray[np.float64]

def instruction_sets() -> str: ...
def pair_tables(request: bytes, /) -> _Reals: ...

class Engine:
    def __init__(self, handover: bytes, /) -> None: ...
    @property
    def summary(self) -> str: ...
    def evaluate(
        self,
        positions: _Reals,
        types: NDArray[np.int32],
        offsets: NDArray[np.int64],
        indices: NDArray[np.int32],
        fparam: _Reals | None,
        aparam: _Reals | None,
        per_atom: bool,
        /,
    ) -> tuple[float, _Reals, _Reals, _Reals | None, _Reals | None, tuple[int, int, int]]: ...
