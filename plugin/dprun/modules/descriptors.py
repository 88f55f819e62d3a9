"""The local descriptors. Each takes the atoms' nearest neighbours and types."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn

from ..model import descriptors as d
from ..neighbours.nearest import Nearest
from .functions import function_module, parameter, switch


@dataclass(frozen=True)
class Slots:
    """Each is [atoms, slots, ...]."""

    rows: Tensor
    types: Tensor
    switch: Tensor
    s: Tensor
    """The first column of a row before it is normalised."""


class Environment(nn.Module):
    mean: Tensor
    std: Tensor
    muted: Tensor
    hidden: Tensor
    vacancies: Tensor

    def __init__(self, environment: d.Environment, dtype: torch.dtype) -> None:
        super().__init__()
        self.selection, self.protection = environment.selection, environment.protection
        self.rcut_smth, self.switch_width = environment.rcut_smth, environment.switch_width
        sel = self.selection.sel
        self.groups = [
            slice(end - size, end) for size, end in zip(sel, accumulate(sel), strict=True)
        ]
        mean = torch.tensor(environment.mean, dtype=dtype)
        self.register_buffer("mean", nn.functional.pad(mean[:, None], (0, 3)))
        self.register_buffer("std", torch.tensor(environment.std, dtype=dtype))
        self.register_buffer("muted", torch.tensor(environment.muted))
        self.register_buffer("hidden", torch.tensor(environment.hidden))
        self.register_buffer("vacancies", torch.tensor(np.repeat(environment.vacancies, sel)))

    def forward(self, nearest: Nearest, types: Tensor) -> Slots:
        """An empty slot has the row of a neighbour at the cutoff."""
        slots = nearest.take(nearest.slots(self.selection))
        pairs, vectors = (
            (types[:, None], slots.types.clamp(min=0)),
            slots.vectors.to(self.std.dtype),
        )
        filled = ((slots.types >= 0) & ~self.hidden[pairs])[..., None]
        r = torch.where(filled, vectors, 1.0).norm(dim=-1, keepdim=True)
        w, inverse = (
            filled * switch(r, self.rcut_smth, self.switch_width),
            1 / (r + self.protection),
        )
        rows = w * torch.cat([inverse, vectors * inverse**2], dim=-1)
        rows = (rows - self.mean[types, None]) / self.std[types, None]
        rows = rows * ~(filled & self.muted[pairs][..., None])
        return Slots(rows, torch.where(filled[..., 0], slots.types, self.vacancies), w, w * inverse)


class PairDescriptor(nn.Module):
    which: Tensor

    def __init__(self, descriptor: d.PairDescriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.environment = Environment(descriptor.environment, dtype)
        self.functions = nn.ModuleList(function_module(f, dtype) for f in descriptor.functions)
        self.normaliser, self.axis, self.gate = (
            descriptor.normaliser,
            descriptor.axis,
            descriptor.gate,
        )
        inputs = descriptor.type_inputs
        self.type_inputs = None if inputs is None else parameter(inputs, dtype)
        self.gates = None if self.gate is None else parameter(self.gate.values, dtype)
        self.register_buffer("which", torch.tensor(descriptor.which))
        # Each function with each group of slots that it may serve.
        by_type = descriptor.environment.selection.by_type
        self.uses = [
            (index, group)
            for b, group in enumerate(self.environment.groups)
            for index in np.unique(descriptor.which[:, b] if by_type else descriptor.which).tolist()
            if index >= 0
        ]

    def fade(self, slots: Slots) -> Tensor:
        assert self.gate is not None
        if self.gate.fade == "cubic":
            return (1 - (1 - self.gate.radius * slots.s) ** 3).clamp(0, 1)
        return slots.switch if self.gate.fade == "switch" else torch.ones_like(slots.s)

    def forward(self, nearest: Nearest, types: Tensor) -> Tensor:
        slots, sums = self.environment(nearest, types), []
        for index, group in self.uses:
            rows, pairs = slots.rows[:, group], (types[:, None], slots.types[:, group])
            inputs = rows[..., :1]
            if self.type_inputs is not None:
                inputs = torch.cat([inputs, self.type_inputs[pairs]], dim=-1)
            embedded = self.functions[index](inputs)
            if self.gates is not None:
                embedded = embedded * (1 + self.gates[pairs] * self.fade(slots)[:, group])
            served = (self.which[pairs] == index)[..., None].to(rows.dtype)
            sums.append((served * rows if self.axis else served).mT @ embedded)
        total = torch.stack(sums).sum(0) / self.normaliser
        return (total.mT @ total[..., : self.axis] if self.axis else total).flatten(1)


class TripletDescriptor(nn.Module):
    def __init__(self, descriptor: d.TripletDescriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.environment = Environment(descriptor.environment, dtype)
        self.functions = nn.ModuleList(function_module(f, dtype) for f in descriptor.functions)
        self.uses = [
            (b, c, int(descriptor.which[b, c]), float(descriptor.weights[b, c]))
            for b, c in np.argwhere(descriptor.which >= 0).tolist()
        ]

    def forward(self, nearest: Nearest, types: Tensor) -> Tensor:
        rows, sums = self.environment(nearest, types).rows, []
        directions = [rows[:, group, 1:] for group in self.environment.groups]
        for b, c, index, weight in self.uses:
            x = (directions[b] @ directions[c].mT).flatten(1)[..., None]
            sums.append(weight * (x * self.functions[index](x)).sum(1))
        return torch.stack(sums).sum(0)


def descriptor_module(descriptor: d.Descriptor, dtype: torch.dtype) -> nn.Module:
    if isinstance(descriptor, d.TripletDescriptor):
        return TripletDescriptor(descriptor, dtype)
    return PairDescriptor(descriptor, dtype)
