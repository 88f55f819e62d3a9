"""The whole DPA-4 descriptor: the geometry of its edges, its first features, and its blocks."""

import math

import numpy as np

from .....description.dpa4 import harmonics
from .....description.dpa4.descriptor import DEGREE_FLOOR, Dpa4Descriptor, Seed
from .....description.networks import Activation
from ...compiler import operations as ops
from ...compiler.graph import Value, fixed
from ...compiler.instructions import ONE
from ..builder import Builder, Neighbourhood
from ..layers import lengths
from ..local import Described, no_vectors
from ..messages import charge_and_spin
from .atoms import feed_forward, over_root_mean_square
from .convolution import Edges, convolve, prepare
from .spins import Spins

# A weight of zero counts as this, so that it has a logarithm.
_LEAST_WEIGHT = 1e-30
_TANH = Activation("tanh")


def dpa4_descriptor(builder: Builder, descriptor: Dpa4Descriptor) -> Described:
    x, edges = _Start(builder, descriptor).first_features()
    activation = descriptor.activation
    for block in descriptor.blocks:
        convolution = block.convolution
        x = x[: (convolution.top_degree + 1) ** 2]
        sent = prepare(convolution, x)
        builder.begin(ONE, keeps=builder.is_small)
        x = convolve(convolution, activation, x, sent, edges)
        for update in block.feed_forwards:
            x = feed_forward(update, activation, x)
    for update in descriptor.readouts:
        x = feed_forward(update, activation, x, only_scalars=update is descriptor.readouts[-1])
    return Described([x[0]], no_vectors)


def _log(weights: Value) -> Value:
    return ops.log(ops.clip(weights, _LEAST_WEIGHT, math.inf))


