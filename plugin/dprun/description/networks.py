"""Dense networks, and their mathematics for numpy and torch alike.

An argument named `xp` is the library of the arrays: the module `numpy` or the module `torch`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._base.arrays import Array, Tensor
from .checks import require, require_array

GELU_CUBIC = 0.044715
"""The usual coefficient of x^3 in gelu."""


def _sigmoid(xp: Any, x: Tensor) -> Tensor:
    if xp is np:  # numpy has no sigmoid, and this form cannot overflow.
        return 0.5 + 0.5 * np.tanh(x / 2)
    return xp.sigmoid(x)


def _gelu(xp: Any, x: Tensor, cubic: float) -> Tensor:
    """Return gelu in its tanh approximation, written with (1 + tanh(y)) / 2 = sigmoid(2 y)."""
    return x * _sigmoid(xp, 2 * math.sqrt(2 / math.pi) * (x + cubic * x**3))


def _silut(xp: Any, x: Tensor, threshold: float) -> Tensor:
    """Return silu below the threshold, and above it a tanh with the same value and slope there."""
    gate = 1 / (1 + math.exp(-threshold))
    slope = gate + threshold * gate * (1 - gate)
    above = threshold * gate + xp.tanh(slope * (x - threshold))
    return xp.where(x < threshold, x * _sigmoid(xp, x), above)


# Each formula takes the library, the values and `Activation.parameter`.
_FORMULAS: dict[str, Callable[[Any, Tensor, float], Tensor]] = {
    "linear": lambda xp, x, _: x,
    "tanh": lambda xp, x, _: xp.tanh(x),
    "relu": lambda xp, x, _: xp.where(x > 0, x, 0),
    "relu6": lambda xp, x, _: xp.where(x > 0, xp.where(x < 6, x, 6), 0),
    "softplus": lambda xp, x, _: xp.logaddexp(x, xp.zeros_like(x)),
    "sigmoid": lambda xp, x, _: _sigmoid(xp, x),
    "silu": lambda xp, x, _: x * _sigmoid(xp, x),
    "gelu": _gelu,
    "silut": _silut,
}

ACTIVATIONS = tuple(_FORMULAS)
"""The names that an `Activation` may have."""


@dataclass(frozen=True)
class Activation:
    """The function that a layer applies to each of its values."""

    name: str
    """One of `ACTIVATIONS`."""
    parameter: float = 0.0
    """The cubic coefficient of gelu, or the threshold of silut. The others have none."""

    def __post_init__(self) -> None:
        require(self.name in ACTIVATIONS, f"there is no activation named {self.name}")


LINEAR = Activation("linear")


@dataclass(frozen=True, eq=False)
class Layer:
    """A dense layer, which turns x into activation(x @ weight + bias) * timestep."""

    weight: Array
    """The matrix, [inputs, outputs]."""
    bias: Array
    """What is added before the activation, [outputs]."""
    activation: Activation
    """The function of each sum."""
    timestep: Array | None = None
    """The factors after the activation, [outputs], or None for ones."""
    skip: bool = False
    """Whether x is added to the result. A layer that doubles the width adds x to both halves."""

    is_gated: ClassVar[bool] = False

    def __post_init__(self) -> None:
        is_matrix = self.weight.ndim == 2 and self.weight.size > 0
        require(is_matrix, "a layer's weights are no matrix")
        inputs, outputs = self.weight.shape
        require_array(self.weight, (inputs, outputs), "a layer's matrix")
        require_array(self.bias, (outputs,), "a layer's bias")
        if self.timestep is not None:
            require_array(self.timestep, (outputs,), "a layer's timestep")
        arrays = (self.weight, self.bias, self.timestep)
        is_real = all(array is None or array.dtype.kind == "f" for array in arrays)
        require(is_real, "a layer's weights are not floating-point numbers")
        if self.skip:
            require(outputs in (inputs, 2 * inputs), "a skip joins unequal widths")

    @classmethod
    def of_matrix(cls, weight: Array) -> Self:
        """Return the layer that only multiplies by a matrix."""
        return cls(weight, np.zeros(weight.shape[-1]), LINEAR)

    @property
    def inputs(self) -> int:
        """The width of what the layer takes."""
        return int(self.weight.shape[0])

    @property
    def outputs(self) -> int:
        """The width of what the layer gives."""
        return int(self.weight.shape[1])

    @property
    def size(self) -> int:
        """The number of the layer's parameters."""
        n_timesteps = 0 if self.timestep is None else self.timestep.size
        return self.weight.size + self.bias.size + n_timesteps


@dataclass(frozen=True, eq=False)
class GatedLayer(Layer):
    """A layer whose sums have two halves a and b, and which gives a * activation(b)."""

    is_gated: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        is_plain = self.timestep is None and not self.skip
        require(is_plain and len(self.bias) % 2 == 0, "a gated layer has no two halves")

    @property
    def outputs(self) -> int:
        return len(self.bias) // 2


Network = tuple[Layer, ...]
"""Layers that are applied one after another."""


def require_network(network: Network, inputs: int, outputs: int, name: str) -> None:
    """Refuse the model unless a network's layers lead from one given width to the other."""
    widths_given = [inputs, *(layer.outputs for layer in network)]
    widths_taken = [*(layer.inputs for layer in network), outputs]
    fits = len(network) > 0 and widths_given == widths_taken
    require(fits, f"the layers of {name} do not fit together")


def require_layer(layer: Layer | None, inputs: int, outputs: int, name: str) -> None:
    """Refuse the model if a layer is present and has other widths than these."""
    if layer is not None:
        require_array(layer.weight, (inputs, outputs), f"the matrix of {name}")


def activate(xp: Any, activation: Activation, x: Tensor) -> Tensor:
    """Apply an activation to each value of `x`."""
    formula = _FORMULAS[activation.name]
    return formula(xp, x, activation.parameter)


def apply_layer(xp: Any, layer: Any, x: Tensor, addend: Tensor | None = None) -> Tensor:
    """Apply a layer to the last axis of `x`, with `addend` added before the activation.

    `layer` is a `Layer`, or a torch module that has the same fields as tensors.
    """
    y = x @ layer.weight + layer.bias
    if addend is not None:
        y = y + addend
    if layer.is_gated:
        half = y.shape[-1] // 2
        return y[..., :half] * activate(xp, layer.activation, y[..., half:])
    y = activate(xp, layer.activation, y)
    if layer.timestep is not None:
        y = y * layer.timestep
    return add_skip(xp, x, y) if layer.skip else y


def add_skip(xp: Any, x: Tensor, y: Tensor) -> Tensor:
    """Add a layer's input `x` to its output `y`, which is as wide or twice as wide."""
    if x.shape[-1] == y.shape[-1]:
        return y + x
    return y + xp.concat([x, x], axis=-1)


def apply_network(network: Network, x: Array) -> Array:
    """Apply a network to the last axis of a numpy array."""
    for layer in network:
        x = apply_layer(np, layer, x)
    return x
