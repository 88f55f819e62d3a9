"""Lets one piece of array code run on numpy, and on torch on any device.

The two libraries agree on nearly all that such code needs. `Space` covers the rest.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensor = Any
"""A numpy array or a torch tensor."""


@dataclass(frozen=True)
class Space:
    """An array library, and the device on which it makes new arrays.

    Element types are given by name, such as "float32", since each library has its own.
    """

    xp: Any = np
    """The module numpy or torch."""
    device: Any = "cpu"

    def array(self, values: Tensor, dtype: str | None = None) -> Tensor:
        """Return the values as an array of this space, which shares their memory where it can."""
        if self.xp is not np and isinstance(values, np.ndarray) and not values.flags.writeable:
            values = values.copy()  # torch has no read-only tensors
        element_type = getattr(self.xp, dtype) if dtype else None
        return self.xp.asarray(values, dtype=element_type, device=self.device)

    def cast(self, values: Tensor, dtype: str) -> Tensor:
        """Convert an array of this space to another element type."""
        if self.xp is np:
            return values.astype(dtype)
        return values.to(getattr(self.xp, dtype))

    def full(self, shape: tuple[int, ...], value: float, dtype: str = "float64") -> Tensor:
        """Return a new array that is filled with one value."""
        return self.xp.full(shape, value, dtype=getattr(self.xp, dtype), device=self.device)

    def arange(self, count: int) -> Tensor:
        """Return the integers from 0 to `count` - 1."""
        return self.xp.arange(count, device=self.device)

    def add_rows(self, target: Tensor, rows: Tensor, values: Tensor) -> None:
        """Add `values` to the dense `target[rows]` in place. A row may be named many times."""
        if self.xp is np:
            # This is many times faster on vectors than on rows.
            width = math.prod(target.shape[1:])
            places = rows[:, None].astype(np.intp) * width + np.arange(width)
            np.add.at(target.reshape(-1), places.ravel(), values.ravel())
        else:
            target.index_add_(0, rows, values)


NUMPY = Space()


def to_numpy(values: Tensor) -> Array:
    """Return an array of either library, on any device, as a numpy array."""
    if isinstance(values, np.ndarray):
        return values
    array: Array = values.detach().cpu().numpy()
    return array
