"""Builds a DPA-4 descriptor from its options, and from arrays that it asks for by name and shape.

It asks in the order in which DeePMD-kit's code first uses them. A compiled file has only that.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotLiftError
from ....description.dpa3 import CHARGES, SPINS, ChargeSpin
from ....description.dpa4.atoms import (
    CrossProduct,
    FeatureNorm,
    FeedForward,
    GridProduct,
    Projections,
)
from ....description.dpa4.convolution import (
    Attention,
    Competition,
    Convolution,
    DegreeMixer,
    EdgeLayer,
)
from ....description.dpa4.descriptor import Block, Dpa4Descriptor, Envelope, Radial, Seed
from ....description.dpa4.spins import SpinInputs
from ....description.networks import Layer
from .options import Options, ProductOptions

Source = Callable[[str, tuple[int, ...]], Array]
"""Gives the array of a name, which must have a shape."""

_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class _Folder:
    """The arrays whose names start alike."""

    source: Source
    prefix: str = ""

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}.")

    def take(self, name: str, *shape: int) -> Array:
        return self.source(self.prefix + name, shape)


def build_descriptor(
    options: Options, source: Source, *, hidden: Array, is_of_pytorch: bool
) -> Dpa4Descriptor:
    """Return the descriptor. Each of its arrays is a view of one from the source."""
    if options.focus_width % options.n_heads:
        raise CannotLiftError("its n_atten_head does not divide the width of a focus")
    root = _Folder(source)
    embedding = _embedding(root / "type_embedding", options.n_types, options.channels)
    charge_spin = _charge_spin(options, root / "charge_spin_embedding")
    radial = _radial(options, root)
    seed = _seed(options, root) if options.has_seed else None
    blocks = tuple(
        _block(options, root / f"blocks.{index}", degree, order)
        for index, (degree, order) in enumerate(zip(options.degrees, options.orders, strict=True))
    )
    names = [f"readout_pre_layers.{index}" for index in range(options.n_readouts - 1)]
    # The PyTorch backend keeps the cutoff of this envelope in float32, in any precision.
    edge_cutoff = float(np.float32(options.rcut)) if is_of_pytorch else options.rcut
    return Dpa4Descriptor(
        rcut=options.rcut,
        envelope=Envelope(edge_cutoff, options.envelope_terms[1]),
        hidden=hidden,
        bridge=options.bridge,
        activation=options.activation,
        embedding=embedding,
        charge_spin=charge_spin,
        radial=radial,
        seed=seed,
        spins=_spins(options, root),
        blocks=blocks,
        readouts=tuple(_readout(options, root / name) for name in [*names, "output_ffn"]),
        splits_virial=is_of_pytorch,
    )


# The first features


def _embedding(folder: _Folder, n_types: int, width: int) -> Array:
    return folder.take("adam_type_embedding", n_types + 1, width)[:-1]  # The last row is padding.


def _charge_spin(options: Options, folder: _Folder) -> ChargeSpin | None:
    if not options.has_charge_spin:
        return None
    width = options.channels
    charges = folder.take("charge_embedding.adam_type_embedding", len(CHARGES), width)
    spins = folder.take("spin_embedding.adam_type_embedding", len(SPINS), width)
    weight = folder.take("mix_layer.matrix", 2 * width, width)
    mix = Layer(weight, folder.take("mix_layer.bias", width), options.activation)
    return ChargeSpin(charges, spins, mix, options.default_charge_spin)


def _spins(options: Options, root: _Folder) -> SpinInputs | None:
    if options.use_spin is None:
        return None
    folder = root / "spin_embedding"
    channels = options.channels
    return SpinInputs(
        has_spin=np.array(options.use_spin),
        magnitude=(
            folder.take("mag_layer1.matrix", 1, channels),
            folder.take("mag_layer2.matrix", channels, channels),
        ),
        own=folder.take("adam_spin_vec_weight", options.n_types, channels),
        of_senders=folder.take("adam_spin_nbr_weight", options.n_types, channels),
        in_seed=root.take("env_seed_embedding.spin_scale", 1) if options.has_seed else None,
    )


def _radial(options: Options, root: _Folder) -> Radial:
    frequencies = root.take("radial_basis.adam_freqs", 1, options.n_radial)[0]
    widths = [options.n_radial, *options.radial_widths, (options.degrees[0] + 1) * options.channels]
    # The network's list also holds the norms and the activations.
    places_per_layer = 3 if options.has_edge_norms else 2
    matrices = []
    norms = []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        place = index * places_per_layer
        matrices.append(root.take(f"radial_embedding.net.{place}.matrix", inputs, outputs))
        if options.has_edge_norms and index < len(options.radial_widths):
            norms.append(root.take(f"radial_embedding.net.{place + 1}.adam_scale", outputs))
    return Radial(
        frequencies=frequencies,
        is_gaussian=options.is_gaussian,
        envelope=Envelope(options.rcut, options.envelope_terms[0]),
        matrices=tuple(matrices),
        norms=tuple(norms),
    )


def _seed(options: Options, root: _Folder) -> Seed:
    channels = options.channels
    embedded = min(channels, 128)
    type_width = min(max(channels // 4, 8), 32)
    axis = min(4 if embedded < 64 else 8, max(embedded - 1, 1))
    basis_width = max(embedded - 2 * type_width, 32)
    inputs = basis_width + 2 * type_width
    middle = min(max(2 * embedded, inputs), 256)
    folder = root / "env_seed_embedding"
    normed = ("scale", "shift") if options.has_edge_norms else ()
    return Seed(
        embedding=_embedding(folder / "env_type_embed", options.n_types, type_width),
        basis_matrices=(
            folder.take("rbf_proj_layer1.matrix", options.n_radial, basis_width),
            folder.take("rbf_proj_layer2.matrix", basis_width, basis_width),
        ),
        matrices=(
            folder.take("g_layer1.matrix", inputs, middle),
            folder.take("g_layer2.matrix", middle, embedded),
        ),
        output=folder.take("output_proj.matrix", embedded * axis, 2 * channels),
        norms=tuple(root.take(f"film_{name}_norm.adam_scale", 1, channels)[0] for name in normed),
        log_strengths=tuple(
            root.take(f"film_{name}_strength_log", 1) for name in ("scale", "shift")
        ),
    )


# The updates of an atom from itself


def _norm(folder: _Folder, degree: int, channels: int, epsilon: float) -> FeatureNorm:
    scale = folder.take("adam_scale", degree + 1, 1, channels)[:, 0]
    return FeatureNorm(scale, folder.take("bias", 1, channels)[0], epsilon)


def _projections(
    folder: _Folder, options: ProductOptions, width: int, *, is_cross: bool
) -> Projections | None:
    if not (options.n_branches or options.is_mlp):
        return None
    takes_both = not (options.n_branches or is_cross)
    inputs = 2 * width if takes_both else width
    inner = width if options.n_branches else 2 * width
    outputs = max(options.n_branches, 1) * inner
    return Projections(
        left=folder.take("left_proj.weight", inputs, outputs),
        right=folder.take("right_proj.weight", inputs, outputs),
        router=folder.take("router.weight", 2 * width, options.n_branches)
        if options.n_branches
        else None,
        output=folder.take("out_proj.weight", inner, width),
        takes_both=takes_both,
    )


def _by_focus(folder: _Folder, name: str, inputs: int, n_foci: int, outputs: int) -> Array:
    return folder.take(name, inputs, n_foci * outputs).reshape(inputs, n_foci, outputs)


def _feed_forward(
    options: Options, folder: _Folder, degree: int, product: ProductOptions, *, on_sphere: bool
) -> FeedForward:
    """Return a feed-forward with a product on a grid, and no norms."""
    width = options.feed_forward_width
    top_frame = 0 if on_sphere else min(options.top_frame, degree)
    with_frames = (2 * top_frame + 1) * width
    return FeedForward(
        norm_before=None,
        first=folder.take("so3_linear_1.weight", degree + 1, options.channels, 2 * with_frames),
        product=GridProduct(
            top_frame=top_frame,
            on_sphere=on_sphere,
            projections=_projections(folder / "act.grid_op", product, width, is_cross=False),
            gate=_by_focus(folder, "act.scalar_gate.weight", 2 * width, 1, width),
        ),
        last=folder.take("so3_linear_2.weight", degree + 1, with_frames, options.channels),
        norm_after=None,
    )


def _readout(options: Options, folder: _Folder) -> FeedForward:
    if options.readout != "none":
        product = ProductOptions(n_branches=0, is_mlp=options.readout == "mlp")
        return _feed_forward(options, folder, options.degrees[-1], product, on_sphere=False)
    width = options.feed_forward_width
    return FeedForward(
        norm_before=None,
        first=folder.take("so3_linear_1.weight", 1, options.channels, 2 * width),
        product=None,
        last=folder.take("so3_linear_2.weight", 1, width, options.channels),
        norm_after=None,
    )


# The blocks


def _block(options: Options, folder: _Folder, degree: int, order: int) -> Block:
    def norm(place: int, name: str, epsilon: float = _NORM_EPSILON) -> FeatureNorm | None:
        if not options.norms[place]:
            return None
        return _norm(folder / name, degree, options.channels, epsilon)

    before = norm(0, "pre_so2_norm")
    convolution = _convolution(options, folder / "so2_conv", degree, order)
    after = norm(1, "post_so2_norm", _NORM_EPSILON if options.has_edge_norms else 1.0)
    convolution = replace(convolution, norm_before=before, norm_after=after)

    feed_forwards = []
    for index in range(options.n_feed_forwards):
        before = norm(2, f"pre_ffn_norms.{index}")
        update = _feed_forward(
            options,
            folder / f"ffns.{index}",
            degree,
            options.feed_forward,
            on_sphere=options.is_on_sphere,
        )
        after = norm(3, f"post_ffn_norms.{index}")
        feed_forwards.append(replace(update, norm_before=before, norm_after=after))
    return Block(convolution, tuple(feed_forwards))


def _convolution(options: Options, folder: _Folder, degree: int, order: int) -> Convolution:
    """Return a convolution with no norms."""
    channels = options.channels
    hidden = options.n_foci * options.focus_width
    return Convolution(
        norm_before=None,
        widen=folder.take("pre_focus_mix.weight", degree + 1, channels, hidden),
        widen_radial=folder.take("radial_hidden_proj.weight", channels, hidden)
        if hidden != channels
        else None,
        mixer=_mixer(options, folder / "radial_degree_mixer", degree, order),
        layers=tuple(
            _edge_layer(options, folder, index, degree, order)
            for index in range(options.n_edge_layers)
        ),
        competition=_competition(options, folder),
        attention=_attention(options, folder),
        cross=_cross(options, folder / "message_node_grid_product", degree),
        narrow=folder.take("post_focus_mix.weight", degree + 1, hidden, channels),
        norm_after=None,
    )


def _mixer(options: Options, folder: _Folder, degree: int, order: int) -> DegreeMixer | None:
    if not options.mixer_rank:
        return None
    hidden = options.n_foci * options.focus_width
    n_entries = sum((degree + 1 - each) ** 2 for each in range(order + 1))
    return DegreeMixer(
        kernels=_by_focus(folder, "weight", (degree + 1) * hidden, n_entries, options.mixer_rank),
        basis=folder.take("channel_basis", options.mixer_rank, hidden),
    )


def _edge_layer(
    options: Options, folder: _Folder, index: int, degree: int, order: int
) -> EdgeLayer:
    n_foci = options.n_foci
    width = options.focus_width
    linear = folder / f"so2_linears.{index}"
    inputs = (degree + 1) * width
    by_order = [_by_focus(linear, "weight_m0", inputs, n_foci, inputs)]
    for place in range(order):
        inputs -= width
        by_order.append(_by_focus(linear, f"weight_m.{place}", inputs, n_foci, 2 * inputs))
    gate = None
    if index < options.n_edge_layers - 1:
        name = f"non_linearities.{index}.gate_linear.weight"
        gate = _by_focus(folder, name, width, n_foci, degree * width)
    return EdgeLayer(tuple(by_order), gate)


def _competition(options: Options, folder: _Folder) -> Competition | None:
    if options.n_foci == 1:
        return None
    foci = (options.n_foci, options.focus_width)
    return Competition(
        norm=folder.take("focus_compete_norm.adam_scale", *foci)
        if options.has_edge_norms
        else None,
        logits=folder.take("adamw_focus_compete_w", *reversed(foci)),
    )


def _attention(options: Options, folder: _Folder) -> Attention:
    n_foci = options.n_foci
    width = options.focus_width
    return Attention(
        norm=folder.take("attn_qk_norm.adam_scale", n_foci, width),
        queries=_by_focus(folder, "attn_q_proj.weight", width, n_foci, width),
        keys=_by_focus(folder, "attn_k_proj.weight", width, n_foci, width),
        radial=folder.take("adamw_attn_logit_w", width, n_foci, options.n_heads),
        null=folder.take("adamw_attn_z_bias_raw", n_foci, options.n_heads),
        gate_norm=folder.take("attn_output_gate_norm.adam_scale", n_foci, width),
        gate=folder.take("adamw_attn_gate_w", width, n_foci, options.n_heads),
    )


def _cross(options: Options, folder: _Folder, degree: int) -> CrossProduct | None:
    if options.cross is None:
        return None
    width = options.focus_width
    top_frame = min(options.top_frame, degree)
    with_frames = (2 * top_frame + 1) * width
    return CrossProduct(
        expand=folder.take("frame_expand.weight", degree + 1, width, with_frames),
        product=GridProduct(
            top_frame=top_frame,
            on_sphere=False,
            projections=_projections(folder / "grid_op", options.cross, width, is_cross=True),
            gate=_by_focus(folder, "scalar_gate.weight", 2 * width, options.n_foci, width),
        ),
        contract=folder.take("frame_contract.weight", degree + 1, with_frames, width),
        scale=folder.take("residual_scale", options.n_foci, width),
    )
