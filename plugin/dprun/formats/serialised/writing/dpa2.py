"""Writes DPA-2. Its heads get matrices of keys and of values that change nothing."""

import math
from dataclasses import replace

import numpy as np

from ...._base.arrays import Array
from ....description.dpa2 import Dpa2Descriptor, EdgeUpdate, Heads, NodeUpdate
from ...descriptor_kinds import DescriptorKind
from ...trees import Tree
from ..activations import spell_activation
from .attention import TypedFunction
from .dpa2_residuals import with_whole_features
from .local import WrittenDescriptor, descriptor_header, net_for, radii, statistics
from .networks import Trees
from .type_pairs import TypeEmbedding


def write_dpa2(descriptor: Dpa2Descriptor, type_features: Array, trees: Trees) -> WrittenDescriptor:
    """Write a descriptor that appends `type_features`, [types, width], unless they are empty."""
    descriptor, units = with_whole_features(descriptor)
    pairs = descriptor.pairs
    pairs = replace(pairs, functions=(net_for(pairs.functions[0], "DPA-2"),))
    two_body = TypedFunction.of_pairs(pairs)
    needed = [type_features, two_body.net.first, two_body.net.second]
    three_body = None
    if (triplets := descriptor.triplets) is not None:
        three_body = TypedFunction.of(triplets.network, triplets.type_inputs, triplets.gate)
        needed += [three_body.net.first, three_body.net.second]
    if descriptor.type_offsets is not None:
        needed.append(descriptor.type_offsets)
    embedding = TypeEmbedding(*needed)

    repinit = {
        **radii(pairs.environment),
        **two_body.options(embedding, trees),
        "nsel": pairs.environment.selection.sel[0],
        "axis_neuron": pairs.axis,
        "tebd_dim": embedding.width,
        "tebd_input_mode": two_body.mode,
        "type_one_side": False,
        "use_three_body": triplets is not None,
    }
    del repinit["precision"]
    merge = descriptor.merge
    tree = {
        **descriptor_header(DescriptorKind.DPA2, descriptor.environment, version=3),
        **_repformer(descriptor, trees),
        "ntypes": descriptor.n_types,
        "precision": trees.precision,
        "smooth": True,
        "concat_output_tebd": type_features.size > 0,
        "add_tebd_to_repinit_out": descriptor.type_offsets is not None,
        "use_tebd_bias": False,
        "type_embedding": trees.type_embedding(embedding.values),
        "g1_shape_tranform": trees.linear(merge)
        if merge
        else {"@class": "Identity", "@version": 1},
        "repinit_args": repinit,
        "repinit_variable": two_body.nets(embedding, trees) | statistics(pairs.environment, trees),
    }
    if descriptor.type_offsets is not None:
        tree["tebd_transform"] = trees.matrix(embedding.picking(descriptor.type_offsets))
    if triplets is not None and three_body is not None:
        repinit |= radii(triplets.environment, "three_body_")
        repinit["three_body_sel"] = triplets.environment.selection.sel[0]
        repinit["three_body_neuron"] = three_body.options(embedding, trees)["neuron"]
        nets = three_body.nets(embedding, trees)
        tree["repinit_three_body_variable"] = nets | statistics(triplets.environment, trees)
    return WrittenDescriptor(
        tree,
        embedding.picking(type_features) if type_features.size else None,
        feature_scale=units.nodes,
        vector_scale=units.edges * units.directions,
    )


def _repformer(descriptor: Dpa2Descriptor, trees: Trees) -> Tree:
    environment = descriptor.environment
    n_slots = environment.selection.sel[0]
    options = _layer_options(descriptor)

    def layer_tree(nodes: NodeUpdate, edges: EdgeUpdate | None) -> Tree:
        node_layers, node_factors = _node_update(nodes, trees)
        tree = {
            "@class": "RepformerLayer",
            "@version": 2,
            **options,
            **node_layers,
            "sel": n_slots,
            "ntypes": descriptor.n_types,
            "smooth": True,
            "precision": trees.precision,
            "update_chnnl_2": edges is not None,
        }
        factors = {"g1_residual": node_factors, "g2_residual": [], "h2_residual": []}
        if edges is None:
            tree |= dict.fromkeys(("update_g2_has_g1g1", "update_g2_has_attn", "update_h2"), False)
        else:
            edge_layers, factors["g2_residual"] = _edge_update(edges, trees)
            tree |= edge_layers
            if edges.direction_heads is not None:
                factors["h2_residual"] = [trees.array(np.ones(1))]
        return tree | {"@variables": factors}

    return {
        "repformer_args": {
            **options,
            "nsel": n_slots,
            "nlayers": len(descriptor.layers),
            "direct_dist": descriptor.uses_distance,
        },
        "repformers_variable": {
            **statistics(environment, trees),
            "g2_embd": trees.linear(descriptor.edge_start),
            "repformer_layers": [layer_tree(*layer) for layer in descriptor.layers],
        },
    }


