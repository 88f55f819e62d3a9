"""Lifts DPA-2 from a serialised model.

DPA-2 has two blocks. Its `repinit` gives each atom's first features, and its `repformer` updates
them in layers. DeePMD-kit calls the features of atoms g1, those of edges g2, and the directions of
edges h2.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...._base.arrays import Array
from ....description.checks import require
from ....description.descriptors import PairDescriptor
from ....description.dpa2 import Dpa2Descriptor, EdgeUpdate, Heads, NodeUpdate, TypedTriplets
from ....description.networks import Activation, Layer, apply_network
from ...trees import Tree
from ..activations import lift_activation
from ..fields import Fields
from ..networks import lift_dense, lift_layer_norm, lift_networks, lift_update_factors
from .local import (
    LiftedDescriptor,
    lift_environment,
    lift_mixed_pairs,
    lift_type_embedding,
    lift_type_pairs,
)


def lift_dpa2(fields: Fields, hidden: Array) -> LiftedDescriptor:
    """Lift DPA-2, with its layers rearranged to do less work for the same numbers."""
    fields.expect("smooth", True)
    embedding = lift_type_embedding(fields.take("type_embedding"), len(hidden))
    shared_options = fields.take_each("exclude_types", "env_protection")
    pairs, triplets = _lift_repinit(fields, shared_options, hidden, embedding)
    merge = fields.take("g1_shape_tranform")
    type_offsets = None
    if fields.take("add_tebd_to_repinit_out"):
        transform = lift_dense(fields.take("tebd_transform"))
        type_offsets = apply_network((transform,), embedding[:-1])

    tree = fields.take("repformer_args") | fields.take("repformers_variable") | shared_options
    n_slots = tree.pop("nsel")
    with Fields(tree | {"sel": n_slots}, "repformer") as block:
        block.ignore("g1_dim g2_dim attn1_hidden attn2_hidden set_davg_zero trainable_ln")
        block.ignore("update_residual update_residual_init")
        reader = _LayerReader.of(block)
        layer_trees = block.take("repformer_layers")
        require(len(layer_trees) == block.take("nlayers"), "repformer layers are missing")
        fields.ignore("with_vectors")  # The last layer never updates the edges.
        descriptor = Dpa2Descriptor(
            pairs=pairs,
            triplets=triplets,
            merge=None if merge.get("@class") == "Identity" else lift_dense(merge),
            type_offsets=type_offsets,
            activation=reader.activation,
            environment=lift_environment(block, hidden, by_type=False),
            uses_distance=bool(block.take("direct_dist")),
            edge_start=lift_dense(block.take("g2_embd"), reader.activation),
            axis=int(block.take("axis_neuron")),
            normaliser=math.sqrt(n_slots) if block.take("use_sqrt_nnei") else n_slots,
            layers=tuple(
                reader.read(layer, is_last=number == len(layer_trees))
                for number, layer in enumerate(layer_trees, start=1)
            ),
        )
    type_features = embedding[:-1] if fields.take("concat_output_tebd") else None
    return LiftedDescriptor(descriptor, type_features)


def _lift_repinit(
    fields: Fields, shared_options: Tree, hidden: Array, embedding: Array
) -> tuple[PairDescriptor, TypedTriplets | None]:
    """Lift the descriptor over pairs, and the one over triplets if there is one."""
    tree = fields.take("repinit_args") | fields.take("repinit_variable") | shared_options
    tree["sel"] = tree.pop("nsel")
    with Fields(tree, "repinit") as block:
        block.ignore("neuron tebd_dim set_davg_zero activation_function resnet_dt")
        block.ignore("three_body_neuron")
        pairs = lift_mixed_pairs(block, hidden, embedding, smooth=True)
        three_body = {
            name: block.take(f"three_body_{name}", None) for name in ("rcut", "rcut_smth", "sel")
        }
        if not block.take("use_three_body", False):
            return pairs, None

    three_body |= fields.take("repinit_three_body_variable") | shared_options
    three_body["tebd_input_mode"] = tree["tebd_input_mode"]
    return pairs, _lift_triplets(three_body, hidden, embedding[:-1])


def _lift_triplets(tree: Tree, hidden: Array, embedding: Array) -> TypedTriplets:
    """Lift the three-body part of `repinit`. `embedding` has no row for empty slots."""
    with Fields(tree, "three-body part") as block:
        of_first, of_second = np.broadcast_arrays(embedding[:, None], embedding)
        pair_embeddings = np.concatenate([of_first, of_second], axis=-1)
        (network,) = lift_networks(block.take("embeddings"))
        environment = lift_environment(block, hidden, by_type=False)
        type_inputs, gate = lift_type_pairs(block, embedding, pair_embeddings, smooth=True)
        return TypedTriplets(environment, network or (), type_inputs, gate)


@dataclass(frozen=True)
class _LayerReader:
    """The options that all layers of the repformer share, and the lifting of one layer.

    A layer lists the factors of its updates in a fixed order, so the updates are lifted in that
    order.
    """

    activation: Activation
    update_style: str
    has_convolution: bool
    symmetrises_neighbours: bool
    symmetrises_edges: bool
    has_node_attention: bool
    has_edge_product: bool
    has_edge_attention: bool
    updates_directions: bool
    is_gated: bool
    convolves_apart: bool
    """Whether a convolution is an update of its own, and not an input of the mixed layer."""
    has_self_layer: bool
    """Whether an atom's old features give an update of their own, likewise."""
    n_node_heads: int
    n_edge_heads: int
    epsilon: float | None

    @classmethod
    def of(cls, block: Fields) -> "_LayerReader":
        """Take the shared options from the repformer."""
        return cls(
            activation=lift_activation(block.take("activation_function")),
            update_style=block.take("update_style"),
            has_convolution=bool(block.take("update_g1_has_conv")),
            symmetrises_neighbours=bool(block.take("update_g1_has_drrd")),
            symmetrises_edges=bool(block.take("update_g1_has_grrg")),
            has_node_attention=bool(block.take("update_g1_has_attn")),
            has_edge_product=bool(block.take("update_g2_has_g1g1")),
            has_edge_attention=bool(block.take("update_g2_has_attn")),
            updates_directions=bool(block.take("update_h2")),
            is_gated=bool(block.take("attn2_has_gate")),
            convolves_apart=bool(block.take("g1_out_conv")),
            has_self_layer=bool(block.take("g1_out_mlp")),
            n_node_heads=block.take("attn1_nhead"),
            n_edge_heads=block.take("attn2_nhead"),
            epsilon=block.take("ln_eps"),
        )

    def read(self, tree: Tree, *, is_last: bool) -> tuple[NodeUpdate, EdgeUpdate | None]:
        """Lift a layer. The edges of the last one do not reach the energy, and are left out."""
        with Fields(tree, "repformer layer") as fields:
            fields.ignore_settings()
            nodes = self._node_update(fields)
            if is_last:
                fields.ignore("linear2 proj_g1g1g2 attn2g_map attn2_mh_apply attn2_lm")
                fields.ignore("attn2_ev_apply g2_residual h2_residual")
                return nodes, None
            return nodes, self._edge_update(fields)

    def _node_update(self, fields: Fields) -> NodeUpdate:
        has_convolution_update = self.has_convolution and self.convolves_apart
        optional_updates = [self.has_self_layer, has_convolution_update, self.has_node_attention]
        keep, factors = lift_update_factors(
            self.update_style, fields.take("g1_residual", []), 1 + optional_updates.count(True)
        )
        self_layer = None
        if self.has_self_layer:
            self_layer = lift_dense(fields.take("g1_self_mlp"), self.activation, next(factors))
        convolution = None
        if self.has_convolution:
            factor = next(factors) if has_convolution_update else None
            convolution = _projection(fields.take("proj_g1g2"), factor)
        mixed = lift_dense(fields.take("linear1"), self.activation, next(factors))
        attention = None
        if self.has_node_attention:
            attention = self._node_attention(fields.take("loc_attn"), next(factors))
        return NodeUpdate(
            keep=keep,
            mixed=mixed,
            own=self_layer,
            convolution=convolution,
            mixes_convolution=self.has_convolution and not self.convolves_apart,
            symmetrises_edges=self.symmetrises_edges,
            symmetrises_neighbours=self.symmetrises_neighbours,
            attention=attention,
        )

    def _node_attention(self, tree: Tree, factor: Array) -> Heads:
        """Lift the attention of an atom to its neighbours."""
        n_heads = self.n_node_heads
        queries = _matrices_by_head(tree["mapq"], n_heads)
        keys_and_values = _matrices_by_head(tree["mapkv"], n_heads)
        keys, values = np.split(keys_and_values, [queries.shape[-1]], axis=-1)
        last = lift_dense(tree["head_map"], factor=factor)
        rows_by_head = last.weight.reshape(n_heads, -1, last.outputs)
        return _fold_keys(queries, keys, _fold_values(values, rows_by_head, last))

    def _edge_update(self, fields: Fields) -> EdgeUpdate:
        optional_updates = [self.has_edge_product, self.has_edge_attention]
        keep, factors = lift_update_factors(
            self.update_style, fields.take("g2_residual", []), 1 + optional_updates.count(True)
        )
        self_layer = lift_dense(fields.take("linear2"), self.activation, next(factors))
        product = None
        if self.has_edge_product:
            product = _projection(fields.take("proj_g1g1g2"), next(factors))
        attention_output = None
        norm = None
        if self.has_edge_attention:
            attention_output = self._edge_attention_output(fields.take("attn2_mh_apply"))
            norm = lift_layer_norm(fields.take("attn2_lm"), self.epsilon, next(factors))
        attention = None
        if self.has_edge_attention or self.updates_directions:
            attention = self._edge_attention(fields.take("attn2g_map"), attention_output)
        keep_directions, direction_heads = self._direction_update(fields)
        return EdgeUpdate(
            keep=keep,
            own=self_layer,
            product=product,
            attention=attention,
            gated=self.is_gated,
            norm=norm,
            keep_directions=keep_directions,
            direction_heads=direction_heads,
        )

    def _edge_attention(self, tree: Tree, output: Layer | None) -> Heads:
        """Lift the attention of an atom's edges to each other."""
        n_heads = self.n_edge_heads
        matrices = _matrices_by_head(tree["mapqk"], 2 * n_heads)
        return _fold_keys(queries=matrices[:n_heads], keys=matrices[n_heads:], output=output)

    def _edge_attention_output(self, tree: Tree) -> Layer:
        """Lift the layer that turns that attention into an update of the edges' features."""
        n_heads = self.n_edge_heads
        last = lift_dense(tree["head_map"])
        rows_by_head = last.weight.reshape(-1, n_heads, last.outputs).swapaxes(0, 1)
        return _fold_values(_matrices_by_head(tree["mapv"], n_heads), rows_by_head, last)

    def _direction_update(self, fields: Fields) -> tuple[float, Array | None]:
        """Return the factor of the old directions, and the weight of each head in their update."""
        n_updates = 1 if self.updates_directions else 0
        keep, factors = lift_update_factors(
            self.update_style, fields.take("h2_residual", []), n_updates
        )
        if not self.updates_directions:
            return keep, None
        head_mix = lift_dense(fields.take("attn2_ev_apply")["head_map"])
        return keep, head_mix.weight[:, 0] * next(factors)


def _projection(tree: Tree, factor: Array | None = None) -> Layer:
    """Lift a layer that can change places with a sum or a switch only because it has no bias."""
    layer = lift_dense(tree, factor=factor)
    require(not layer.bias.any(), "a projection in its repformer has a bias")
    return layer


def _matrices_by_head(tree: Tree, n_heads: int) -> Array:
    """Split a matrix whose columns go through the heads fastest into [heads, inputs, outputs]."""
    layer = _projection(tree)
    return layer.weight.reshape(len(layer.weight), -1, n_heads).transpose(2, 0, 1)


def _fold_values(values: Array, rows_by_head: Array, last: Layer) -> Layer:
    """Multiply each head's matrix of values into that head's rows of the last layer."""
    return replace(last, weight=(values @ rows_by_head).reshape(-1, last.outputs))


def _fold_keys(queries: Array, keys: Array, output: Layer | None) -> Heads:
    """Multiply each head's matrix of keys, and the scale of the logits, into its queries."""
    products = queries @ keys.mT / math.sqrt(keys.shape[-1])
    return Heads(Layer.of_matrix(np.hstack(list(products))), output)
