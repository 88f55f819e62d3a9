"""Writes DPA-4."""

import math

import numpy as np

from ...._base.arrays import Array
from ....description.dpa4.atoms import FeedForward, GridProduct
from ....description.dpa4.descriptor import Dpa4Descriptor
from ....description.parts import parts_in
from ...trees import Tree
from ..activations import spell_activation
from ..dpa4.arrays import build_descriptor
from ..dpa4.descriptor import VERSIONS
from ..dpa4.options import Options
from .dpa4_constants import constants
from .local import WrittenDescriptor, listed_pairs
from .networks import Trees

# DPA-4 has no slots, but some of DeePMD-kit's neighbour lists need a length. They get that for
# this many atoms per Å^3, which is more than diamond has.
_MOST_DENSITY = 0.25


def write_dpa4(descriptor: Dpa4Descriptor, trees: Trees) -> WrittenDescriptor:
    config = _config(descriptor) | {"precision": trees.precision}
    options = Options.of(config, descriptor.n_types)
    arrays: Tree = {}

    def new_array(name: str, shape: tuple[int, ...]) -> Array:
        array = np.zeros(shape, trees.precision)
        arrays[name] = array
        return array

    # The reader knows the names. Its descriptor has views of the new arrays, which are filled here.
    blank = build_descriptor(
        options, new_array, hidden=descriptor.hidden.copy(), is_of_pytorch=False
    )
    views = parts_in(blank, np.ndarray)
    for view, values in zip(views, parts_in(descriptor, np.ndarray), strict=True):
        view[...] = values

    tree = {
        "@class": "Descriptor",
        "@version": VERSIONS[0],
        "type": "SeZM",
        "config": config,
        "@variables": arrays | constants(options, list(arrays), trees.precision),
    }
    return WrittenDescriptor(tree)


def slots_of(descriptor: Dpa4Descriptor) -> list[int]:
    """Return the option `sel`."""
    return [math.ceil(_MOST_DENSITY * 4 / 3 * math.pi * descriptor.rcut**3)]


def _config(descriptor: Dpa4Descriptor) -> Tree:
    """Return the options of a descriptor, which its arrays tell."""
    radial = descriptor.radial
    convolutions = [block.convolution for block in descriptor.blocks]
    convolution = convolutions[0]
    feed_forward = descriptor.blocks[0].feed_forwards[0]
    assert feed_forward.product is not None
    cross = convolution.cross.product if convolution.cross else None
    products = [None, cross, feed_forward.product]
    top_frames = [product.top_frame for product in parts_in(descriptor, GridProduct)]
    norms = [
        convolution.norm_before,
        convolution.norm_after,
        feed_forward.norm_before,
        feed_forward.norm_after,
    ]
    bridge = descriptor.bridge
    charge_spin = descriptor.charge_spin
    return {
        "ntypes": descriptor.n_types,
        "sel": slots_of(descriptor),
        "rcut": descriptor.rcut,
        "env_exp": [radial.envelope.n_terms, descriptor.envelope.n_terms],
        "exclude_types": listed_pairs(descriptor.hidden),
        "inner_clamp_r_inner": bridge and bridge.inner,
        "inner_clamp_r_outer": bridge and bridge.outer,
        "activation_function": spell_activation(descriptor.activation),
        "channels": descriptor.size,
        "add_chg_spin_ebd": charge_spin is not None,
        "default_chg_spin": charge_spin and charge_spin.default,
        "use_spin": descriptor.spins and descriptor.spins.has_spin.tolist(),
        "n_radial": len(radial.frequencies),
        "basis_type": "gaussian" if radial.is_gaussian else "bessel",
        "radial_mlp": [matrix.shape[1] for matrix in radial.matrices[:-1]],
        "edge_norm": _has_edge_norms(descriptor),
        "use_env_seed": descriptor.seed is not None,
        "l_schedule": [each.top_degree for each in convolutions],
        "m_schedule": [each.top_order for each in convolutions],
        "kmax": max(top_frames),
        "sandwich_norm": [norm is not None for norm in norms],
        "n_focus": convolution.n_foci,
        "focus_dim": convolution.width,
        "n_atten_head": convolution.n_heads,
        "mixing_layers": len(convolution.layers),
        "radial_so2_mode": "degree_channel" if convolution.mixer else "none",
        "radial_so2_rank": len(convolution.mixer.basis) if convolution.mixer else 0,
        "message_node_so3": cross is not None,
        "ffn_blocks": len(descriptor.blocks[0].feed_forwards),
        "ffn_neurons": feed_forward.product.gate.shape[-1],
        "ffn_so3_grid": not feed_forward.product.on_sphere,
        "grid_branch": list(map(_n_branches, products)),
        "grid_mlp": [
            bool(each and each.projections and not _n_branches(each)) for each in products
        ],
        "so3_readout": _readout_kind(descriptor.readouts[0]),
        "readout_layers": len(descriptor.readouts),
    }


def _has_edge_norms(descriptor: Dpa4Descriptor) -> bool:
    convolution = descriptor.blocks[0].convolution
    return bool(
        descriptor.radial.norms
        or (descriptor.seed and descriptor.seed.norms)
        or (convolution.competition and convolution.competition.norm is not None)
        or (convolution.norm_after and convolution.norm_after.epsilon < 1)
    )


def _n_branches(product: GridProduct | None) -> int:
    if product is None or product.projections is None or product.projections.router is None:
        return 0
    return int(product.projections.router.shape[1])


def _readout_kind(readout: FeedForward) -> str:
    if readout.product is None:
        return "none"
    return "mlp" if readout.product.projections else "glu"
