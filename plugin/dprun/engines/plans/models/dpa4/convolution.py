"""The part of a DPA-4 block in which the atoms send each other their features.

The features of one focus in the edges' frames are a matrix for each order m from 0 up. Its rows are
the channels of each degree from m up; above 0, first for -m and then for m.
"""

from typing import NamedTuple

import numpy as np

from ....._base.arrays import Array
from .....description.dpa4.atoms import EPSILON
from .....description.dpa4.convolution import FOCUS_FLOOR, Convolution, EdgeLayer
from .....description.dpa4.harmonics import components_of, signed_orders
from .....description.networks import Activation
from ...compiler import operations as ops
from ...compiler.graph import Value
from .atoms import by_degree, cross_product, normalised, over_root_mean_square


class Edges(NamedTuple):
    """What all blocks know of the edges."""

    senders: Value
    rotations: dict[int, Value]
    """For each signed order, its rows in the rotations of the degrees that have it, stacked."""
    radial_inputs: Value
    """The last hidden layer of the radial net times the envelope, above both atoms' embeddings."""
    radial_matrices: Array
    """What turns those into the radial features, [inputs, degrees, channels]."""
    log_weights: Value
    """The logarithm of each edge's weight in the attention."""


class Sent(NamedTuple):
    """What an atom has ready before it hears from its neighbours."""

    widened: Value
    """[components, hidden]"""
    message: Value


def prepare(convolution: Convolution, x: Value) -> Sent:
    widened = by_degree(normalised(convolution.norm_before, x), convolution.widen)
    attention = convolution.attention
    keys = _of_scalars(convolution, widened, attention.norm, attention.keys)
    return Sent(widened, ops.flatten(ops.stack([widened, ops.side_by_side(keys)])))


def _of_scalars(
    convolution: Convolution, widened: Value, norm: Array, matrices: Array
) -> list[Value]:
    """Normalise each focus of an atom's scalars, and multiply it by its matrix."""
    return [
        over_root_mean_square(widened[:1, _channels(convolution, focus)], axis=1)
        @ (norm[focus, :, None] * matrices[:, focus])
        for focus in range(convolution.n_foci)
    ]


def _channels(convolution: Convolution, focus: int) -> slice:
    return slice(focus * convolution.width, (focus + 1) * convolution.width)


def convolve(
    convolution: Convolution, activation: Activation, x: Value, sent: Sent, edges: Edges
) -> Value:
    """Return an atom's new features, in a later stage than that of `prepare`."""
    receiver = _Receiver(convolution, sent, edges)
    foci = range(convolution.n_foci)
    local = [receiver.in_edge_frames(focus) for focus in foci]
    weights = receiver.weights([by_order[0][: convolution.width] for by_order in local])

    *gated_layers, last_layer = convolution.layers
    updates = []
    for focus, features in zip(foci, local, strict=True):
        for layer in gated_layers:
            features = _gated_layer(layer, activation, focus, features)
        sums = receiver.sums(last_layer, focus, features, weights[focus])
        channels = _channels(convolution, focus)
        if convolution.cross is not None:
            sums = cross_product(convolution.cross, focus, sums, sent.widened[:, channels])
        updates.append(by_degree(sums, convolution.narrow[:, channels]))
    first, *others = updates
    return x + normalised(convolution.norm_after, sum(others, start=first))


def _matrices(layer: EdgeLayer, focus: int) -> list[Array]:
    """Return the real matrix [inputs, outputs] of each order."""
    matrices = [layer.by_order[0][:, focus]]
    for complex_matrices in layer.by_order[1:]:
        real, imaginary = np.hsplit(complex_matrices[:, focus], 2)
        matrices.append(np.block([[real, imaginary], [-imaginary, real]]))
    return matrices


def _gated_layer(
    layer: EdgeLayer, activation: Activation, focus: int, features: list[Value]
) -> list[Value]:
    assert layer.gate is not None
    width = len(layer.gate)
    updates = [matrix.T @ x for matrix, x in zip(_matrices(layer, focus), features, strict=True)]
    scalars = updates[0][:width]
    gates = ops.sigmoid(layer.gate[:, focus].T @ scalars)
    first = [
        features[0][:width] + ops.activate(activation, scalars),
        features[0][width:] + updates[0][width:] * gates,
    ]
    results = [ops.stack(first)]
    for order in range(1, len(features)):
        halves = zip(ops.split(features[order], 2), ops.split(updates[order], 2), strict=True)
        own_gates = gates[(order - 1) * width :]
        results.append(ops.stack([x + update * own_gates for x, update in halves]))
    return results


