"""Turns arrays over pairs of types back into a type embedding, and networks that take it.

A description has values for each pair, and training changes them one by one. A file has a row for
each type. So a pair that its two rows do not explain gets a unit of its own, in a further layer.

Arrays over pairs are indexed here in the order in which a file's network takes the two types.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotWriteError
from ....description.descriptors import Gate
from ....description.networks import GELU_CUBIC, Activation, Layer, Network, apply_network
from .networks import with_other_inputs

# DeePMD-kit computes each pair's unit for every pair, so the cost is the square of this.
_MOST_PAIRS = 4096
# gelu(x) - gelu(-x) is x. And gelu gives this value for itself, and 0 for its negative or less.
_GELU = Activation("gelu", GELU_CUBIC)
_SATURATED = 8.0


@dataclass(frozen=True, eq=False)
class PairNet:
    """A network whose last inputs are a row for each of the two types of a pair."""

    network: Network
    first: Array
    """The rows of the first type, [types, width]."""
    second: Array
    """The rows of the second type, [types, another width]."""

    @classmethod
    def of_inputs(cls, network: Network, values: Array) -> Self:
        """Return a network whose last inputs were values for each pair, [types, types, width]."""
        first, second = _rows_that_explain(values)
        n_leading = network[0].inputs - values.shape[-1]
        identity = np.eye(network[0].inputs)
        adding = np.vstack([identity, identity[n_leading:]])
        rest = values.astype(np.float64) - first[:, None] - second
        pairs = np.argwhere(rest.any(axis=-1))
        if not len(pairs):
            return cls(with_other_inputs(network, lambda matrix: adding @ matrix), first, second)
        if len(pairs) > _MOST_PAIRS:
            raise CannotWriteError(
                f"{len(pairs)} pairs of its elements have weights of their own, and a .dp has room "
                f"for {_MOST_PAIRS}. Save only the elements that you need"
            )

        involved = np.unique(pairs)
        flags = np.eye(len(values))[:, involved]
        of_rows = np.hstack([adding, -adding, np.zeros((len(adding), len(pairs)))])
        of_first, of_second = (
            np.pad(2 * _SATURATED * flags[types].T, ((0, 0), (2 * len(identity), 0)))
            for types in pairs.T
        )
        weight = np.vstack(
            [of_rows[: len(identity)], of_first, of_rows[len(identity) :], of_second]
        )
        bias = np.r_[np.zeros(2 * len(identity)), np.full(len(pairs), -3 * _SATURATED)]

        additions = np.pad(rest[tuple(pairs.T)] / _SATURATED, ((0, 0), (n_leading, 0)))
        joining = np.vstack([identity, -identity, additions])
        network = with_other_inputs(network, lambda matrix: joining @ matrix)
        return cls(
            network=(Layer(weight, bias, _GELU), *network),
            first=np.hstack([first, flags]),
            second=np.hstack([second, flags]),
        )

    @classmethod
    def of_gate(cls, gate: Gate) -> Self:
        """Return a network that gives the values of a gate, [types, types, channels]."""
        values = gate.values
        if gate.origin is not None:
            network = gate.origin.network
            rows = gate.origin.embedding
            original = cls(network, rows, rows[:, : network[0].inputs - rows.shape[1]])
            rounding = 100 * np.finfo(values.dtype).eps
            if np.allclose(original.of_all_pairs(), values, rtol=rounding, atol=rounding):
                return original
        return cls.of_inputs((Layer.of_matrix(np.eye(values.shape[-1])),), values)

    def of_all_pairs(self) -> Array:
        """Return the outputs [types, types, width] of a network that has no other inputs."""
        first, second = np.indices((len(self.first), len(self.second)))
        inputs = np.concatenate([self.first[first], self.second[second]], axis=-1)
        return apply_network(self.network, inputs)


def _rows_that_explain(values: Array) -> tuple[Array, Array]:
    """Return rows for the first and the second type, whose sum is the values of most pairs."""
    first = np.quantile(values, 0.5, axis=1, method="lower")
    second = np.quantile(values, 0.5, axis=0, method="lower")
    by_first = (values == first[:, None]).sum((0, 1)) >= (values == second).sum((0, 1))
    return first * by_first, second * ~by_first


class TypeEmbedding:
    """The one embedding of a descriptor, which has the columns that any of its parts needs."""

    def __init__(self, *needed: Array) -> None:
        columns = np.hstack(needed).astype(np.float64).T
        distinct = list(dict.fromkeys(tuple(column) for column in columns if column.any()))
        self.values: Array = np.array(distinct or [(0.0,) * len(needed[0])]).T
        """The embedding, [types, width]."""

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def picking(self, rows: Array) -> Array:
        """Return the matrix that turns the embedding into some of the rows that it was made for."""
        is_same: Array = (self.values[:, :, None] == rows[:, None]).all(axis=0)
        return is_same.astype(np.float64)

    def network_of(self, net: PairNet) -> Network:
        """Return a pair's network as one that takes this embedding for both types."""
        widths = [net.first.shape[1], net.second.shape[1]]
        n_leading = net.network[0].inputs - sum(widths)

        def new_matrix(matrix: Array) -> Array:
            leading, first, second = np.split(matrix, [n_leading, n_leading + widths[0]])
            return np.vstack(
                [leading, self.picking(net.first) @ first, self.picking(net.second) @ second]
            )

        return with_other_inputs(net.network, new_matrix)
