"""The whole DPA-4 descriptor, and how its atoms get their first features."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.arrays import Array, Tensor
from ..checks import require, require_array, require_positive
from ..dpa3 import ChargeSpin
from ..networks import Activation
from ..parts import parts_in
from ..protocol import Descriptor
from .atoms import FeedForward
from .convolution import Convolution
from .spins import SpinInputs

DEGREE_FLOOR = 0.25
"""What is added to an atom's sum of squared envelopes, whose root divides its first features."""


@dataclass(frozen=True)
class Envelope:
    """A factor that falls from 1 to 0 at a cutoff, where three of its derivatives vanish too."""

    cutoff: float
    n_terms: int
    """The more there are, the later it falls. Training calls it `env_exp`."""

    def of(self, xp: Any, r: Tensor) -> Tensor:
        """Return the factor at some distances. `xp` needs only `clip`."""
        rest = xp.clip((self.cutoff - r) * (1 / self.cutoff), 0, 1)
        series = 0
        for power in reversed(range(self.n_terms)):
            series = series * (1 - rest) + math.comb(power + 3, 3)
        squared = rest * rest
        return squared * squared * series


@dataclass(frozen=True)
class Bridge:
    """Hides close pairs from the networks, so that a model's ZBL potential alone repels them.

    Their formulas take the library of the arrays, of which they need only `clip`.
    """

    inner: float
    """The distance below which a pair is hidden wholly."""
    outer: float
    """The distance from which a pair is seen as it is."""

    def __post_init__(self) -> None:
        problem = "the radii of its bridging are not in order"
        require_positive(self.inner, self.outer - self.inner, problem=problem)

    def seen_distance(self, xp: Any, r: Tensor) -> Tensor:
        """Return the distance that the networks see, which is never below `inner`."""
        t = self._progress(xp, r)
        rise = t * t * t * t * (20 + t * (-45 + t * (36 - 10 * t)))
        beyond = xp.clip(r - self.outer, 0, math.inf)
        return self.inner + (self.outer - self.inner) * rise + beyond

    def openness(self, xp: Any, seen_distance: Tensor) -> Tensor:
        """Return a factor from 0 to 1. Its product over an atom's edges weighs its messages."""
        t = self._progress(xp, seen_distance)
        return t * t * t * t * (35 + t * (-84 + t * (70 - 20 * t)))

    def _progress(self, xp: Any, r: Tensor) -> Tensor:
        return xp.clip((r - self.inner) * (1 / (self.outer - self.inner)), 0, 1)


@dataclass(frozen=True, eq=False)
class Radial:
    """The radial features of an edge, [degrees, channels]: a network of a basis of its length."""

    frequencies: Array
    """The basis is sin(frequency r) / r; or, if Gaussian, these are its centres. [basis]"""
    is_gaussian: bool
    envelope: Envelope
    """The factor of the basis."""
    matrices: tuple[Array, ...]
    """The network. The activation follows each but the last."""
    norms: tuple[Array, ...]
    """The factors of a norm before each activation, or none."""

    @property
    def gaussian_exponent(self) -> float:
        """The factor of a squared distance from a centre, in the exponent of a Gaussian."""
        spacing = self.envelope.cutoff / max(len(self.frequencies) - 1, 1)
        return -0.5 / spacing**2


@dataclass(frozen=True, eq=False)
class Seed:
    """A descriptor like se_e2_a, which scales and shifts the first scalars of an atom."""

    basis_matrices: tuple[Array, ...]
    """Two matrices for the radial basis, with the activation between them."""
    embedding: Array
    """Its own embedding of each type, [types, width]."""
    matrices: tuple[Array, ...]
    """Two more, for that result beside the embeddings of the sender and of the centre."""
    output: Array
    """What turns the descriptor into scales and shifts, [embedded * axis, 2 * channels]."""
    norms: tuple[Array, ...]
    """The factors of a norm of the scales and of one of the shifts, or none."""
    log_strengths: tuple[Array, ...]
    """The logarithms of the factors of tanh(scales) and of tanh(shifts), each [1]."""

    @property
    def axis(self) -> int:
        return len(self.output) // int(self.matrices[-1].shape[1])


@dataclass(frozen=True, eq=False)
class Block:
    """Updates that are added in turn to the features of the degrees that the block keeps."""

    convolution: Convolution
    feed_forwards: tuple[FeedForward, ...]


@dataclass(frozen=True, eq=False)
class Dpa4Descriptor(Descriptor):
    """DPA-4. Its features are the scalars that an atom has after the blocks and the readouts."""

    rcut: float
    envelope: Envelope
    """The factor of an edge's radial features. Its square weighs the edge in the attention."""
    hidden: Array
    """True for pairs that have no edge, [types, types]."""
    bridge: Bridge | None
    activation: Activation
    embedding: Array
    """The embedding of each type, [types, channels]."""
    charge_spin: ChargeSpin | None
    """What the frame's charge and spin add to the embedding, if the model takes them."""
    radial: Radial
    seed: Seed | None
    """With it, the first features above the degree 0 are sums of radial features times harmonics.

    Without it they are zero, and the scalars are the embedding.
    """
    spins: SpinInputs | None
    blocks: tuple[Block, ...]
    readouts: tuple[FeedForward, ...]
    splits_virial: bool
    """Whether half of each edge's virial goes to its centre, and not all to the neighbour."""

    def __post_init__(self) -> None:
        require(self.blocks and self.readouts, "DPA-4 must have a block and a readout")
        require_positive(self.rcut, problem=f"rcut must be positive, got {self.rcut}")
        require_array(self.hidden, (self.n_types, self.n_types), "exclude_types")
        is_finite = all(np.isfinite(array).all() for array in parts_in(self, np.ndarray))
        require(is_finite, "the descriptor's weights hold NaN or inf")
        if self.charge_spin is not None:
            self.charge_spin.require_width(self.size)

    @property
    def name(self) -> str:
        return "dpa4"

    @property
    def n_types(self) -> int:
        return len(self.embedding)

    @property
    def size(self) -> int:
        return int(self.embedding.shape[1])

    @property
    def cutoffs(self) -> tuple[float, ...]:
        return (self.rcut,)

    @property
    def precisions(self) -> set[str]:
        return {self.embedding.dtype.name}

    @property
    def message_width(self) -> int:
        return max(block.convolution.message_width for block in self.blocks)

    @property
    def top_degree(self) -> int:
        """The highest degree of any block, which is that of the first."""
        return self.blocks[0].convolution.top_degree

    @property
    def top_order(self) -> int:
        return max(block.convolution.top_order for block in self.blocks)
