"""The parts of DPA-4 that work on one atom's features.

A set of coefficients on a grid has a row for each component of each pair of a degree and a frame,
but none for a frame whose order is above the degree. All matrices before the grid are multiplied
out.
"""

import numpy as np

from ....._base.arrays import Array
from .....description.dpa4 import atoms as described
from .....description.dpa4.harmonics import components_of, degrees_of_components, grid
from .....description.networks import Activation
from ...compiler import operations as ops
from ...compiler.graph import Value

_SILU = Activation("silu")


def by_degree(x: Value, matrices: Array) -> Value:
    return ops.stack([x[components_of(degree)] @ matrix for degree, matrix in enumerate(matrices)])


def over_root_mean_square(x: Value, axis: int) -> Value:
    """Normalise each column (0) or each row (1), but for the scale."""
    share = 1 / x.shape[axis].factor
    return x * ops.rsqrt((x * x).sum(axis) * share + described.EPSILON)


def normalised(norm: described.FeatureNorm | None, x: Value) -> Value:
    if norm is None:
        return x
    n_degrees, channels = norm.scale.shape
    degrees = np.array(degrees_of_components(n_degrees - 1))
    is_scalar = (degrees == 0)[:, None]
    centred = x - x[0].sum(1) * (is_scalar / channels)
    shares = 1 / (n_degrees * channels * (2 * degrees[:, None] + 1))
    inverse = ops.rsqrt((centred * centred * shares).sum(0).sum(1) + norm.epsilon)
    normalised: Value = centred * inverse * norm.scale[degrees] + is_scalar * norm.shift
    return normalised


class _Product:
    """A product on a grid, between the matrices [degrees, inputs, frames, outputs] of its user."""

    def __init__(self, product: described.GridProduct, top_degree: int, focus: int = 0) -> None:
        self._product = product
        self._gate = product.gate[:, focus]
        self._blocks = [
            (degree, frame)
            for degree in range(top_degree + 1)
            for frame in range(2 * min(degree, product.top_frame) + 1)
        ]
        values, projections = grid(top_degree, product.top_frame)
        self._values, self._projections = (
            np.hstack([matrix[:, components_of(degree), frame] for degree, frame in self._blocks])
            for matrix in (values, projections * product.gain(top_degree + 1))
        )

    def factors(self, sources: list[Value], left: Array, right: Array) -> list[Value]:
        """Return the two sets of coefficients, from a source and the matrices of each."""
        projections = self._product.projections
        if projections is not None:
            if projections.takes_both:  # They then have the same source.
                left = right = np.concatenate([left, right], axis=-1)
            left = left.astype(np.float64) @ projections.left
            right = right.astype(np.float64) @ projections.right
        return [
            ops.stack(
                [
                    x[components_of(degree)] @ matrices[degree, :, frame]
                    for degree, frame in self._blocks
                ]
            )
            for x, matrices in zip(sources, (left, right), strict=True)
        ]

    def of(self, factors: list[Value], a: Value, b: Value, last: Array) -> Value:
        """Return the product after the matrices `last`, [degrees, frames, width, outputs].

        With only one degree in those, no grid is needed: the functions are orthogonal.
        """
        left, right = factors
        if len(last) == 1:
            weights = self._projections[:, 0] @ self._values**2
            product = (left * right * weights[:, None]).sum(0)
        else:
            product = self._projections.T @ ((self._values @ left) * (self._values @ right))

        scalars = ops.side_by_side([a, b])
        projections = self._product.projections
        if projections is not None:
            product = _routed(product, scalars, projections.router) @ projections.output
        product = product * ops.sigmoid(scalars @ self._gate)

        results = [[ops.activate(_SILU, a) * b @ last[0, 0]], *([] for _ in last[1:])]
        first = 0
        for degree, frame in self._blocks:
            if degree < len(last):
                results[degree].append(
                    product[first : first + 2 * degree + 1] @ last[degree, frame]
                )
                first += 2 * degree + 1
        return ops.stack([sum(others, start=head) for head, *others in results])


def _routed(product: Value, scalars: Value, router: Array | None) -> Value:
    """Return the weighted sum of the branches, which lie side by side."""
    if router is None or router.shape[1] == 1:
        return product
    weights = ops.softmax((scalars @ router).T)
    width = product.columns.factor // router.shape[1]
    first, *others = (
        product[:, branch * width : (branch + 1) * width] * weights[branch]
        for branch in range(router.shape[1])
    )
    return sum(others, start=first)


def feed_forward(
    update: described.FeedForward, activation: Activation, x: Value, *, only_scalars: bool = False
) -> Value:
    """Return the new features of the degrees that the update has, or only the new scalars."""
    n_degrees, channels, _ = update.first.shape
    x = x[: n_degrees**2]
    inputs = normalised(update.norm_before, x)
    if update.product is None:
        left, right = (inputs @ half for half in np.hsplit(update.first[0], 2))
        updated: Value = x + (left * ops.activate(activation, right)) @ update.last[0]
        return updated

    n_frames = update.product.n_frames
    halves = update.first.reshape(n_degrees, channels, 2, n_frames, -1)
    last = update.last.reshape(n_degrees, n_frames, -1, channels)
    product = _Product(update.product, update.top_degree)
    factors = product.factors([inputs, inputs], halves[:, :, 0], halves[:, :, 1])
    a, b = (inputs[0] @ halves[0, :, side, 0] for side in (0, 1))
    if only_scalars and update.norm_after is None:
        return x[0] + product.of(factors, a, b, last[:1])
    return x + normalised(update.norm_after, product.of(factors, a, b, last))


def cross_product(cross: described.CrossProduct, focus: int, sums: Value, own: Value) -> Value:
    """Return the new sums of one focus."""
    n_degrees, width, _ = cross.expand.shape
    expand = cross.expand.reshape(n_degrees, width, -1, width)
    contract = cross.contract.reshape(n_degrees, -1, width, width) * cross.scale[focus]
    product = _Product(cross.product, n_degrees - 1, focus)
    return sums + product.of(
        product.factors([sums, own], expand, expand), sums[0], own[0], contract
    )
