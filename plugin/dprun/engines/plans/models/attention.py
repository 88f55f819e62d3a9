"""DPA-1. Each edge is a column here, and in a matrix over pairs of edges each key is a row."""

from dataclasses import replace

import numpy as np

from ...._base.arrays import Array
from ....description.attention import LOGIT_SHIFT, AttentionDescriptor, AttentionLayer
from ....description.networks import Layer
from ..compiler import operations as ops
from ..compiler.graph import Value
from ..compiler.instructions import ONE
from .builder import Builder
from .layers import inverse_lengths, layer_norm
from .local import Described, Pairs


def attention_descriptor(
    builder: Builder, descriptor: AttentionDescriptor, *, keeps: bool
) -> Described:
    builder.begin(ONE, keeps=keeps)
    pairs = Pairs(builder, descriptor.pairs)
    attention = _Attention(descriptor, pairs)
    embedded = pairs.embedded().T
    for layer in map(_narrowed, descriptor.layers):
        projected = [_of_columns(projection, embedded) for projection in layer.projections]
        embedded = attention.apply(layer, embedded, *projected)

    def of_an_empty_slot(x: Array) -> Array:
        for layer in descriptor.layers:  # Its weights are all zero.
            x = x + layer.output.bias
            x = (x - x.mean()) / np.sqrt(x.var() + layer.norm.epsilon)
            x = x * layer.norm.scale + layer.norm.shift
        return x

    return pairs.described((embedded @ pairs.weights().T).T, of_an_empty_slot)


class _Attention:
    """What all layers share."""

    def __init__(self, descriptor: AttentionDescriptor, pairs: Pairs) -> None:
        rows = pairs.rows
        self._edges = rows.edges
        self._least_length = descriptor.least_length
        self._fades = rows.fade(descriptor.fade)
        self._null = None if descriptor.fade.kind == "none" else rows.null_logit()
        # A spin of zero has no direction. Its slope of 1 / least_length would drown the forces.
        has_direction = rows.edges.row(lambda edges: edges.nearest.vectors.any(-1))
        inverse = inverse_lengths(rows.directions, descriptor.least_length)
        faded = rows.directions * (inverse * has_direction * self._fades)
        self._faded_cosines = faded.T @ faded

    def apply(
        self, layer: AttentionLayer, embedded: Value, queries: Value, keys: Value, values: Value
    ) -> Value:
        """Return the new embeddings. The lengths of the vectors are divided out of the weights."""

        def over_length(vectors: Value) -> Value | float:
            return inverse_lengths(vectors, self._least_length) if layer.normalises else 1.0

        fades = self._fades
        of_queries = fades * over_length(queries) * layer.scale
        of_keys = fades * over_length(keys)
        products = keys.T @ queries[: keys.rows.factor]
        logits = products * of_keys.T * of_queries + (LOGIT_SHIFT * fades).T * fades

        factors = self._faded_cosines if layer.angular else fades.T * fades
        if layer.ignores_self:
            factors = factors * self._off_diagonal()
        weights = ops.softmax(logits, self._null) * factors
        if layer.normalises:
            weights = weights * inverse_lengths(values, self._least_length).T
        update = _of_columns(layer.output, values @ weights)
        return layer_norm(layer.norm, embedded + update, axis=0)

    def _off_diagonal(self) -> Value:
        count = self._edges.count
        return self._edges.input(
            count,
            count,
            lambda edges: np.tile(1 - np.eye(edges.columns.shape[1]), (len(edges.columns), 1, 1)),
        )


def _of_columns(layer: Layer, x: Value) -> Value:
    """Apply a linear layer to each column."""
    sums: Value = layer.weight.T @ x + layer.bias[:, None]
    return sums


def _narrowed(layer: AttentionLayer) -> AttentionLayer:
    """Return the same layer, with keys and values no wider than its input and a constant.

    They span no more dimensions than that. A rotation, which keeps lengths and dot products, makes
    the rest of them zero.
    """
    queries, keys, values = layer.projections
    width = keys.inputs + 1
    if keys.outputs <= width:
        return layer

    def basis_of(projection: Layer) -> Array:
        matrix = np.vstack([projection.weight, projection.bias]).astype(np.float64)
        return np.linalg.qr(matrix.T, mode="complete").Q

    def in_basis(projection: Layer, basis: Array) -> Layer:
        return replace(projection, weight=projection.weight @ basis, bias=projection.bias @ basis)

    of_keys = basis_of(keys)
    of_values = basis_of(values)[:, :width]
    return replace(
        layer,
        projections=(
            in_basis(queries, of_keys),
            in_basis(keys, of_keys[:, :width]),
            in_basis(values, of_values),
        ),
        output=replace(layer.output, weight=of_values.T @ layer.output.weight),
    )
