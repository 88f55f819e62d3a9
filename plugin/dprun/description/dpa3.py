"""DPA-3: layers that update features of atoms, edges and angles, and pass the atoms' on.

A layer gives `keep` times the old features plus its updates. The weight of each update is the
timestep of its last layer.

Atoms are the *nodes* of the graph. In shapes, `node`, `edge` and `angle` are the widths of the
three kinds of features. An angle is an ordered pair of one centre's edges: it updates its *near*
edge, and the other is its *far* edge.
"""

from dataclasses import dataclass

import numpy as np

from .._base.arrays import Array, Tensor
from .._base.errors import InputError
from .checks import require, require_array, require_positive
from .descriptors import Environment, SlottedDescriptor
from .info import Selection
from .networks import Activation, Layer, require_layer

CHARGES = range(-100, 100)
"""The charges that DPA-3 has an embedding for, in the order of `ChargeSpin.charges`."""
SPINS = range(100)
"""The spins that DPA-3 has an embedding for, in the order of `ChargeSpin.spins`."""
COSINE_NUDGE = 1e-6
"""What DeePMD-kit adds to the lengths in a cosine, and the fraction that it takes off a cosine."""


def check_charge_spin(values: Tensor | None) -> None:
    """Refuse any pair of a charge and a spin that DPA-3 has no embedding for."""
    if values is None:
        return
    for charge, spin in values.reshape(-1, 2).tolist():
        if charge not in CHARGES or spin not in SPINS:
            raise InputError(
                f"charge_spin must be a whole charge from {CHARGES[0]} to {CHARGES[-1]} and a "
                f"whole spin from {SPINS[0]} to {SPINS[-1]}, got {charge:g} and {spin:g}"
            )


@dataclass(frozen=True, eq=False)
class Link:
    """A layer over the joined inputs of an edge or an angle, split into a matrix for each input.

    That way the features of an atom are multiplied once, and not for each of its edges or angles.
    The products are added before the activation. A matrix with fewer rows than there are features
    takes the first ones.
    """

    own: Layer
    """The matrix for the edge's or angle's own features, with the bias, activation and timestep."""
    centre: Layer
    """The matrix for the centre's features, [at most node, outputs]."""
    far: Layer
    """The matrix for the features of an edge's neighbour, or of an angle's far edge."""
    near: Layer | None = None
    """The matrix for the features of an angle's near edge. The link of an edge has none."""

    def require_widths(self, name: str, *, own: int, centre: int, ends: int, outputs: int) -> None:
        """Refuse the model unless this link suits these widths. `ends` is for `far` and `near`."""
        require_layer(self.own, own, outputs, name)
        for layer, most_inputs in ((self.centre, centre), (self.far, ends), (self.near, ends)):
            if layer is not None:
                require_layer(layer, min(layer.inputs, most_inputs), outputs, name)


@dataclass(frozen=True, eq=False)
class NodeFlow:
    """How one layer updates the features of an atom."""

    keep: float
    """The factor of the old features."""
    own: Layer
    """The update from the atom's own features, [node, node]."""
    symmetrised: Layer
    """The update from the symmetrised sums of its edges' and then of its neighbours' features.

    Its matrix is [axis * (edge + node), node].
    """
    from_edges: Link
    """What each edge adds, weighted by its switch. It may be several updates side by side."""

    def require_widths(self, node: int, edge: int, axis: int) -> None:
        """Refuse the model unless this update suits features of the given widths."""
        require_layer(self.own, node, node, "node_self_mlp")
        require_layer(self.symmetrised, axis * (node + edge), node, "node_sym_linear")
        n_updates = self.from_edges.own.outputs // node
        self.from_edges.require_widths(
            "node_edge_linear", own=edge, centre=node, ends=node, outputs=n_updates * node
        )


@dataclass(frozen=True, eq=False)
class EdgeFlow:
    """How one layer updates the features of an edge."""

    keep: float
    """The factor of the old features."""
    own: Link
    """The update from the features of the edge and of its two atoms."""
    from_angles: Link | None
    """What each angle adds to the sum for its near edge; None in a model without angles."""
    after_angles: Layer | None
    """The update from that sum, [edge, edge]; None in a model without angles."""

    def require_widths(self, node: int, edge: int, angle: int) -> None:
        """Refuse the model unless this update suits features of the given widths."""
        self.own.require_widths("edge_self_linear", own=edge, centre=node, ends=node, outputs=edge)
        require_layer(self.after_angles, edge, edge, "edge_angle_linear2")
        if self.from_angles is not None:
            self.from_angles.require_widths(
                "edge_angle_linear1", own=angle, centre=node, ends=edge, outputs=edge
            )


