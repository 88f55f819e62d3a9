"""Spherical harmonics, their rotation into the frame of an edge, and products of them on a grid.

The component of the degree l and the *order* m has the index l^2 + l + m. In an edge's frame the z
axis points along the edge. The energy does not depend on where the other two axes point.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ..._base.arrays import Array, Tensor

# A coefficient that is smaller than this is zero but for rounding.
_NEGLIGIBLE = 1e-12


def components_of(degree: int) -> slice:
    """Return the components of one degree."""
    return slice(degree**2, (degree + 1) ** 2)


def degrees_of_components(top_degree: int) -> list[int]:
    """Return the degree of each component."""
    return [degree for degree in range(top_degree + 1) for _ in range(2 * degree + 1)]


def signed_orders(top_order: int) -> list[int]:
    """Return the orders 0, -1, 1, -2, 2 and so on, as features and weights list them."""
    return [0, *(sign * order for order in range(1, top_order + 1) for sign in (-1, 1))]


def harmonics(degree: int, points: Array) -> Array:
    """Return the real harmonics of one degree at unit vectors, [points, 2 * degree + 1].

    Each row has the length 1. Their signs are DeePMD-kit's, so the degree 1 gives (y, z, -x).
    """
    x, y, z = points.T
    columns = []
    for signed_order in range(-degree, degree + 1):
        order = abs(signed_order)
        ratio = math.factorial(degree - order) / math.factorial(degree + order)
        size = math.sqrt(2 * ratio) if order else 1
        polar = legendre.Legendre.basis(degree).deriv(order)(z)
        azimuthal = (1j * y - x) ** order
        columns.append(size * polar * (azimuthal.imag if signed_order < 0 else azimuthal.real))
    return np.stack(columns, axis=1)


def sphere_rule(exactness: int) -> tuple[Array, Array]:
    """Return points and weights that give the mean of any polynomial up to a degree exactly."""
    heights, weights = legendre.leggauss(exactness // 2 + 1)
    n_angles = exactness + 1
    z = np.repeat(heights, n_angles)
    angles = np.tile(np.arange(n_angles) * 2 * np.pi / n_angles, len(heights))
    radii = np.sqrt(1 - z**2)
    points = np.stack([radii * np.cos(angles), radii * np.sin(angles), z], axis=1)
    return points, np.repeat(weights, n_angles) / (2 * n_angles)


def edge_axes(xp: Any, x: Tensor, y: Tensor, z: Tensor, sign: Tensor) -> list[list[Tensor]]:
    """Return the rows of a rotation of the degree 1 into the frame of each unit vector.

    `sign` is 1 where z >= 0 and -1 elsewhere, which keeps the formula away from its pole. `xp`
    needs only `reciprocal`.
    """
    factor = xp.reciprocal(sign + z)
    mixed = x * y * factor
    return [
        [sign - y * y * factor, -y, mixed],
        [y, z, -x],
        [sign * mixed, sign * x, 1 - sign * x * x * factor],
    ]


class RotationStep(NamedTuple):
    """The way from the rows of a rotation of the degree l - 1 to those of the degree l.

    Only the rows of the orders up to some limit are kept, from the lowest to the highest.
    """

    mixing: Tensor
    """The weight of each pair of an old row and an axis in each new row, [old rows, 3, rows]."""
    coupling: Tensor
    """What turns the outer product of such a pair into the degree l, [2 l - 1, 3, 2 l + 1]."""


@cache
def rotation_step(degree: int, top_order: int) -> RotationStep:
    """Return the step that leads to a degree."""
    points, weights = sphere_rule(2 * degree)
    factors = (harmonics(each, points) for each in (degree - 1, 1, degree))
    coupling = np.einsum("p,pa,pb,pc->abc", weights, *factors)
    coupling /= np.linalg.norm(coupling[..., 0])

    # Coupling an old row with an axis gives a known sum of new rows. This solves for those.
    sums = coupling[_kept_rows(degree - 1, top_order)]
    solution = np.linalg.pinv(sums.reshape(-1, 2 * degree + 1), rcond=_NEGLIGIBLE)
    mixing = solution[_kept_rows(degree, top_order)].T.reshape(len(sums), 3, -1)
    return RotationStep(_without_rounding(mixing), _without_rounding(coupling))


def _kept_rows(degree: int, top_order: int) -> slice:
    return slice(max(degree - top_order, 0), degree + top_order + 1)


def _without_rounding(array: Array) -> Array:
    return np.where(np.abs(array) < _NEGLIGIBLE, 0, array)


def rotations(xp: Any, axes: Tensor, steps: list[RotationStep]) -> list[Tensor]:
    """Return the kept rows of a rotation for each degree from 0, each [..., rows, 2 l + 1].

    `axes` is the rotation of the degree 1, [..., 3, 3], and `steps` lead to the degrees from 1 on.
    """
    by_degree = [xp.ones_like(axes[..., :1, :1])]
    for mixing, coupling in steps:
        mixed_axes = xp.einsum("abc,...bj->...acj", mixing, axes)
        products = xp.einsum("...ai,...acj->...cij", by_degree[-1], mixed_axes)
        by_degree.append(xp.einsum("...cij,ijk->...ck", products, coupling))
    return by_degree


class Grid(NamedTuple):
    """Points among all rotations, on which features are multiplied as functions.

    Such a function has a coefficient for each component and *frame*. The frames are the orders of
    `signed_orders`. The rule is exact for the product of two functions, so any such rule will do.
    """

    values: Array
    """The value of each coefficient's function at each point, [points, components, frames]."""
    projections: Array
    """What turns values back into coefficients, in the same shape."""


@cache
def grid(top_degree: int, top_frame: int) -> Grid:
    """Return the grid for features up to a degree."""
    points, weights = sphere_rule(3 * top_degree)
    x, y, z = points.T
    axes: Array = np.moveaxis(np.array(edge_axes(np, x, y, z, np.where(z >= 0, 1.0, -1.0))), -1, 0)
    n_turns = 3 * top_frame + 1
    turns = [
        [[np.cos(angle), 0, -np.sin(angle)], [0, 1, 0], [np.sin(angle), 0, np.cos(angle)]]
        for angle in np.arange(n_turns) * 2 * np.pi / n_turns
    ]
    turned_axes = (np.array(turns) @ axes[:, None]).reshape(-1, 3, 3)
    steps = [rotation_step(degree, top_frame) for degree in range(1, top_degree + 1)]

    values = np.zeros((len(turned_axes), (top_degree + 1) ** 2, 2 * top_frame + 1))
    for degree, rows in enumerate(rotations(np, turned_axes, steps)):
        kept = min(degree, top_frame)
        for frame, order in enumerate(signed_orders(kept)):
            values[:, components_of(degree), frame] = rows[:, kept + order]
    sizes = 2 * np.array(degrees_of_components(top_degree))[:, None] + 1
    point_weights = np.repeat(weights, n_turns)[:, None, None] / n_turns
    return Grid(values, values * sizes * point_weights)