class _Receiver:
    """An atom, with the messages from its neighbours."""

    def __init__(self, convolution: Convolution, sent: Sent, edges: Edges) -> None:
        self._convolution = convolution
        self._sent = sent
        self._edges = edges
        self._n_degrees = convolution.top_degree + 1
        received = ops.gather(sent.message, edges.senders.T).T.packed()
        *self._components, self._keys = ops.split(received, self._n_degrees**2 + 1)

        radial = edges.radial_matrices[:, : self._n_degrees]
        if convolution.widen_radial is not None:
            radial = radial @ convolution.widen_radial
        self._radial = radial
        if convolution.mixer is not None:
            kernels = np.tensordot(radial.reshape(len(radial), -1), convolution.mixer.kernels, 1)
            self._kernels = kernels.reshape(len(radial), -1).T @ edges.radial_inputs

    def _rotation(self, order: int) -> Value:
        """Return the rows of one signed order, for the degrees of this block."""
        return self._edges.rotations[order][: self._n_degrees**2 - order**2]

    def in_edge_frames(self, focus: int) -> list[Value]:
        """Return the senders' features of one focus, with the radial features brought in."""
        channels = _channels(self._convolution, focus)
        top_order = self._convolution.top_order
        rotated = {order: self._rotated(order, channels) for order in signed_orders(top_order)}
        if self._convolution.mixer is None:
            matrix = self._radial[..., channels].reshape(len(self._radial), -1)
            factors = ops.split(matrix.T @ self._edges.radial_inputs, self._n_degrees)
            mixed = {
                order: [
                    x * factor for x, factor in zip(by_degree, factors[abs(order) :], strict=True)
                ]
                for order, by_degree in rotated.items()
            }
        else:
            mixed = {order: self._mixed(abs(order), rotated[order], channels) for order in rotated}
        pairs = ([*mixed[-order], *mixed[order]] for order in range(1, top_order + 1))
        return [ops.stack(by_degree) for by_degree in (mixed[0], *pairs)]

    def _rotated(self, order: int, channels: slice) -> list[Value]:
        """Return the features of one signed order, for each degree that has it."""
        rows = self._rotation(order)
        by_degree = []
        for degree in range(abs(order), self._n_degrees):
            first, *others = (
                self._components[component][channels] * rows[component - order**2]
                for component in range(degree**2, (degree + 1) ** 2)
            )
            by_degree.append(sum(others, start=first))
        return by_degree

    def _mixed(self, order: int, by_degree: list[Value], channels: slice) -> list[Value]:
        assert self._convolution.mixer is not None
        basis = self._convolution.mixer.basis[:, channels, None]
        first_entry = sum((self._n_degrees - lower) ** 2 for lower in range(order))
        mixed = []
        for new in range(len(by_degree)):
            by_rank = []
            for rank, scales in enumerate(basis):
                first, *others = (
                    x
                    * self._kernels[(first_entry + old * len(by_degree) + new) * len(basis) + rank]
                    for old, x in enumerate(by_degree)
                )
                by_rank.append(sum(others, start=first) * scales)
            mixed.append(sum(by_rank[1:], start=by_rank[0]))
        return mixed

    def weights(self, scalars: list[Value]) -> list[list[Value]]:
        """Return the weights of the edges, for each head of each focus."""
        convolution = self._convolution
        attention = convolution.attention
        n_foci = convolution.n_foci
        n_heads = convolution.n_heads
        widened = self._sent.widened
        queries = _of_scalars(convolution, widened, attention.norm, attention.queries)
        queries_by_head = ops.split(ops.side_by_side(queries).T, n_foci * n_heads)
        keys_by_head = ops.split(self._keys, n_foci * n_heads)
        products = [
            (keys * query * convolution.logit_scale).sum(0)
            for query, keys in zip(queries_by_head, keys_by_head, strict=True)
        ]
        radial = self._radial[:, 0].reshape(-1, n_foci, convolution.width)
        from_radial = np.einsum("ifc,cfh->fhi", radial, attention.radial).reshape(len(products), -1)
        logits = (
            from_radial @ self._edges.radial_inputs + ops.stack(products) + self._edges.log_weights
        )
        null = np.log(np.logaddexp(0, attention.null.ravel()) + EPSILON)
        gate_logits = _of_scalars(convolution, widened, attention.gate_norm, attention.gate)
        shares = (
            ops.softmax(logits.T, null) * ops.sigmoid(ops.side_by_side(gate_logits))
        ).T.packed()

        by_focus = [ops.split(of_focus, n_heads) for of_focus in ops.split(shares, n_foci)]
        if convolution.competition is None:
            return by_focus
        of_foci = self._shares_of_foci(scalars)
        return [[head * of_foci[focus] for head in heads] for focus, heads in enumerate(by_focus)]

    def _shares_of_foci(self, scalars: list[Value]) -> Value:
        competition = self._convolution.competition
        assert competition is not None
        matrix = competition.logits.T
        if competition.norm is not None:
            scalars = [over_root_mean_square(x, axis=0) for x in scalars]
            matrix = matrix * competition.norm
        logits = ops.stack(
            [(x * row[:, None]).sum(0) for x, row in zip(scalars, matrix, strict=True)]
        )
        return ops.softmax(logits) * (1 - FOCUS_FLOOR) + FOCUS_FLOOR / len(scalars)

    def sums(
        self, last: EdgeLayer, focus: int, features: list[Value], weights: list[Value]
    ) -> Value:
        """Return the weighted sum of the edges' features, after the last layer and turned back.

        That layer is linear, so it is applied once to sums over the edges, and not to each edge.
        """
        convolution = self._convolution
        head_width = convolution.width // len(weights)
        matrices = [matrix + np.eye(len(matrix)) for matrix in _matrices(last, focus)]
        by_head = []
        for head, weight in enumerate(weights):
            terms: list[list[Value]] = [[] for _ in range(self._n_degrees)]
            for order, (x, matrix) in enumerate(zip(features, matrices, strict=True)):
                rotations = [self._rotation(each) * weight for each in sorted({-order, order})]
                sums = (x @ ops.stack(rotations).T).T.packed()
                outputs = matrix.reshape(len(matrix), len(rotations), -1, len(weights), head_width)
                for half, of_half in enumerate(ops.split(sums, len(rotations))):
                    for degree in range(order, self._n_degrees):
                        rows = components_of(degree)
                        of_degree = of_half[rows.start - order**2 : rows.stop - order**2]
                        block = outputs[:, half, degree - order, head] * convolution.gains[degree]
                        terms[degree].append(of_degree @ block)
            by_head.append(ops.stack([sum(others, start=first) for first, *others in terms]))
        return ops.side_by_side(by_head)
