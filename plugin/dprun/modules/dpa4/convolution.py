"""The part of a DPA-4 block in which the atoms send each other their features.

`local` always means the features in the edges' frames: for each of `signed_orders`, those of the
degrees from that order up, [atoms, columns, degrees, foci, width].
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ...description.dpa4 import convolution as described
from ...description.dpa4.atoms import EPSILON
from ...description.dpa4.harmonics import degrees_of_components, signed_orders
from ...description.networks import Activation, activate
from ..functions import optional, parameter
from .atoms import CrossProduct, by_degree, by_focus, norm_or_identity, normalised

Local = list[Tensor]


class Edges(NamedTuple):
    """What all blocks know of the edges."""

    rotations: Tensor
    """The rows of the rotation into each frame, [atoms, columns, orders, degrees, components].

    The orders are `signed_orders`. A row whose degree is below its order is zero.
    """
    radial: Tensor
    """The radial features plus both atoms' embeddings, [atoms, columns, degrees, channels]."""
    weights: Tensor
    """The weight of each edge in the attention, which is 0 in an empty column, [atoms, columns]."""


class DegreeMixer(nn.Module):
    """Mixes the degrees of each order, by matrices that depend on the radial features."""

    def __init__(self, mixer: described.DegreeMixer, dtype: torch.dtype) -> None:
        super().__init__()
        self.kernels = parameter(mixer.kernels, dtype)
        self.basis = parameter(mixer.basis, dtype)

    def forward(self, local: Local, radial: Tensor) -> Local:
        entries = torch.einsum("aei,ikr->aekr", radial.flatten(2), self.kernels)
        sizes = [features.shape[2] for features in local[::2]]
        matrices = entries.split([size**2 for size in sizes], dim=2)
        basis = self.basis.unflatten(1, radial.shape[-2:])
        mixed = []
        for index, features in enumerate(local):
            order = (index + 1) // 2
            matrix = matrices[order].unflatten(2, (sizes[order], sizes[order]))
            by_rank = torch.einsum("aeior,aeifc->aeorfc", matrix, features)
            mixed.append((by_rank * basis).sum(3))
        return mixed


