"""Slots, and the descriptors that look only at the neighbours in an atom's own slots.

Arrays over pairs of types are indexed [centre, neighbour].
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from .._base.arrays import Array
from .checks import require, require_array, require_positive
from .info import Selection
from .networks import Network, require_network
from .protocol import Descriptor
from .quintic import N_COEFFICIENTS, QuinticTable

Function = Network | QuinticTable
"""An embedding net, or the table that a compressed file has in its place."""

FadeKind = Literal["none", "switch", "cubic"]
FADES: tuple[FadeKind, ...] = get_args(FadeKind)
"""The kinds that a `Fade` may have."""


@dataclass(frozen=True, eq=False)
class Environment:
    """Which neighbours get a slot, and the normalised row of each.

    A row has four values, and is ([s, s d / (r + p)] - [mean, 0, 0, 0]) / std.
    """

    selection: Selection
    """The cutoff and the slots."""
    rcut_smth: float
    """The distance at which the switch begins to fall from 1."""
    switch_width: float
    """The length over which it falls to 0: rcut - rcut_smth, as the backend rounds it."""
    protection: float
    """What is added to a distance before dividing by it. Training calls it `env_protection`."""
    mean: Array
    """The mean of a row's first value, by the centre's type, [types]."""
    std: Array
    """The standard deviations of a row's values, by the centre's type, [types, 4]."""
    muted: Array
    """True for pairs whose neighbours use up slots but have a row of zeros, [types, types]."""
    hidden: Array
    """True for pairs whose neighbours become empty slots, [types, types]."""
    exponential_switch: bool = False
    """Whether the switch is exp(-exp(20 (r / rcut_smth - 1))), as DPA-3 may have it."""

    def __post_init__(self) -> None:
        n_types = self.n_types
        n_entries = len(self.selection.sel)
        require(n_entries in (1, n_types), f"sel must have one entry or {n_types}, got {n_entries}")
        require_positive(self.switch_width, problem="rcut must be above rcut_smth")
        if self.exponential_switch:
            require(self.rcut_smth > 0, "rcut_smth must be positive")
        require(0 <= self.protection < np.inf, "env_protection must not be negative")
        require_array(self.mean, (n_types,), "the descriptor's mean")
        require_array(self.std, (n_types, 4), "the descriptor's standard deviation")
        require((self.std > 0).all(), "the descriptor's standard deviation is not positive")
        require_array(self.muted, (n_types, n_types), "exclude_types")
        require_array(self.hidden, (n_types, n_types), "pair_exclude_types")

    @property
    def n_types(self) -> int:
        """The number of atom types."""
        return len(self.mean)

    @property
    def vacancies(self) -> list[int]:
        """For each entry of `sel`, the neighbour type that its empty slots count as.

        Empty slots that all types share count as a further type, after the real ones.
        """
        if self.selection.by_type:
            return list(range(self.n_types))
        return [self.n_types]


class SlottedDescriptor(Descriptor):
    """A descriptor that puts neighbours into slots, so that its cutoffs are those of the slots."""

    if TYPE_CHECKING:  # A real property would keep a subclass from having this as a field.

        @property
        def environment(self) -> Environment:
            """The main slots and their rows."""

    @property
    def n_types(self) -> int:
        return self.environment.n_types

    @property
    def cutoffs(self) -> tuple[float, ...]:
        return tuple(selection.rcut for selection in self.selections)

    @property
    def selections(self) -> list[Selection]:
        return [self.environment.selection]


@dataclass(frozen=True)
class Fade:
    """A factor for each slot, by which a term dies away towards the cutoff."""

    kind: FadeKind
    """The factor is 1 for "none", w for "switch", and 1 - (1 - radius * s)^3 for "cubic"."""
    radius: float = 0.0
    """The length in the cubic factor, which is kept within [0, 1]. The other kinds have none."""


@dataclass(frozen=True, eq=False)
class GateOrigin:
    """A net that gives the values of a gate from the embeddings of one or two types."""

    network: Network
    """It takes a neighbour's embedding, and then perhaps the centre's or another neighbour's."""
    embedding: Array
    """The embedding of each type, [types, width]."""


@dataclass(frozen=True, eq=False)
class Gate:
    """A stripped type embedding, which multiplies an embedding by 1 + values[pair] * fade."""

    values: Array
    """The values for each pair of types, [first type, second type, channels]."""
    fade: Fade
    """How the values die away towards the cutoff."""
    origin: GateOrigin | None = None
    """What the values were computed from, if that is known. Training may have changed them."""


@dataclass(frozen=True, eq=False)
class RowScaling:
    """How kernels normalise the rows of a pair descriptor. Each array has the centre type first.

    They sum over the slots with the rows [lead_factor * s + lead_offset, s d / (r + p)], and then
    multiply the four sums by `scales`.
    """

    lead_factors: Array
    """The factor of s in a row's first value, [types]."""
    lead_offsets: Array
    """The constant in a row's first value, [types]."""
    scales: Array
    """The factors of the four sums, [types, 4]."""