@dataclass(frozen=True, eq=False)
class FlowLayer:
    """The updates of one layer. One that cannot reach the energy is None."""

    nodes: NodeFlow
    """The update of the atoms."""
    edges: EdgeFlow | None
    """The update of the edges."""
    keep_angles: float
    """The factor of the angles' old features."""
    angles: Link | None
    """The update of the angles."""


@dataclass(frozen=True, eq=False)
class ChargeSpin:
    """Adds mix([charges[charge], spins[spin]]) for the whole frame to each atom's embedding."""

    charges: Array
    """The embedding of each of `CHARGES`, [charges, node]."""
    spins: Array
    """The embedding of each of `SPINS`, [spins, node]."""
    mix: Layer
    """The layer that takes both, [2 * node, node]."""
    default: tuple[float, ...] | None
    """The charge and spin to use when the caller gives none, if the file has any."""

    def require_width(self, node: int) -> None:
        """Refuse the model unless these embeddings suit atoms' features of the given width."""
        require_array(self.charges, (len(CHARGES), node), "the embedding of charges")
        require_array(self.spins, (len(self.spins), node), "the embedding of spins")
        require_layer(self.mix, 2 * node, node, "mix_cs_mlp")
        if self.default:
            require_array(np.array(self.default), (2,), "default_chg_spin")


@dataclass(frozen=True, eq=False)
class Dpa3Descriptor(SlottedDescriptor):
    """DPA-3. Its features are those that an atom has after the last layer (*repflow*)."""

    environment: Environment
    """The slots and rows of the edges."""
    angle_environment: Environment
    """The slots of the inner edges, which form the angles."""
    embedding: Array
    """The embedding of each type, which an atom's features start from, [types, node]."""
    charge_spin: ChargeSpin | None
    """What the frame's charge and spin add to the embedding, if the model takes them."""
    activation: Activation
    """The function that turns the embedding into an atom's first features."""
    appends_embedding: bool
    """Whether the embedding follows the last features in the descriptor."""
    uses_distance: bool
    """Whether an edge starts from its length, and not from the first value of its row."""
    edge_start: Layer
    """The layer from that number to an edge's first features, [1, edge]."""
    angle_start: Layer
    """The layer from an angle's cosine over sqrt(pi) to its first features, [1, angle]."""
    axis: int
    """The number of channels in the second factor of a symmetrised sum: `axis_neuron`."""
    edge_normaliser: float
    """What a sum over an atom's edges is divided by. A symmetrised sum takes its square root."""
    angle_normaliser: float
    """The square of what a sum over an edge's angles is divided by."""
    smooth: bool
    """Whether an edge in no angle has zero for its sum over angles, and not its own features."""
    sequential: bool
    """Whether each update sees the one before it: edges, angles, edges again, and then atoms."""
    layers: tuple[FlowLayer, ...]
    """The layers, in order."""

    def __post_init__(self) -> None:
        node = self.embedding.shape[-1]
        edge = self.edge_start.outputs
        angle = self.angle_start.outputs
        require_array(self.embedding, (self.n_types, node), "the type embedding")
        require_layer(self.edge_start, 1, edge, "edge_embd")
        require_layer(self.angle_start, 1, angle, "angle_embd")
        require(0 < self.axis <= min(node, edge), "axis_neuron is too large")
        require_positive(
            self.edge_normaliser, self.angle_normaliser, problem="sel_reduce_factor is not positive"
        )
        outer = self.environment.selection
        inner = self.angle_environment.selection
        require(inner.rcut <= outer.rcut and inner.sel <= outer.sel, "a_sel or a_rcut is too large")
        if self.charge_spin is not None:
            self.charge_spin.require_width(node)
        for layer in self.layers:
            layer.nodes.require_widths(node, edge, self.axis)
            if layer.edges is not None:
                layer.edges.require_widths(node, edge, angle)
            if layer.angles is not None:
                layer.angles.require_widths(
                    "angle_self_linear", own=angle, centre=node, ends=edge, outputs=angle
                )

    @property
    def name(self) -> str:
        return "dpa3"

    @property
    def has_angles(self) -> bool:
        """Whether any angle reaches the energy."""
        edge_flows = [layer.edges for layer in self.layers if layer.edges is not None]
        return any(flow.from_angles is not None for flow in edge_flows)

    @property
    def selections(self) -> list[Selection]:
        if self.has_angles:
            return [self.environment.selection, self.angle_environment.selection]
        return [self.environment.selection]

    @property
    def size(self) -> int:
        node = int(self.embedding.shape[1])
        return 2 * node if self.appends_embedding else node

    @property
    def n_vectors(self) -> int:
        updates_all_edges = all(layer.edges is not None for layer in self.layers)
        return self.edge_start.outputs if updates_all_edges else 0

    @property
    def message_width(self) -> int:
        # An atom sends its features, and their products with `far` for atoms and for edges.
        return 2 * int(self.embedding.shape[1]) + self.edge_start.outputs
