"""The mathematics of a description, as plain torch modules.

No shape or Python value here depends on the data, so that one trace serves every structure. To that
end each type's network runs on all atoms, and a mask keeps the right results.
"""

import math
from itertools import accumulate

import torch
from torch import Tensor, nn

from . import description as d
from .info import Array


def activate(x: Tensor, activation: d.Activation) -> Tensor:
    match activation.name:
        case "linear":
            return x
        case "softplus":
            return torch.logaddexp(x, torch.zeros_like(x))
        case "gelu":
            inner = math.sqrt(2 / math.pi) * (x + activation.parameter * x**3)
            return 0.5 * x * (1 + torch.tanh(inner))
        case "silut":
            threshold = activation.parameter
            gate = 1 / (1 + math.exp(-threshold))
            slope = gate + threshold * gate * (1 - gate)
            above = threshold * gate + torch.tanh(slope * (x - threshold))
            return torch.where(x < threshold, nn.functional.silu(x), above)
        case name:
            result: Tensor = getattr(nn.functional, name)(x)
            return result


def _parameter(array: Array, dtype: torch.dtype) -> nn.Parameter:
    return nn.Parameter(torch.tensor(array, dtype=dtype))


class Layer(nn.Module):
    def __init__(self, layer: d.Layer, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = _parameter(layer.weight, dtype)
        self.bias = _parameter(layer.bias, dtype)
        self.timestep = None if layer.timestep is None else _parameter(layer.timestep, dtype)
        self.activation = layer.activation
        self.copies = layer.weight.shape[1] // layer.weight.shape[0] if layer.skip else 0

    def forward(self, x: Tensor) -> Tensor:
        y = activate(x @ self.weight + self.bias, self.activation)
        if self.timestep is not None:
            y = y * self.timestep
        return y + torch.cat([x] * self.copies, dim=-1) if self.copies else y


def _network(network: d.Network, dtype: torch.dtype) -> nn.Sequential:
    return nn.Sequential(*(Layer(layer, dtype) for layer in network))


class SeA(nn.Module):
    mean: Tensor
    std: Tensor
    muted: Tensor
    hidden: Tensor
    serves: Tensor

    def __init__(self, descriptor: d.SeA, dtype: torch.dtype) -> None:
        super().__init__()
        self.rcut_smth, self.switch_width = descriptor.rcut_smth, descriptor.switch_width
        self.protection, self.normaliser = descriptor.protection, descriptor.normaliser
        self.channels, self.axis = descriptor.channels, descriptor.axis
        sel = descriptor.selection.sel
        slot_types = torch.arange(len(sel)).repeat_interleave(torch.tensor(sel))
        mean = torch.tensor(descriptor.mean, dtype=dtype)
        self.register_buffer("mean", nn.functional.pad(mean[:, None], (0, 3)))
        self.register_buffer("std", torch.tensor(descriptor.std, dtype=dtype))
        self.register_buffer("muted", torch.tensor(descriptor.muted)[:, slot_types])
        self.register_buffer("hidden", torch.tensor(descriptor.hidden)[:, slot_types])

        # A term is one network on the slots of one neighbour type, for the centres that it serves.
        networks = descriptor.distinct_embeddings()
        self.embeddings = nn.ModuleList(_network(network, dtype) for network in networks)
        self.terms: list[tuple[int, slice]] = []
        serves = []
        for b, end in enumerate(accumulate(sel)):
            by_centre = [row[b] for row in descriptor.embeddings]
            for index in (k for k, network in enumerate(networks) if network in by_centre):
                self.terms.append((index, slice(end - sel[b], end)))
                serves.append([network == networks[index] for network in by_centre])
        self.register_buffer("serves", torch.tensor(serves, dtype=dtype))

    def environment(self, vectors: Tensor, filled: Tensor, types: Tensor) -> Tensor:
        """The normalised rows [atoms, slots, 4]. An empty slot has the row of w = 0."""
        filled = (filled & ~self.hidden[types])[..., None]
        r = torch.where(filled, vectors, 1.0).norm(dim=-1, keepdim=True)
        u = ((r - self.rcut_smth) / self.switch_width).clamp(0, 1)
        w = filled * (1 - 10 * u**3 + 15 * u**4 - 6 * u**5)
        inverse = 1 / (r + self.protection)
        rows: Tensor = w * torch.cat([inverse, vectors * inverse**2], dim=-1)
        rows = (rows - self.mean[types, None]) / self.std[types, None]
        return rows * ~(filled & self.muted[types, :, None])

    def forward(self, vectors: Tensor, filled: Tensor, types: Tensor) -> Tensor:
        rows = self.environment(vectors, filled, types)
        total = rows.new_zeros(rows.shape[0], 4, self.channels)
        for term, (index, slots) in enumerate(self.terms):
            embedded = self.embeddings[index](rows[:, slots, :1])
            total = total + self.serves[term][types, None, None] * (rows[:, slots].mT @ embedded)
        total = total / self.normaliser
        return (total.mT @ total[..., : self.axis]).flatten(1)


class Fitting(nn.Module):
    def __init__(self, fitting: d.Fitting, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = _network(fitting.network, dtype)
        self.scale, self.offset = fitting.scale, fitting.offset
        self.subtract_vacuum = fitting.subtract_vacuum

    def forward(self, descriptor: Tensor, parameters: Tensor) -> Tensor:
        output: Tensor = self.network(torch.cat([descriptor, parameters], dim=1))
        if self.subtract_vacuum:
            vacuum = torch.cat([torch.zeros_like(descriptor), parameters], dim=1)
            output = output - self.network(vacuum)
        return self.scale * output[:, 0].double() + self.offset


class AtomEnergies(nn.Module):
    """Each atom's energy, in float64, from the vectors to the neighbours in its slots."""

    parameter_mean: Tensor
    parameter_inverse_std: Tensor

    def __init__(self, model: d.Description, dtype: torch.dtype) -> None:
        super().__init__()
        self.descriptor = SeA(model.descriptor, dtype)
        self.fittings = nn.ModuleList(Fitting(fitting, dtype) for fitting in model.fittings)
        for name in ("mean", "inverse_std"):
            values = [*getattr(model.fparam, name), *getattr(model.aparam, name)]
            self.register_buffer(f"parameter_{name}", torch.tensor(values, dtype=torch.float64))

    def forward(self, vectors: Tensor, filled: Tensor, types: Tensor, parameters: Tensor) -> Tensor:
        """Takes [atoms, slots, 3], [atoms, slots], [atoms] and [atoms, fparam + aparam]."""
        descriptor = self.descriptor(vectors.to(self.descriptor.std.dtype), filled, types)
        parameters = (parameters - self.parameter_mean) * self.parameter_inverse_std
        energies = [fit(descriptor, parameters.to(descriptor.dtype)) for fit in self.fittings]
        return torch.stack(energies, dim=1).gather(1, types[:, None])[:, 0]
