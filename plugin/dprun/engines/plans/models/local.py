"""The rows of an environment, and the descriptors that are sums over slots or pairs of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._base.arrays import Array
from ....description.descriptors import (
    Environment,
    Fade,
    Gate,
    PairDescriptor,
    TripletDescriptor,
)
from ....description.dpa2 import TypedTriplets
from ....description.networks import apply_network
from ....description.quintic import QuinticTable
from ..compiler import operations as ops
from ..compiler.graph import Value, fixed
from ..compiler.instructions import ONE
from .builder import Builder, Edges, Neighbourhood, centre_types
from .layers import Embedding, lengths, switch

# The exponential switch is exp(-exp(_STEEPNESS * (r / rcut_smth - 1))), and 0 past this exponent.
_STEEPNESS = 20
_LARGEST_EXPONENT = 10


class Described(NamedTuple):
    """What a descriptor gives for an atom."""

    features: list[Value]
    """Its features, as the parts of a row."""
    vectors: Callable[[], Value]
    """Gives its vectors as columns, in a stage that takes one atom at a time."""


def no_vectors() -> Value:
    raise NotImplementedError("a description asks only for the vectors that a descriptor has")


class Rows:
    """The rows of an environment, computed in the present stage. Each edge is a column here.

    Attributes:
        distances, switch, s: These are r, w and s, each [1, edges].
        first: The first value of each normalised row, [1, edges].
        directions: The other three, [3, edges].
    """

    def __init__(
        self, builder: Builder, environment: Environment, idle: Array | None = None
    ) -> None:
        """`idle` is True for further pairs that add nothing."""
        self.environment = environment
        muted = environment.muted if idle is None else environment.muted | idle
        self.edges = Neighbourhood(builder, environment.selection, environment.hidden, muted)
        vectors = self.edges.vectors
        self.distances = r = lengths(vectors)
        if environment.exponential_switch:
            exponent = r * (_STEEPNESS / environment.rcut_smth) - _STEEPNESS
            self.switch = ops.exp(-ops.exp(ops.clip(exponent, -np.inf, _LARGEST_EXPONENT)))
        else:
            self.switch = switch(r, environment.rcut_smth, environment.switch_width)
        inverse = ops.reciprocal(r + environment.protection)
        self.s = self.switch * inverse
        scales = builder.of_types(1 / environment.std).T
        self.first = (self.s - builder.of_types(environment.mean)) * scales[0]
        self.directions = vectors * (self.s * inverse) * scales[1:]

    def fade(self, fade: Fade) -> Value:
        """Return the factor that a fade gives each edge, [1, edges]."""
        if fade.kind == "cubic":
            rest = 1 - fade.radius * self.s
            return ops.clip(1 - rest * rest * rest, 0, 1)
        if fade.kind == "switch":
            return self.switch
        return self.edges.row(lambda edges: np.ones(edges.columns.shape))

    def null_logit(self) -> Value:
        """Return the logit that stands in a softmax for all slots that hold no edge, [1, 1]."""
        n_slots = self.environment.selection.sel[0]

        def logits(edges: Edges) -> Array:
            with np.errstate(divide="ignore"):
                of_atoms: Array = np.log(n_slots - edges.counts)[:, None, None]
                return of_atoms

        return self.edges.input(ONE, ONE, logits)


class Pairs:
    """A pair descriptor, in the present stage."""

    def __init__(self, builder: Builder, descriptor: PairDescriptor) -> None:
        self._descriptor = descriptor
        self.rows = Rows(builder, descriptor.environment, idle=descriptor.which[:, :-1] < 0)
        self.embedding = Embedding(
            descriptor.functions, descriptor.which, descriptor.type_inputs, builder.precision
        )

    def embedded(self) -> Value:
        """Return the embeddings, [edges, channels]."""
        edges = self.rows.edges
        embedded = self.embedding.of(self.rows.first, edges.of_pairs(self.embedding.variants))
        gate = self._descriptor.gate
        if gate is None:
            return embedded
        gates = _gates(gate, edges.of_pairs(_pair_numbers(gate)))
        return embedded + embedded * gates * self.rows.fade(gate.fade).T

    def weights(self) -> Value:
        """Return the factors of the embeddings in their sums, [4 or 1, edges]."""
        if not self._descriptor.axis:
            return self.rows.fade(Fade("none"))
        return ops.stack([self.rows.first, self.rows.directions])

    def described(self, sums: Value, later: Callable[[Array], Array] = lambda x: x) -> Described:
        """Finish the descriptor from the sums over its edges, [4 or 1, channels].

        `later` does to the embedding of an empty slot what has been done to those of the edges.
        """
        descriptor = self._descriptor
        if descriptor.environment.mean.any() or not descriptor.axis:
            sums = ops.assemble([(0, 0, sums), (0, 0, self._of_empty_slots(later))], *sums.shape)
        sums = sums * (1 / descriptor.normaliser)
        if not descriptor.axis:
            return Described([sums], no_vectors)
        return Described([ops.flatten(sums.T @ sums[:, : descriptor.axis])], lambda: sums[1:])

    def _of_empty_slots(self, later: Callable[[Array], Array]) -> Value:
        """Return what all empty slots add to the first row of the sums."""
        descriptor = self._descriptor
        environment = descriptor.environment
        first_values = -environment.mean / environment.std[:, 0]
        table = np.zeros((descriptor.n_types, len(environment.vacancies), descriptor.channels))
        for centre, entry in np.ndindex(table.shape[:2]):
            pair = (centre, environment.vacancies[entry])
            if descriptor.which[pair] >= 0:
                first = float(first_values[centre])
                weight = first if descriptor.axis else 1
                table[centre, entry] = weight * later(self._embed_empty(pair, first))

        def sums(edges: Edges) -> Array:
            n_empty = np.subtract(environment.selection.sel, edges.n_filled)
            totals: Array = n_empty[:, None] @ table[centre_types(edges.patch)]
            return totals

        return self.rows.edges.input(ONE, fixed(descriptor.channels), sums)

    def _embed_empty(self, pair: tuple[int, int], first_value: float) -> Array:
        descriptor = self._descriptor
        function = descriptor.functions[descriptor.which[pair]]
        if isinstance(function, QuinticTable):
            embedded = function.evaluate(np.array([first_value]))[0][0]
        else:
            others = () if descriptor.type_inputs is None else descriptor.type_inputs[pair]
            embedded = apply_network(function, np.array([first_value, *others]))
        gate = descriptor.gate
        if gate is not None and gate.fade.kind == "none":  # The other fades are 0 there.
            embedded = embedded * (1 + gate.values[pair])
        return np.asarray(embedded)


def pair_descriptor(builder: Builder, descriptor: PairDescriptor, *, keeps: bool) -> Described:
    builder.begin(ONE, keeps=keeps)
    pairs = Pairs(builder, descriptor)
    return pairs.described(pairs.weights() @ pairs.embedded())


def triplet_descriptor(builder: Builder, descriptor: TripletDescriptor) -> Described:
    """se_e3."""
    embedding = Embedding(descriptor.functions, descriptor.which, None, builder.precision)
    weights = descriptor.weights * (descriptor.which >= 0)
    return Described([_triplets(builder, descriptor.environment, embedding, weights)], no_vectors)


def typed_triplets(builder: Builder, triplets: TypedTriplets) -> Value:
    """The three-body part of DPA-2."""
    environment = triplets.environment
    which = np.zeros(environment.hidden.shape, int)
    embedding = Embedding((triplets.network,), which, triplets.type_inputs, builder.precision)
    weights = np.full(which.shape, 1 / environment.selection.sel[0] ** 2)
    return _triplets(builder, environment, embedding, weights, triplets.gate)


def _triplets(
    builder: Builder,
    environment: Environment,
    embedding: Embedding,
    weights: Array,
    gate: Gate | None = None,
) -> Value:
    """Return the sum of weight * x * G(x) over pairs of edges, whose directions give x."""
    builder.begin(ONE)
    rows = Rows(builder, environment)
    by_edge = rows.directions.T
    fades = None if gate is None else rows.fade(gate.fade)
    fade_by_edge = None if fades is None else fades.T

    def of_two_neighbours(table: Array) -> Value:
        def matrices(edges: Edges) -> Array:
            _, types = edges.pairs
            values: Array = table.take(len(table) * types[:, :, None] + types[:, None])
            return values

        return rows.edges.input(rows.edges.count, rows.edges.count, matrices).own_row()

    builder.begin(rows.edges.count)
    dots = by_edge.own_row() @ rows.directions
    embedded = embedding.of(dots, of_two_neighbours(embedding.variants))
    if gate is not None and fades is not None and fade_by_edge is not None:
        gates = _gates(gate, of_two_neighbours(_pair_numbers(gate)))
        embedded = embedded + embedded * gates * (fades * fade_by_edge.own_row()).T
    is_uniform = (weights == weights[0, 0]).all()
    weighted = dots * (float(weights[0, 0]) if is_uniform else of_two_neighbours(weights))
    of_edge = (embedded * weighted.T).sum(0)

    builder.begin(ONE)
    return of_edge.sum(0)


def _pair_numbers(gate: Gate) -> Array:
    pairs = gate.values.shape[:2]
    return np.arange(pairs[0] * pairs[1]).reshape(pairs)


def _gates(gate: Gate, pair_numbers: Value) -> Value:
    return ops.gather(gate.values.reshape(-1, gate.values.shape[-1]), pair_numbers.T)