class _Start:
    """The geometry of an atom's edges."""

    def __init__(self, builder: Builder, descriptor: Dpa4Descriptor) -> None:
        self._builder = builder
        self._descriptor = descriptor
        self._edges = Neighbourhood(builder, descriptor.rcut, descriptor.hidden)
        self._senders = self._edges.senders()
        self._sender_types = self._edges.row(lambda edges: edges.pairs[1])

        builder.begin(ONE)
        self._distances = true_distances = lengths(self._edges.vectors)
        self._openness: Value | float = 1.0
        openness = None
        if (bridge := descriptor.bridge) is not None:
            self._distances = bridge.seen_distance(ops, true_distances)
            openness = ops.exp(_log(bridge.openness(ops, self._distances)).sum(1))
        self._spins = None
        if descriptor.spins is not None:
            self._spins = Spins(builder, descriptor.spins, descriptor.activation, descriptor.rcut)

        if openness is not None or self._spins is not None:  # Those are messages.
            builder.begin(ONE)
        if openness is not None:
            self._openness = ops.gather(openness, self._senders.T).T
        if self._spins is not None:
            self._spins.receive(self._senders, self._sender_types)
        self._directions = self._edges.vectors * ops.reciprocal(true_distances)

    def first_features(self) -> tuple[Value, Edges]:
        descriptor = self._descriptor
        envelope = descriptor.envelope.of(ops, self._distances)
        basis = self._basis()
        hidden = self._last_hidden_layer(basis) * envelope
        last_matrices = descriptor.radial.matrices[-1].reshape(
            -1, descriptor.top_degree + 1, descriptor.size
        )
        rotations = self._rotations()

        of_centre = self._builder.of_types(descriptor.embedding)
        of_senders = ops.gather(descriptor.embedding, self._sender_types.T)
        if descriptor.charge_spin is not None:
            condition = charge_and_spin(self._builder, descriptor.charge_spin)
            of_centre = of_centre + condition
            of_senders = of_senders + condition
        if self._spins is not None:
            for_centre, for_senders = self._spins.scalars()
            of_centre = of_centre + for_centre
            of_senders = of_senders + for_senders

        n_components = fixed((descriptor.top_degree + 1) ** 2)
        if descriptor.seed is None:
            x = ops.assemble([(0, 0, of_centre)], n_components, of_centre.columns)
        else:
            shares = ops.rsqrt((envelope * envelope).sum(1) + DEGREE_FLOOR) * self._openness
            weights = envelope * shares
            by_degree = [self._first_scalars(descriptor.seed, of_centre, basis, weights)]
            # The rows of the order 0 are the harmonics of the edge's direction.
            sums = (rotations[0] * shares) @ hidden.T
            for degree in range(1, descriptor.top_degree + 1):
                by_degree.append(sums[harmonics.components_of(degree)] @ last_matrices[:, degree])
            if self._spins is not None:
                by_degree[1] = by_degree[1] + self._spins.vectors_of_senders(weights)
            x = ops.stack(by_degree)
        if self._spins is not None:
            x = ops.assemble([(0, 0, x), (1, 0, self._spins.own_vectors())], *x.shape)

        unchanged = np.repeat(np.eye(descriptor.size)[:, None], descriptor.top_degree + 1, axis=1)
        return x, Edges(
            senders=self._senders,
            rotations=rotations,
            radial_inputs=ops.stack([hidden, (of_senders + of_centre).T]),
            radial_matrices=np.concatenate([last_matrices, unchanged]),
            log_weights=_log(envelope * envelope * self._openness),
        )

    def _basis(self) -> Value:
        radial = self._descriptor.radial
        r = self._distances
        envelope: Value = radial.envelope.of(ops, r)
        if radial.is_gaussian:
            offsets = r - radial.frequencies[:, None]
            return ops.exp(offsets * offsets * radial.gaussian_exponent) * envelope
        return ops.sin(r * radial.frequencies[:, None]) * (envelope * ops.reciprocal(r))

    def _last_hidden_layer(self, x: Value) -> Value:
        radial = self._descriptor.radial
        for index, matrix in enumerate(radial.matrices[:-1]):
            x = matrix.T @ x
            if radial.norms:
                x = over_root_mean_square(x, axis=0) * radial.norms[index][:, None]
            x = ops.activate(self._descriptor.activation, x)
        return x

    def _rotations(self) -> dict[int, Value]:
        """Return `Edges.rotations`, by the steps of `harmonics.rotations`."""
        top_order = self._descriptor.top_order
        x, y, z = ops.split(self._directions, 3)
        sign = self._edges.row(lambda edges: np.where(edges.nearest.vectors[..., 2] >= 0, 1, -1))
        axes = [ops.stack(row) for row in harmonics.edge_axes(ops, x, y, z, sign)]
        rows = [sign * sign]  # The rotation of the degree 0 is 1.
        by_order = {order: [] if order else rows[:] for order in harmonics.signed_orders(top_order)}
        for degree in range(1, self._descriptor.top_degree + 1):
            mixing, coupling = harmonics.rotation_step(degree, top_order)
            to_degree = coupling.transpose(2, 1, 0).reshape(2 * degree + 1, -1)
            new_rows = []
            for weights in np.moveaxis(mixing, -1, 0):
                pairs = [
                    (rows[old], axes[axis], float(weights[old, axis]))
                    for old, axis in np.argwhere(weights)
                ]
                terms = [[row * axis[k] * weight for row, axis, weight in pairs] for k in range(3)]
                products = [sum(others, start=first) for first, *others in terms]
                new_rows.append(to_degree @ ops.stack(products))
            rows = new_rows
            for order, row in enumerate(rows, start=-(len(rows) // 2)):
                by_order[order].append(row)
        return {order: ops.stack(rows) for order, rows in by_order.items()}

    def _first_scalars(self, seed: Seed, embedded: Value, basis: Value, weights: Value) -> Value:
        activation = self._descriptor.activation
        first, second = seed.matrices
        type_width = seed.embedding.shape[1]
        for_basis, for_sender, for_centre = np.split(first, [-2 * type_width, -type_width])
        hidden = ops.activate(activation, basis.T @ seed.basis_matrices[0])
        hidden = hidden @ (seed.basis_matrices[1] @ for_basis)
        hidden = hidden + ops.gather(seed.embedding @ for_sender, self._sender_types.T)
        hidden = ops.activate(
            activation, hidden + self._builder.of_types(seed.embedding @ for_centre)
        )

        def products(rows: Value) -> Value:
            sums: Value = rows @ hidden @ second
            return ops.flatten(sums.T @ sums[:, : seed.axis])

        s = weights * ops.reciprocal(self._distances)
        descriptor = products(ops.stack([s, self._directions * s]))
        inputs = self._descriptor.spins
        if self._spins is not None and inputs is not None and inputs.in_seed is not None:
            of_spins = products((self._spins.of_senders * weights.T).T)
            descriptor = descriptor + of_spins * float(inputs.in_seed.item())

        changes = []
        for index, matrix in enumerate(np.hsplit(seed.output, 2)):
            logits = descriptor @ matrix
            if seed.norms:
                logits = over_root_mean_square(logits, axis=1) * seed.norms[index]
            changes.append(ops.activate(_TANH, logits) * math.exp(seed.log_strengths[index].item()))
        scales, shifts = changes
        return embedded + embedded * scales + shifts
