"""Layers, norms and embeddings, as parts of a plan."""

import math

import numpy as np

from .... import _native
from ...._base.arrays import Array
from ....description.attention import LayerNorm
from ....description.descriptors import Function, channels_of
from ....description.networks import Layer, Network
from ...native.handover import function_records
from ...native.records import pack
from ..compiler import operations as ops
from ..compiler.graph import Value

# With more pairs of types than this, the embedding tables of all of them take too long to build.
_MOST_TABLES = 20
# The slope of one over a length that is clipped here still has a number in float32.
_LEAST_SQUARE = 1e-24


def linear(layer: Layer, x: Value) -> Value:
    """Return a layer's sums before the activation, for each row of `x`."""
    return x @ layer.weight + layer.bias if layer.bias.any() else x @ layer.weight


def scaled(layer: Layer, y: Value) -> Value:
    """Multiply by a layer's timestep."""
    return y if layer.timestep is None else y * layer.timestep


def dense(layer: Layer, x: Value) -> Value:
    """Apply a layer to each row of `x`."""
    sums = linear(layer, x)
    if layer.is_gated:
        return sums[:, : layer.outputs] * ops.activate(layer.activation, sums[:, layer.outputs :])
    y = scaled(layer, ops.activate(layer.activation, sums))
    if not layer.skip:
        return y
    return y + (x if layer.inputs == layer.outputs else ops.side_by_side([x, x]))


def through(network: Network, x: Value) -> Value:
    for layer in network:
        x = dense(layer, x)
    return x


def layer_norm(norm: LayerNorm, x: Value, axis: int) -> Value:
    """Normalise each column (0) or each row (1)."""
    share = 1 / len(norm.scale)
    centred = x - x.sum(axis) * share
    inverse = ops.rsqrt((centred * centred).sum(axis) * share + norm.epsilon)
    scale, shift = (np.expand_dims(vector, 1 - axis) for vector in (norm.scale, norm.shift))
    return centred * inverse * scale + shift


def inverse_lengths(columns: Value, least_length: float = 0.0) -> Value:
    """Return one over the length of each column, or over the least length if that is more."""
    squares = (columns * columns).sum(0)
    return ops.rsqrt(ops.clip(squares, max(least_length**2, _LEAST_SQUARE), math.inf))


def lengths(columns: Value) -> Value:
    """Return the length of each column. The virtual atom of a spin may make it zero."""
    squares = ops.clip((columns * columns).sum(0), _LEAST_SQUARE, math.inf)
    return squares * ops.rsqrt(squares)


def switch(x: Value, start: float, width: float) -> Value:
    u = ops.clip((x - start) * (1 / width), 0, 1)
    rest = 1 - u
    return rest * rest * rest * (1 + 3 * u + 6 * u * u)


class Embedding:
    """The embedding functions of all pairs of types, as tables where that pays.

    The tables have the errors that native/tables/table.h states.

    Attributes:
        variants: The number by which `of` knows each pair, in the shape of `which`.
    """

    def __init__(
        self,
        functions: tuple[Function, ...],
        which: Array,
        type_inputs: Array | None,
        precision: str,
    ) -> None:
        self._channels = channels_of(functions[0])
        others = np.zeros((*which.shape, 0)) if type_inputs is None else type_inputs
        rows = np.concatenate([which.clip(0)[..., None], others], axis=-1).reshape(which.size, -1)
        distinct, variants = np.unique(rows, axis=0, return_inverse=True)
        self.variants = variants.reshape(which.shape)
        self._other_inputs = distinct[:, 1:]

        self._network: Network | None = None
        if len(distinct) > _MOST_TABLES and len(functions) == 1 and isinstance(functions[0], tuple):
            self._network = functions[0]
            return
        records = pack(
            channels=self._channels,
            functions=[function_records(function) for function in functions],
            which=distinct[:, 0],
            other_inputs=self._other_inputs,
        )
        self._tables = (_native.Tables32 if precision == "float32" else _native.Tables64)(records)

    @property
    def has_tables(self) -> bool:
        return self._network is None

    def of(self, x: Value, variants: Value) -> Value:
        """Return a row of channels for each number in the row `x`."""
        if self._network is None:
            return ops.look_up(self._tables, self._channels, x.T, variants.T)
        others = ops.gather(self._other_inputs, variants.T)
        return through(self._network, ops.side_by_side([x.T, others]))
