"""The parts of DPA-4 that work on one atom's features: norms, and products on a grid."""

from dataclasses import dataclass

from ..._base.arrays import Array

EPSILON = 1e-7
"""What is added to the mean square in a norm of scalars, and to an attention's null weight."""


@dataclass(frozen=True, eq=False)
class FeatureNorm:
    """Centres the scalars, and divides all features by their root mean square.

    In that mean, all degrees count alike.
    """

    scale: Array
    """The factors after normalising, [degrees, channels]."""
    shift: Array
    """What is then added to the scalars, [channels]."""
    epsilon: float
    """What is added to the mean square."""


@dataclass(frozen=True, eq=False)
class Projections:
    """The matrices before and after a product on a grid."""

    left: Array
    """The matrix for the first factor, [width, branches * inner]."""
    right: Array
    """The matrix for the second factor, likewise."""
    output: Array
    """The matrix for the product, [inner, width]."""
    router: Array | None
    """What gives the logit of each branch from the scalars, [2 * width, branches], if any do."""
    takes_both: bool
    """Whether `left` and `right` each take both factors side by side, and are twice as high."""


@dataclass(frozen=True, eq=False)
class GridProduct:
    """The product of two sets of coefficients [components, frames, width], as functions on a grid.

    The two sets come with scalars a and b. The product is multiplied by sigmoid([a, b] @ gate), and
    silu(a) * b is added to its first coefficient.
    """

    top_frame: int
    """The highest order among the frames. Training calls it `kmax`."""
    on_sphere: bool
    """Whether the product is divided by sqrt(degrees), as on DeePMD-kit's grid over the sphere."""
    gate: Array
    """The matrix of the gate for each focus, [2 * width, foci, width]."""
    projections: Projections | None
    """The matrices around the product, if it has any."""

    @property
    def n_frames(self) -> int:
        return 2 * self.top_frame + 1

    def gain(self, n_degrees: int) -> float:
        """Return the factor of the product."""
        return float(n_degrees**-0.5) if self.on_sphere else 1.0


@dataclass(frozen=True, eq=False)
class FeedForward:
    """An update of an atom's features from themselves."""

    norm_before: FeatureNorm | None
    first: Array
    """The matrices that give both factors, [degrees, channels, 2 * frames * width]."""
    product: GridProduct | None
    """Their product. Without it there are only scalars, and they give a * activation(b)."""
    last: Array
    """The matrices for the product, [degrees, frames * width, channels]."""
    norm_after: FeatureNorm | None

    @property
    def top_degree(self) -> int:
        return len(self.first) - 1


@dataclass(frozen=True, eq=False)
class CrossProduct:
    """An update of the sum of an atom's messages, from its product with the atom's own features."""

    expand: Array
    """The matrices that give each factor its frames, [degrees, width, frames * width]."""
    product: GridProduct
    contract: Array
    """The matrices for the product, [degrees, frames * width, width]."""
    scale: Array
    """The factors of the update, [foci, width]."""
