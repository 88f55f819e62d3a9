"""The parts of DPA-4 that work on the atoms' features, [atoms, components, channels]."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from ...description.dpa4 import atoms as described
from ...description.dpa4.harmonics import components_of, degrees_of_components, grid
from ...description.networks import Activation, activate
from ..functions import optional, parameter


def by_degree(x: Tensor, matrices: Tensor) -> Tensor:
    """Multiply the components of each degree, on axis 1, by that degree's matrix."""
    products = [x[:, components_of(degree)] @ matrix for degree, matrix in enumerate(matrices)]
    return torch.cat(products, dim=1)


def by_focus(x: Tensor, matrices: Tensor) -> Tensor:
    """Multiply [..., foci, inputs] by [inputs, foci, outputs]."""
    return torch.einsum("...fi,ifo->...fo", x, matrices)


def normalised(scalars: Tensor, scale: Tensor) -> Tensor:
    """Divide the last axis by its root mean square, and scale it."""
    return scalars * (scalars.square().mean(-1, keepdim=True) + described.EPSILON).rsqrt() * scale


def as_features(scalars: Tensor, n_components: int) -> Tensor:
    """Return features [atoms, components, ...] that are zero but for these scalars."""
    return pad(scalars[:, None], [0, 0] * (scalars.ndim - 1) + [0, n_components - 1])


class FeatureNorm(nn.Module):
    """Normalises the features of each atom."""

    shares: Tensor

    def __init__(self, norm: described.FeatureNorm, dtype: torch.dtype) -> None:
        super().__init__()
        self.scale = parameter(norm.scale, dtype)
        self.shift = parameter(norm.shift, dtype)
        self.epsilon = norm.epsilon
        self.degrees = degrees_of_components(len(norm.scale) - 1)
        shares = [1 / (len(norm.scale) * (2 * degree + 1)) for degree in self.degrees]
        self.register_buffer("shares", torch.tensor(shares, dtype=dtype), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x - as_features(x[:, 0].mean(-1, keepdim=True), len(self.degrees))
        mean_square = x.square().mean(-1) @ self.shares
        x = x * (mean_square + self.epsilon).rsqrt()[:, None, None] * self.scale[self.degrees]
        return x + as_features(self.shift[None], len(self.degrees))


def norm_or_identity(norm: described.FeatureNorm | None, dtype: torch.dtype) -> nn.Module:
    return nn.Identity() if norm is None else FeatureNorm(norm, dtype)


class Projections(nn.Module):
    """The matrices around a product on a grid."""

    def __init__(self, projections: described.Projections, dtype: torch.dtype) -> None:
        super().__init__()
        self.left = parameter(projections.left, dtype)
        self.right = parameter(projections.right, dtype)
        self.output = parameter(projections.output, dtype)
        self.router = optional(parameter, projections.router, dtype)
        self.takes_both = projections.takes_both

    def before(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        if self.takes_both:
            left = right = torch.cat([left, right], dim=-1)
        return left @ self.left, right @ self.right

    def after(self, product: Tensor, scalars: Tensor) -> Tensor:
        if self.router is not None:
            weights = (scalars @ self.router).softmax(-1)
            branches = product.unflatten(-1, (self.router.shape[1], -1))
            product = torch.einsum("adfkbc,afb->adfkc", branches, weights)
        return product @ self.output


class GridProduct(nn.Module):
    """Multiplies two sets of coefficients, [atoms, components, foci, frames, width]."""

    values: Tensor
    projections: Tensor

    def __init__(self, product: described.GridProduct, top_degree: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.n_frames = product.n_frames
        self.gate = parameter(product.gate, dtype)
        self.matrices = optional(Projections, product.projections, dtype)
        values, projections = grid(top_degree, product.top_frame)
        projections = projections * product.gain(top_degree + 1)
        for name, array in (("values", values), ("projections", projections)):
            self.register_buffer(name, torch.tensor(array, dtype=dtype), persistent=False)

    def forward(self, left: Tensor, right: Tensor, a: Tensor, b: Tensor) -> Tensor:
        """Return the product's coefficients. The scalars `a` and `b` are [atoms, foci, width]."""
        scalars = torch.cat([a, b], dim=-1)
        if self.matrices is not None:
            left, right = self.matrices.before(left, right)
        on_grid = [torch.einsum("pdk,adfkc->apfc", self.values, each) for each in (left, right)]
        product = torch.einsum("pdk,apfc->adfkc", self.projections, on_grid[0] * on_grid[1])
        if self.matrices is not None:
            product = self.matrices.after(product, scalars)

        gates = by_focus(scalars, self.gate).sigmoid()
        in_first_frame = pad((silu(a) * b)[:, :, None], (0, 0, 0, self.n_frames - 1))
        return product * gates[:, None, :, None] + as_features(in_first_frame, product.shape[1])


class FeedForward(nn.Module):
    """Adds an update to the degrees that it has matrices for, and drops the others."""

    def __init__(
        self, update: described.FeedForward, activation: Activation, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.activation = activation
        self.norm_before = norm_or_identity(update.norm_before, dtype)
        self.first = parameter(update.first, dtype)
        self.product = None
        if update.product is not None:
            self.product = GridProduct(update.product, update.top_degree, dtype)
        self.last = parameter(update.last, dtype)
        self.norm_after = norm_or_identity(update.norm_after, dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x[:, : len(self.first) ** 2]
        left, right = by_degree(self.norm_before(x), self.first).chunk(2, dim=-1)
        if self.product is None:
            product = left * activate(torch, self.activation, right)
        else:
            in_one_focus = (1, self.product.n_frames, -1)
            left = left.unflatten(-1, in_one_focus)
            right = right.unflatten(-1, in_one_focus)
            product = self.product(left, right, left[:, 0, :, 0], right[:, 0, :, 0]).flatten(2)
        update: Tensor = self.norm_after(by_degree(product, self.last))
        return x + update


class CrossProduct(nn.Module):
    """Adds to the sums of the messages their product with the atoms' own widened features."""

    def __init__(self, cross: described.CrossProduct, dtype: torch.dtype) -> None:
        super().__init__()
        self.expand = parameter(cross.expand, dtype)
        self.product = GridProduct(cross.product, len(cross.expand) - 1, dtype)
        self.contract = parameter(cross.contract, dtype)
        self.scale = parameter(cross.scale, dtype)

    def forward(self, sums: Tensor, own: Tensor) -> Tensor:
        """Return the new sums. All are [atoms, components, foci, width]."""
        left, right = (
            by_degree(factor, self.expand).unflatten(-1, (self.product.n_frames, -1))
            for factor in (sums, own)
        )
        product = self.product(left, right, sums[:, 0], own[:, 0])
        return sums + by_degree(product.flatten(3), self.contract) * self.scale
