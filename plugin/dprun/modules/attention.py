"""Attention among the neighbours of an atom, and the DPA-1 descriptor."""

import torch
from torch import Tensor, nn

from ..model import attention as d
from ..neighbours.nearest import Nearest
from .descriptors import PairDescriptor
from .functions import Layer, Product, parameter


class LayerNorm(nn.Module):
    def __init__(self, norm: d.LayerNorm, dtype: torch.dtype) -> None:
        super().__init__()
        self.scale, self.shift = parameter(norm.scale, dtype), parameter(norm.shift, dtype)
        self.epsilon = norm.epsilon

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.layer_norm(x, self.scale.shape, self.scale, self.shift, self.epsilon)


def faded_softmax(
    logits: Tensor, gates: Tensor | None, fades: Tensor, counts: Tensor, factors: Tensor
) -> Tensor:
    """softmax((gates * logits + shift) * fades) * factors, where a key stands for `counts` slots.

    `logits` is [atoms, queries, heads, keys], and the others are the same for all heads.
    """
    offsets = torch.add(counts.log().mT, fades, alpha=d.LOGIT_SHIFT)
    slopes = fades if gates is None else fades * gates
    faded = torch.addcmul(offsets[:, :, None], logits, slopes[:, :, None])
    return faded.softmax(-1) * factors[:, :, None]


class AttentionLayer(nn.Module):
    def __init__(self, layer: d.AttentionLayer, least_length: float, dtype: torch.dtype) -> None:
        super().__init__()
        self.facts, self.least_length = layer, least_length
        self.projections = nn.ModuleList(Layer(part, dtype) for part in layer.projections)
        self.output, self.norm = Layer(layer.output, dtype), LayerNorm(layer.norm, dtype)
        self.product = Product()

    def forward(self, x: Tensor, fades: Tensor, counts: Tensor, cosines: Tensor) -> Tensor:
        queries, keys, values = (projection(x) for projection in self.projections)
        gates, factors = self.facts.scale + x.new_zeros(1, 1, 1), fades
        if self.facts.normalises:  # It is less work to scale their products than the vectors.
            lengths = (y.norm(dim=-1, keepdim=True) for y in (queries, keys, values))
            q, k, v = (1 / length.clamp(min=self.least_length) for length in lengths)
            gates, factors = gates * q * k.mT, factors * v.mT
        if self.facts.angular:
            factors = factors * cosines
        if self.facts.ignores_self:
            factors = factors * (1 - torch.eye(x.shape[1], device=x.device))
        logits = self.product(queries, keys.mT)[:, :, None]
        weights = faded_softmax(logits, gates, fades, counts, factors).squeeze(2)
        result: Tensor = self.norm(x + self.output(self.product(weights, values)))
        return result


class AttentionDescriptor(nn.Module):
    def __init__(self, descriptor: d.AttentionDescriptor, dtype: torch.dtype) -> None:
        super().__init__()
        self.pairs = PairDescriptor(descriptor.pairs, dtype, spare=True)
        self.fade, self.least_length = descriptor.fade, descriptor.least_length
        self.layers = nn.ModuleList(
            AttentionLayer(layer, descriptor.least_length, dtype) for layer in descriptor.layers
        )

    def forward(self, nearest: Nearest, types: Tensor) -> Tensor:
        slots = self.pairs.environment(nearest, types)
        counts = self.pairs.environment.counts(slots.present)
        if self.fade.kind == "none":  # Only a lone atom's softmax keeps the empty slots.
            counts = counts * (slots.present | ~slots.present.any(1, keepdim=True))
        fade, directions = slots.fade(self.fade) * slots.present, slots.rows[..., 1:]
        squares = (directions * directions).sum(-1, keepdim=True)  # A norm has no Hessian at 0.
        directions = directions * squares.clamp(min=self.least_length**2).rsqrt()
        fades, cosines = fade * fade.mT, self.pairs.product(directions, directions.mT)
        embedded = self.pairs.embed(0, slots, slice(None), types)
        for layer in self.layers:
            embedded = layer(embedded, fades, counts, cosines)
        return self.pairs.contract(self.pairs.product((slots.counts * slots.rows).mT, embedded))