@dataclass(frozen=True, eq=False)
class PairDescriptor(SlottedDescriptor):
    """se_e2_a, se_e2_r, and se_atten without attention: a sum over slots of an embedding.

    A slot with the row R has the embedding G = function(R[0]). With T = sum(R^T G) / normaliser,
    the features are T^T T[:, :axis].

    Its arrays over pairs have a further neighbour type, for empty slots that all types share.
    """

    environment: Environment
    """The slots and their rows."""
    functions: tuple[Function, ...]
    """The distinct embedding functions, which all have the same number of channels."""
    which: Array
    """The index of each pair's function, [types, types + 1].

    It is -1 for a pair that adds nothing, not even for its empty slots.
    """
    normaliser: float
    """What the sum over slots is divided by."""
    axis: int
    """The model's `axis_neuron`; or 0 for se_e2_r, whose features are sum(G) / normaliser."""
    type_inputs: Array | None = None
    """The further inputs of each pair's function, if it has any, [types, types + 1, width]."""
    gate: Gate | None = None
    """The factors of each pair's embedding, if any. Its values are [types, types + 1, channels]."""

    def __post_init__(self) -> None:
        pairs = (self.n_types, self.n_types + 1)
        _require_functions(self.functions, self.which, pairs, embedding_inputs(self.type_inputs))
        require_positive(self.normaliser, problem="the descriptor's normaliser is not positive")
        require(0 <= self.axis <= self.channels, "axis_neuron exceeds the embedding's width")
        require_type_embedding(self.type_inputs, self.gate, pairs, self.channels)

    @property
    def name(self) -> str:
        if not self.axis:
            family = "se_e2_r"
        elif self.environment.selection.by_type:
            family = "se_e2_a"
        else:
            family = "se_atten"
        return _with_compression(family, self.functions)

    @property
    def channels(self) -> int:
        """The width of an embedding."""
        return channels_of(self.functions[0])

    @property
    def size(self) -> int:
        return self.channels * max(self.axis, 1)

    @property
    def n_vectors(self) -> int:
        return self.channels if self.axis else 0

    @property
    def row_scaling(self) -> RowScaling:
        """The normalisation of the rows, in the form in which kernels apply it."""
        if not self.axis:  # The embeddings of se_e2_r are summed as they are, with no row.
            return RowScaling(
                lead_factors=np.zeros(self.n_types),
                lead_offsets=np.ones(self.n_types),
                scales=np.full((self.n_types, 4), 1 / self.normaliser),
            )
        return RowScaling(
            lead_factors=np.ones(self.n_types),
            lead_offsets=-self.environment.mean,
            scales=1 / (self.environment.std * self.normaliser),
        )


@dataclass(frozen=True, eq=False)
class TripletDescriptor(SlottedDescriptor):
    """se_e3: a sum over pairs of slots of x G(x), with x the dot product of their directions.

    A slot's direction is the last three values of its row. The arrays are over the types b and c
    of the two neighbours.
    """

    environment: Environment
    """The slots, which go by type, and their rows."""
    functions: tuple[Function, ...]
    """The distinct embedding functions G, which all have the same number of channels."""
    which: Array
    """The index of the function for b <= c, and -1 below the diagonal, [types, types]."""
    weights: Array
    """What the sum for b and c is multiplied by, [types, types]."""

    def __post_init__(self) -> None:
        pairs = (self.n_types, self.n_types)
        _require_functions(self.functions, self.which, pairs, inputs=1)
        require_array(self.weights, pairs, "the normalisers of se_e3")
        require(self.environment.selection.by_type, "se_e3 needs a sel for each type")
        has_function = self.which >= 0
        upper_triangle = np.triu(np.ones(pairs, dtype=bool))
        require(
            np.array_equal(has_function, upper_triangle),
            "se_e3 must have a net for each pair of types",
        )

    @property
    def name(self) -> str:
        return _with_compression("se_e3", self.functions)

    @property
    def channels(self) -> int:
        """The width of an embedding."""
        return channels_of(self.functions[0])

    @property
    def size(self) -> int:
        return self.channels


LocalDescriptor = PairDescriptor | TripletDescriptor
"""The descriptors that have neither attention nor messages, which the fused engine runs."""


def channels_of(function: Function) -> int:
    """Return the number of values that an embedding function gives."""
    if isinstance(function, QuinticTable):
        return int(function.coefficients.shape[1])
    return function[-1].outputs


def numbered(rows: list[list[Function | None]]) -> tuple[tuple[Function, ...], Array]:
    """Turn a function for each pair of types into a descriptor's `functions` and `which`."""
    indices: dict[Function, int] = {}

    def index_of(function: Function | None) -> int:
        return indices.setdefault(function, len(indices)) if function else -1

    which = [list(map(index_of, row)) for row in rows]
    return tuple(indices), np.array(which)


def embedding_inputs(type_inputs: Array | None) -> int:
    """Return how many inputs an embedding function takes: one, and then those of the types."""
    return 1 if type_inputs is None else 1 + int(type_inputs.shape[-1])


def require_type_embedding(
    type_inputs: Array | None, gate: Gate | None, pairs: tuple[int, int], channels: int
) -> None:
    """Refuse the model unless its type inputs and its gate, where present, cover all pairs."""
    if type_inputs is not None:
        require_array(type_inputs, (*pairs, type_inputs.shape[-1]), "the type embedding")
    if gate is not None:
        require_array(gate.values, (*pairs, channels), "the stripped type embedding")


def _require_functions(
    functions: tuple[Function, ...], which: Array, pairs: tuple[int, int], inputs: int
) -> None:
    """Refuse the model unless `which` covers all pairs, and its functions agree in their widths."""
    require(len(functions) > 0 and which.max() < len(functions), "embedding nets are missing")
    require_array(which, pairs, "the table of embedding nets")
    channels = channels_of(functions[0])
    for function in functions:
        if isinstance(function, QuinticTable):
            require(inputs == 1, "a table stands for a net of several inputs")
            shape = (len(function.coefficients), channels, N_COEFFICIENTS)
            require_array(function.coefficients, shape, "a compressed table")
        else:
            require_network(function, inputs, channels, "an embedding net")


def _with_compression(family: str, functions: tuple[Function, ...]) -> str:
    """Return the name of a family, with a note if the functions are compressed tables."""
    return f"{family} (compressed)" if isinstance(functions[0], QuinticTable) else family