class EdgeLayer(nn.Module):
    """Adds an update to the features in the edges' frames."""

    def __init__(
        self, layer: described.EdgeLayer, activation: Activation, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.activation = activation
        self.by_order = nn.ParameterList(parameter(matrix, dtype) for matrix in layer.by_order)
        self.gate = optional(parameter, layer.gate, dtype)

    def forward(self, local: Local) -> Local:
        updates = [_across_degrees(local[0], self.by_order[0])]
        for order in range(1, len(self.by_order)):
            real, imaginary = (
                _across_degrees(features, self.by_order[order]).chunk(2, dim=2)
                for features in local[2 * order - 1 : 2 * order + 1]
            )
            updates += [real[0] - imaginary[1], real[1] + imaginary[0]]
        if self.gate is not None:
            updates = self._activated(updates, self.gate)
        return [features + update for features, update in zip(local, updates, strict=True)]

    def _activated(self, local: Local, gate: Tensor) -> Local:
        scalars = local[0][:, :, :1]
        gates = _across_degrees(scalars, gate).sigmoid()  # They begin at the degree 1.
        first = [activate(torch, self.activation, scalars), local[0][:, :, 1:] * gates]
        others = [features * gates[:, :, -features.shape[2] :] for features in local[1:]]
        return [torch.cat(first, dim=2), *others]


def _across_degrees(features: Tensor, matrices: Tensor) -> Tensor:
    """Multiply the channels of all degrees of a focus by its matrix, which gives some degrees."""
    width = features.shape[-1]
    products = by_focus(features.transpose(2, 3).flatten(3), matrices)
    by_degree: Tensor = products.unflatten(3, (-1, width)).transpose(2, 3)
    return by_degree


class Competition(nn.Module):
    """Gives the weight of each focus, [atoms, columns, foci], from the scalars of an edge."""

    def __init__(self, competition: described.Competition, dtype: torch.dtype) -> None:
        super().__init__()
        self.norm = optional(parameter, competition.norm, dtype)
        self.logits = parameter(competition.logits, dtype)

    def forward(self, scalars: Tensor) -> Tensor:
        if self.norm is not None:
            scalars = normalised(scalars, self.norm)
        shares = (scalars * self.logits.mT).sum(-1).softmax(-1)
        return shares * (1 - described.FOCUS_FLOOR) + described.FOCUS_FLOOR / shares.shape[-1]


class Attention(nn.Module):
    """Weighs the edges of each atom. `scalars` are an atom's widened ones, [atoms, foci, width]."""

    def __init__(self, convolution: described.Convolution, dtype: torch.dtype) -> None:
        super().__init__()
        attention = convolution.attention
        self.n_heads = convolution.n_heads
        self.logit_scale = convolution.logit_scale
        self.norm = parameter(attention.norm, dtype)
        self.queries = parameter(attention.queries, dtype)
        self.keys = parameter(attention.keys, dtype)
        self.radial = parameter(attention.radial, dtype)
        self.null = parameter(attention.null, dtype)
        self.gate_norm = parameter(attention.gate_norm, dtype)
        self.gate = parameter(attention.gate, dtype)

    def keys_of(self, scalars: Tensor) -> Tensor:
        return by_focus(normalised(scalars, self.norm), self.keys)

    def forward(self, scalars: Tensor, keys: Tensor, radial: Tensor, weights: Tensor) -> Tensor:
        """Return the factor of each channel of each edge, [atoms, columns, foci, width]."""
        queries = by_focus(normalised(scalars, self.norm), self.queries)
        products = (queries[:, None] * keys).unflatten(-1, (self.n_heads, -1)).sum(-1)
        logits = products * self.logit_scale + by_focus(radial, self.radial)
        shares = _softmax(logits, weights[..., None, None], softplus(self.null) + EPSILON)
        gates = by_focus(normalised(scalars, self.gate_norm), self.gate).sigmoid()
        return (shares * gates[:, None]).repeat_interleave(keys.shape[-1] // self.n_heads, dim=-1)


def _softmax(logits: Tensor, weights: Tensor, null: Tensor) -> Tensor:
    """Return weights * exp(logits), divided by `null` plus their sum over the columns."""
    # The largest term sets the scale, which cancels, and so needs no gradient.
    counts = weights > torch.finfo(weights.dtype).tiny ** 0.5
    logits = torch.where(counts, logits, -torch.inf)
    largest = (logits + weights.log()).amax(1, keepdim=True).maximum(null.log()).detach()
    terms = weights * (logits - largest).exp()
    return terms / (terms.sum(1, keepdim=True) + null * (-largest).exp())


class Convolution(nn.Module):
    """Adds to the atoms' features an update from their neighbours'."""

    gains: Tensor

    def __init__(
        self, convolution: described.Convolution, activation: Activation, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.n_degrees = convolution.top_degree + 1
        self.orders = signed_orders(convolution.top_order)
        self.foci = (convolution.n_foci, convolution.width)
        self.norm_before = norm_or_identity(convolution.norm_before, dtype)
        self.widen = parameter(convolution.widen, dtype)
        self.widen_radial = optional(parameter, convolution.widen_radial, dtype)
        self.mixer = optional(DegreeMixer, convolution.mixer, dtype)
        self.layers = nn.Sequential(
            *(EdgeLayer(layer, activation, dtype) for layer in convolution.layers)
        )
        self.competition = optional(Competition, convolution.competition, dtype)
        self.attention = Attention(convolution, dtype)
        self.cross = optional(CrossProduct, convolution.cross, dtype)
        self.narrow = parameter(convolution.narrow, dtype)
        self.norm_after = norm_or_identity(convolution.norm_after, dtype)
        gains = convolution.gains[degrees_of_components(convolution.top_degree)]
        self.register_buffer("gains", torch.tensor(gains, dtype=dtype), persistent=False)

    def messages(self, x: Tensor) -> Tensor:
        """Return the widened features and then the keys, [atoms, components + 1, foci, width]."""
        widened = self._widened(x)
        return torch.cat([widened, self.attention.keys_of(widened[:, 0])[:, None]], dim=1)

    def forward(self, x: Tensor, received: Tensor, edges: Edges) -> Tensor:
        """Return the new features, given the message in each column."""
        own = self._widened(x)
        radial = edges.radial[:, :, : self.n_degrees]
        if self.widen_radial is not None:
            radial = radial @ self.widen_radial
        radial = radial.unflatten(-1, self.foci)
        rotations = [
            edges.rotations[:, :, index, abs(order) : self.n_degrees, : self.n_degrees**2]
            for index, order in enumerate(self.orders)
        ]

        sent = received[:, :, :-1]
        local = [torch.einsum("aeld,aedfc->aelfc", rows, sent) for rows in rotations]
        local = self._with_radial(local, radial)
        factors = self.attention(own[:, 0], received[:, :, -1], radial[:, :, 0], edges.weights)
        if self.competition is not None:
            factors = factors * self.competition(local[0][:, :, 0])[..., None]
        weighted = torch.cat(self.layers(local), dim=2) * factors[:, :, None]
        sums = torch.einsum("aeld,aelfc->adfc", torch.cat(rotations, dim=2), weighted)
        sums = sums * self.gains[:, None, None]

        if self.cross is not None:
            sums = self.cross(sums, own)
        update: Tensor = self.norm_after(by_degree(sums.flatten(2), self.narrow))
        return x + update

    def _widened(self, x: Tensor) -> Tensor:
        widened: Tensor = by_degree(self.norm_before(x), self.widen).unflatten(-1, self.foci)
        return widened

    def _with_radial(self, local: Local, radial: Tensor) -> Local:
        if self.mixer is None:
            return [features * radial[:, :, -features.shape[2] :] for features in local]
        mixed: Local = self.mixer(local, radial)
        return mixed
