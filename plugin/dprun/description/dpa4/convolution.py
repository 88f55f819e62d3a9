"""The part of a DPA-4 block in which the atoms send each other their features.

An edge turns the sender's features into its own frame, and keeps only the orders up to a limit.
There they go through layers that mix the degrees of each order. The centre adds up the results,
turned back and weighted by attention.

The channels on this way are split into *foci* of equal width, which have layers of their own. In
shapes, `hidden` is foci * width.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..._base.arrays import Array
from .atoms import CrossProduct, FeatureNorm

FOCUS_FLOOR = 0.02
"""The part of an edge's weight that its foci share equally, whatever their logits are."""


@dataclass(frozen=True, eq=False)
class DegreeMixer:
    """Mixes the degrees of each order, by matrices that depend on an edge's radial features."""

    kernels: Array
    """What gives the matrices' entries, [degrees * hidden, entries, rank].

    The entries go by order from 0 up, then by the old degree, and then by the new one.
    """
    basis: Array
    """How much each of those `rank` matrices counts for each channel, [rank, hidden]."""


@dataclass(frozen=True, eq=False)
class EdgeLayer:
    """An update of the features in an edge's frame."""

    by_order: tuple[Array, ...]
    """The matrices of each order m from 0 up, [inputs, foci, outputs].

    The inputs are the channels of all degrees from m up. Above 0, the orders -m and m are the real
    and imaginary parts of complex numbers, and so are the two halves of the outputs.
    """
    gate: Array | None
    """What gives a gate's logits for each degree above 0, [width, foci, (degrees - 1) * width].

    It takes the new scalars, which themselves go through the activation. The last layer is linear,
    and has none.
    """


@dataclass(frozen=True, eq=False)
class Competition:
    """The weights of an edge's foci: a softmax of its scalars from before the layers."""

    norm: Array | None
    """The factors of a norm of those scalars, if they get one, [foci, width]."""
    logits: Array
    """What turns them into logits, [width, foci]."""


@dataclass(frozen=True, eq=False)
class Attention:
    """The weights of an atom's edges, for each head of each focus. They add up to less than 1."""

    norm: Array
    """The factors of the norm of the scalars that queries and keys come from, [foci, width]."""
    queries: Array
    """The centre's matrix, [width, foci, width]."""
    keys: Array
    """The sender's matrix, [width, foci, width]."""
    radial: Array
    """What adds to the logits from the radial features of the degree 0, [width, foci, heads]."""
    null: Array
    """Its softplus is the weight of attending to nothing, [foci, heads]."""
    gate_norm: Array
    """The factors of the norm of the scalars that the gate comes from, [foci, width]."""
    gate: Array
    """What gives the logits of a gate on each head's sum, [width, foci, heads]."""


@dataclass(frozen=True, eq=False)
class Convolution:
    """An update of an atom's features from those of its neighbours."""

    norm_before: FeatureNorm | None
    widen: Array
    """The matrices that give what an atom sends, [degrees, channels, hidden]."""
    widen_radial: Array | None
    """The matrix for the radial features, [channels, hidden], if those two widths differ."""
    mixer: DegreeMixer | None
    """How the radial features enter. Without it, each degree is multiplied by its own."""
    layers: tuple[EdgeLayer, ...]
    competition: Competition | None
    """The weights of the foci, if there are several."""
    attention: Attention
    cross: CrossProduct | None
    narrow: Array
    """The matrices that give the update, [degrees, hidden, channels]."""
    norm_after: FeatureNorm | None

    @property
    def top_degree(self) -> int:
        return len(self.widen) - 1

    @property
    def top_order(self) -> int:
        return len(self.layers[0].by_order) - 1

    @property
    def n_foci(self) -> int:
        return len(self.attention.norm)

    @property
    def width(self) -> int:
        """The number of channels in a focus."""
        return int(self.attention.norm.shape[1])

    @property
    def n_heads(self) -> int:
        return int(self.attention.null.shape[1])

    @property
    def message_width(self) -> int:
        """The number of values that an atom sends: its widened features, and its keys."""
        return ((self.top_degree + 1) ** 2 + 1) * self.n_foci * self.width

    @property
    def gains(self) -> Array:
        """The factor of each degree on the way back, which makes up for the dropped orders."""
        sizes = 2 * np.arange(self.top_degree + 1) + 1
        gains: Array = np.sqrt(sizes / np.minimum(sizes, 2 * self.top_order + 1))
        return gains

    @property
    def logit_scale(self) -> float:
        """The factor of the product of a query and a key."""
        return 1 / math.sqrt(self.width // self.n_heads)
