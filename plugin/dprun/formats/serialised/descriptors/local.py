"""Lifts the descriptors of a serialised model that have no attention and pass no messages.

Here and in the lifters of other descriptors, `hidden` is the mask [types, types] of the pairs that
the whole model excludes. It also tells the number of types.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotLiftError
from ....description.descriptors import (
    Environment,
    Fade,
    Function,
    Gate,
    GateOrigin,
    PairDescriptor,
    TripletDescriptor,
    numbered,
)
from ....description.info import Selection
from ....description.networks import Network, apply_network
from ....description.protocol import Descriptor
from ....description.quintic import QuinticTable
from ...common import statistics
from ...trees import Tree
from ..fields import Fields
from ..networks import lift_network, lift_networks

# se_e2_r divides its mean over the slots by this.
_SE_R_DIVISOR = 5
# A compressed table that is further than this from a network was made from another one.
_TABLE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class LiftedDescriptor:
    """A whole descriptor, or one part of a hybrid."""

    descriptor: Descriptor
    type_features: Array | None = None
    """The features [types, width] of the centre's type that follow the descriptor's own."""


def pair_mask(pairs: list[list[int]], n_types: int) -> Array:
    """Return a symmetric mask [types, types] that is True for the listed pairs."""
    mask = np.zeros((n_types, n_types), dtype=bool)
    for first, second in pairs:
        mask[first, second] = True
        mask[second, first] = True
    return mask


def lift_environment(
    fields: Fields, hidden: Array, *, by_type: bool = True, columns: int = 4
) -> Environment:
    """Lift the cutoffs, the slots and the statistics of a descriptor or of one of its blocks.

    `by_type` says whether each type has slots of its own, and `columns` is the width of a row.
    """
    with Fields(fields.take("env_mat", {}), "descriptor") as matrix_options:
        matrix_options.expect("use_exp_switch", False)
        matrix_options.ignore("rcut rcut_smth protection")
    n_types = len(hidden)
    sel = tuple(map(int, np.ravel(fields.take("sel"))))
    n_slots = sum(sel)
    rcut = float(fields.take("rcut"))
    rcut_smth = float(fields.take("rcut_smth"))
    mean, std = statistics(fields.take("davg"), fields.take("dstd"), n_types, columns)
    return Environment(
        selection=Selection(rcut, sel if by_type else (n_slots,), by_type, overall=n_slots),
        rcut_smth=rcut_smth,
        switch_width=rcut - rcut_smth,
        protection=float(fields.take("env_protection", 0.0)),
        mean=mean,
        std=std,
        muted=pair_mask(fields.take("exclude_types", []), n_types),
        hidden=hidden,
    )


def _lift_functions(fields: Fields, *, for_angles: bool = False) -> list[Function | None]:
    """Lift the embedding nets, or the compressed tables that the file runs in their place."""
    networks = lift_networks(fields.take("embeddings"))
    with Fields(fields.take("compress", None) or {}, "descriptor") as compression:
        stored_tables = compression.take("compress_data", None)
        layouts = compression.take("compress_info", None)
        compression.ignore("type_embd_data tebd_compress")
        is_compressed = compression.take("geo_compress", absent=stored_tables is not None)
    if not is_compressed:
        return list(networks)

    functions: list[Function | None] = []
    for network, rows, layout in zip(networks, stored_tables, layouts, strict=True):
        if not rows.size:
            functions.append(network)
            continue
        table = QuinticTable.of(rows, layout, for_angles)
        if network and not for_angles:
            _require_table_of(network, table, lower_bound=layout[:1])
        functions.append(replace(table, origin=network))
    return functions


def _require_table_of(network: Network, table: QuinticTable, lower_bound: Array) -> None:
    """Compare a compressed table with its network at one point above its lower bound."""
    point = lower_bound + 1
    values, _slopes = table.evaluate(point)
    if not np.allclose(values, apply_network(network, point), atol=_TABLE_TOLERANCE):
        raise CannotLiftError("its compressed tables are not those of its networks")


def _take_axis(fields: Fields) -> int:
    axis = int(fields.take("axis_neuron"))
    if axis < 1:
        raise CannotLiftError(f"its descriptor has axis_neuron = {axis}")
    return axis


def _lift_pair_functions(
    fields: Fields, n_types: int, *, is_one_sided: bool
) -> tuple[tuple[Function, ...], Array]:
    """Lift a net for each type of neighbour or each pair of types, as `numbered` returns them."""
    stored = _lift_functions(fields)

    def function_of(centre: int, neighbour: int) -> Function | None:
        return stored[neighbour if is_one_sided else centre + neighbour * n_types]

    # The last column is for empty slots that all types share, which these descriptors do not have.
    by_pair = [
        [*(function_of(centre, neighbour) for neighbour in range(n_types)), None]
        for centre in range(n_types)
    ]
    return numbered(by_pair)


def lift_se_a(fields: Fields, hidden: Array) -> LiftedDescriptor:
    """Lift se_e2_a."""
    environment = lift_environment(fields, hidden)
    is_one_sided = fields.take("type_one_side")
    functions, which = _lift_pair_functions(fields, len(hidden), is_one_sided=is_one_sided)
    n_slots = sum(environment.selection.sel)
    return LiftedDescriptor(
        PairDescriptor(environment, functions, which, normaliser=n_slots, axis=_take_axis(fields))
    )


def lift_se_r(fields: Fields, hidden: Array) -> LiftedDescriptor:
    """Lift se_e2_r."""
    environment = lift_environment(fields, hidden, columns=1)
    is_one_sided = fields.take("type_one_side", True)
    functions, which = _lift_pair_functions(fields, len(hidden), is_one_sided=is_one_sided)
    normaliser = _SE_R_DIVISOR * sum(environment.selection.sel)
    return LiftedDescriptor(
        PairDescriptor(environment, functions, which, normaliser=normaliser, axis=0)
    )


def lift_se_t(fields: Fields, hidden: Array) -> LiftedDescriptor:
    """Lift se_e3, which uses a net for each pair of neighbour types b <= c."""
    n_types = len(hidden)
    environment = lift_environment(fields, hidden)
    stored = _lift_functions(fields, for_angles=True)

    def function_of(b: int, c: int) -> Function | None:
        return stored[b + c * n_types] if b <= c else None

    by_pair = [[function_of(b, c) for c in range(n_types)] for b in range(n_types)]
    functions, which = numbered(by_pair)
    sel = np.maximum(environment.selection.sel, 1)
    return LiftedDescriptor(
        TripletDescriptor(environment, functions, which, weights=1 / np.outer(sel, sel))
    )


def lift_type_embedding(tree: Tree, n_types: int) -> Array:
    """Return an embedding [types + 1, width], whose last row is zeros and is for empty slots."""
    with Fields(tree, "type embedding") as fields:
        fields.expect("@version", 1, 2)
        fields.ignore("@class ntypes neuron resnet_dt precision activation_function trainable")
        fields.ignore("padding use_tebd_bias type_map")
        # A `.pth` holds the electron configurations. Otherwise only DeePMD-kit's code has them.
        configurations = fields.take("econf_tebd", None)
        uses_configurations = fields.take("use_econf_tebd", False)
        if uses_configurations and configurations is None:
            raise CannotLiftError("its type embedding has use_econf_tebd")
        inputs = configurations if uses_configurations else np.eye(n_types)
        embedding = apply_network(lift_network(fields.take("embedding")), inputs)
        return np.pad(embedding, ((0, 1), (0, 0)))


def lift_type_pairs(
    fields: Fields, embedding: Array, pair_embeddings: Array, *, smooth: bool
) -> tuple[Array | None, Gate | None]:
    """Return how the embeddings of pairs of types enter an embedding net.

    The result holds either further inputs of that net and None, or None and a gate on its output.
    `embedding` has no row for empty slots.
    """
    # se_atten_v2 lacks the option, and is stripped.
    if fields.take("tebd_input_mode", "strip") != "strip":
        return pair_embeddings, None
    network: Network = lift_networks(fields.take("embeddings_strip"))[0] or ()
    fade = Fade("switch" if smooth else "none")
    return None, Gate(apply_network(network, pair_embeddings), fade, GateOrigin(network, embedding))


def lift_mixed_pairs(
    fields: Fields, hidden: Array, embedding: Array, *, smooth: bool
) -> PairDescriptor:
    """Lift all of se_atten but its attention. All types share the slots and one embedding net.

    `embedding` is the type embedding, with its row for empty slots.
    """
    n_types = len(hidden)
    environment = lift_environment(fields, hidden, by_type=False)
    # These are indexed [centre, neighbour], and have the neighbour's embedding first.
    pair_embeddings = np.broadcast_to(embedding, (n_types, *embedding.shape))
    if not fields.take("type_one_side"):
        of_centre = np.broadcast_to(embedding[:n_types, None], pair_embeddings.shape)
        pair_embeddings = np.concatenate([pair_embeddings, of_centre], axis=-1)
    type_inputs, gate = lift_type_pairs(fields, embedding[:-1], pair_embeddings, smooth=smooth)
    if environment.mean.any() and not (gate and smooth):
        raise CannotLiftError(
            "with set_davg_zero off and no smooth stripped type embedding, its empty slots take "
            "the type of the structure's first atom"
        )
    functions, which = numbered([_lift_functions(fields)])
    return PairDescriptor(
        environment,
        functions,
        which=np.full((n_types, n_types + 1), which.item()),
        normaliser=environment.selection.sel[0],
        axis=_take_axis(fields),
        type_inputs=type_inputs,
        gate=gate,
    )
