"""The small parts that descriptors are built from: layers, networks and compressed tables."""

from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from .._base.arrays import Array, Space
from ..description import networks as described
from ..description.descriptors import Function
from ..description.quintic import QuinticTable

_Described = TypeVar("_Described")
_Made = TypeVar("_Made")

TypePairs = tuple[Tensor, Tensor]
"""The first and the second type of some pairs. Together they index an array over pairs."""


def parameter(array: Array, dtype: torch.dtype) -> nn.Parameter:
    """Return a trainable copy of an array."""
    return nn.Parameter(torch.tensor(np.asarray(array, order="C"), dtype=dtype))


def optional(
    make: Callable[[_Described, torch.dtype], _Made], source: _Described | None, dtype: torch.dtype
) -> _Made | None:
    """Make a module or a parameter from a part of a description that may be absent."""
    return None if source is None else make(source, dtype)


def switch(x: Tensor, start: float, width: float) -> Tensor:
    """Return a factor that falls smoothly from 1 at `start` to 0 at `start + width`."""
    u = ((x - start) / width).clamp(0, 1)
    # This is 1 - 10 u^3 + 15 u^4 - 6 u^5, in a form that keeps its digits where it nears 0.
    return (1 - u) ** 3 * (1 + 3 * u + 6 * u**2)


class Layer(nn.Module):
    """A dense layer. Without `trains_bias`, its bias is a constant."""

    is_gated = False  # A module that an earlier release pickled has no such attribute of its own.

    def __init__(
        self, layer: described.Layer, dtype: torch.dtype, *, trains_bias: bool = True
    ) -> None:
        super().__init__()
        self.weight = parameter(layer.weight, dtype)
        if trains_bias:
            self.bias = parameter(layer.bias, dtype)
        else:
            self.register_buffer(
                "bias", torch.tensor(np.asarray(layer.bias, order="C"), dtype=dtype)
            )
        self.timestep = optional(parameter, layer.timestep, dtype)
        self.activation = layer.activation
        self.skip = layer.skip
        self.is_gated = layer.is_gated

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        """Apply the layer to the last axis of `x`, with `addend` added before the activation."""
        y: Tensor = described.apply_layer(torch, self, x, addend)
        return y


class Product(nn.Module):
    """The product of two matrices for each atom."""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b


class CompressedTable(nn.Module):
    """The table that a compressed file has in place of an embedding net. It cannot be trained."""

    coefficients: Tensor

    def __init__(self, table: QuinticTable, dtype: torch.dtype) -> None:
        super().__init__()
        self.grids = table.grids
        self.register_buffer("coefficients", torch.tensor(table.coefficients, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        """Return the values [..., channels] at `x`, which is [..., 1]."""
        values, _ = self.grids.evaluate(Space(torch, x.device), self.coefficients, x[..., 0])
        return cast(Tensor, values)


def function_module(function: Function, dtype: torch.dtype) -> nn.Module:
    """Return the module of a network or of a compressed table."""
    if isinstance(function, QuinticTable):
        return CompressedTable(function, dtype)
    return nn.Sequential(*(Layer(layer, dtype) for layer in function))


class Embedding(nn.Module):
    """A function of one number, which may have further inputs for each pair of types."""

    def __init__(
        self, function: Function, type_inputs: nn.Parameter | None, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.source = function
        self.function = function_module(function, dtype)
        self.type_inputs = type_inputs

    def forward(self, x: Tensor, pairs: TypePairs) -> Tensor:
        """Return the embeddings [..., channels] of `x`, which is [..., 1]."""
        if self.type_inputs is not None:
            x = torch.cat([x, self.type_inputs[pairs]], dim=-1)
        embedded: Tensor = self.function(x)
        return embedded
