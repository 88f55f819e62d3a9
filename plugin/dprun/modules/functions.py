"""Networks and compressed tables."""

import torch
from torch import Tensor, nn

from .._arrays import Space
from ..model import networks
from ..model.descriptors import Function
from ..model.info import Array
from ..model.quintic import QuinticTable


def parameter(array: Array, dtype: torch.dtype) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array, dtype=dtype))


def switch(x: Tensor, start: float, width: float) -> Tensor:
    """Falls smoothly from 1 to 0."""
    u = ((x - start) / width).clamp(0, 1)
    return 1 - 10 * u**3 + 15 * u**4 - 6 * u**5


class Layer(nn.Module):
    def __init__(self, layer: networks.Layer, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight, self.bias = parameter(layer.weight, dtype), parameter(layer.bias, dtype)
        self.timestep = None if layer.timestep is None else parameter(layer.timestep, dtype)
        self.activation, self.skip = layer.activation, layer.skip

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = networks.apply_layer(torch, self, x)
        return y


class Table(nn.Module):
    coefficients: Tensor

    def __init__(self, table: QuinticTable, dtype: torch.dtype) -> None:
        super().__init__()
        self.grids = table.grids
        self.register_buffer("coefficients", torch.tensor(table.coefficients, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        values: Tensor = self.grids.evaluate(Space(torch, x.device), self.coefficients, x[..., 0])[
            0
        ]
        return values


def function_module(function: Function, dtype: torch.dtype) -> nn.Module:
    if isinstance(function, QuinticTable):
        return Table(function, dtype)
    return nn.Sequential(*(Layer(layer, dtype) for layer in function))