def _layer_options(descriptor: Dpa2Descriptor) -> Tree:
    """Return the options that all layers share."""
    nodes, edges = descriptor.layers[0]
    edge = descriptor.edge_start.outputs
    return {
        **radii(descriptor.environment),
        "g1_dim": descriptor.size,
        "g2_dim": edge,
        "axis_neuron": descriptor.axis,
        "activation_function": spell_activation(descriptor.activation),
        "update_style": "res_residual",
        "use_sqrt_nnei": descriptor.normaliser != descriptor.environment.selection.sel[0],
        "g1_out_conv": not nodes.mixes_convolution,
        "g1_out_mlp": nodes.own is not None,
        "update_g1_has_conv": nodes.convolution is not None,
        "update_g1_has_drrd": nodes.symmetrises_neighbours,
        "update_g1_has_grrg": nodes.symmetrises_edges,
        "update_g1_has_attn": nodes.attention is not None,
        "attn1_hidden": descriptor.size,
        "attn1_nhead": nodes.attention.count if nodes.attention else 1,
        "update_g2_has_g1g1": bool(edges and edges.product),
        "update_g2_has_attn": bool(edges and edges.norm),
        "update_h2": edges is not None and edges.direction_heads is not None,
        "attn2_hidden": edge,
        "attn2_nhead": edges.attention.count if edges and edges.attention else 1,
        "attn2_has_gate": bool(edges and edges.gated),
        "ln_eps": edges.norm.epsilon if edges and edges.norm else None,
    }


def _node_update(update: NodeUpdate, trees: Trees) -> tuple[Tree, list[Array]]:
    """Return the layers of an update by name, and their factors in the order of the file."""
    layers = {"linear1": trees.linear(update.mixed)}
    weighted = []
    if update.own is not None:
        layers["g1_self_mlp"] = trees.linear(update.own)
        weighted.append(update.own)
    if update.convolution is not None:
        layers["proj_g1g2"] = trees.matrix(update.convolution.weight)
        if not update.mixes_convolution:
            weighted.append(update.convolution)
    weighted.append(update.mixed)
    if (heads := update.attention) is not None and heads.output is not None:
        identities = _identities(heads)
        layers["loc_attn"] = _attention_header("LocalAtten", heads, trees) | {
            "hidden_dim": heads.queries.inputs,
            "smooth": True,
            "mapq": trees.matrix(_heads_fastest(_queries(heads))),
            "mapkv": trees.matrix(
                _heads_fastest(np.concatenate([identities, identities], axis=-1))
            ),
            "head_map": trees.linear(heads.output),
        }
        weighted.append(heads.output)
    return layers, list(map(trees.factors, weighted))


def _edge_update(update: EdgeUpdate, trees: Trees) -> tuple[Tree, list[Array]]:
    """Return the layers of an update by name, and their factors in the order of the file."""
    layers = {"linear2": trees.linear(update.own)}
    factors = [trees.factors(update.own)]
    if update.product is not None:
        layers["proj_g1g1g2"] = trees.matrix(update.product.weight)
        factors.append(trees.factors(update.product))
    if (heads := update.attention) is None:
        return layers, factors

    width = heads.queries.inputs
    identities = _identities(heads)
    layers["attn2g_map"] = _attention_header("Atten2Map", heads, trees) | {
        "hidden_dim": width,
        "has_gate": update.gated,
        "smooth": True,
        "mapqk": trees.matrix(_heads_fastest(np.concatenate([_queries(heads), identities]))),
    }
    if update.norm is not None and heads.output is not None:
        rows = heads.output.weight.reshape(heads.count, width, width).swapaxes(0, 1)
        layers["attn2_mh_apply"] = _attention_header("Atten2MultiHeadApply", heads, trees) | {
            "mapv": trees.matrix(_heads_fastest(identities)),
            "head_map": trees.linear(replace(heads.output, weight=rows.reshape(-1, width))),
        }
        layers["attn2_lm"] = trees.norm(update.norm)
        factors.append(trees.array(np.ones(width)))
    if update.direction_heads is not None:
        layers["attn2_ev_apply"] = _attention_header("Atten2EquiVarApply", heads, trees) | {
            "head_map": trees.matrix(update.direction_heads[:, None])
        }
    return layers, factors


def _attention_header(name: str, heads: Heads, trees: Trees) -> Tree:
    return {
        "@class": name,
        "@version": 1,
        "input_dim": heads.queries.inputs,
        "head_num": heads.count,
        "precision": trees.precision,
    }


def _queries(heads: Heads) -> Array:
    """Return the matrices [heads, width, width], without the scale that a file's logits get."""
    matrices: Array = np.stack(np.hsplit(heads.queries.weight, heads.count)) * math.sqrt(
        heads.queries.inputs
    )
    return matrices


def _identities(heads: Heads) -> Array:
    return np.tile(np.eye(heads.queries.inputs), (heads.count, 1, 1))


def _heads_fastest(matrices: Array) -> Array:
    """Join matrices [heads, inputs, outputs] so that the columns go through the heads fastest."""
    return matrices.transpose(1, 2, 0).reshape(matrices.shape[1], -1)
