"""Writes se_atten, with or without attention layers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotWriteError
from ....description.attention import AttentionDescriptor, AttentionLayer
from ....description.descriptors import Fade, Function, Gate, PairDescriptor
from ....description.networks import LINEAR, Layer
from ....description.quintic import QuinticTable
from ...descriptor_kinds import DescriptorKind
from ...trees import Tree
from ..descriptors.attention import LEAST_LENGTH
from .local import (
    WrittenDescriptor,
    descriptor_header,
    net_for,
    net_or_origin,
    radii,
    stand_in_options,
    statistics,
    tables_tree,
)
from .networks import Trees, with_other_inputs
from .type_pairs import PairNet, TypeEmbedding


@dataclass(frozen=True)
class TypedFunction:
    """An embedding function that all types share, and the net by which the types enter."""

    function: Function
    net: PairNet
    """The function itself, with its further inputs; or the net of the gate, if it is stripped."""
    is_stripped: bool

    @classmethod
    def of(cls, function: Function, type_inputs: Array | None, gate: Gate | None) -> Self:
        """Take arrays over pairs that are in the order of `type_pairs.py`."""
        if gate is not None and type_inputs is None:
            return cls(function, PairNet.of_gate(gate), is_stripped=True)
        if gate is None and type_inputs is not None:
            network = net_for(function, "descriptor")
            return cls(function, PairNet.of_inputs(network, type_inputs), is_stripped=False)
        raise CannotWriteError("all types share its slots, but it has not just one type embedding")

    @classmethod
    def of_pairs(cls, pairs: PairDescriptor) -> Self:
        if len(pairs.functions) > 1 or pairs.which.any():
            raise CannotWriteError("all types share its slots, but not its embedding net")
        is_smooth = pairs.gate is not None and pairs.gate.fade.kind != "none"
        if pairs.environment.mean.any() and not is_smooth:
            raise CannotWriteError(
                "with set_davg_zero off and no smooth stripped type embedding, its empty slots "
                "would take the type of the structure's first atom"
            )

        def by_neighbour(values: Array) -> Array:
            return values[:, :-1].swapaxes(0, 1)

        return cls.of(
            pairs.functions[0],
            None if pairs.type_inputs is None else by_neighbour(pairs.type_inputs),
            pairs.gate and replace(pairs.gate, values=by_neighbour(pairs.gate.values)),
        )

    @property
    def mode(self) -> str:
        return "strip" if self.is_stripped else "concat"

    def options(self, embedding: TypeEmbedding, trees: Trees) -> Tree:
        if self.is_stripped:
            return stand_in_options(self.function, trees)
        return trees.options(embedding.network_of(self.net))

    def nets(self, embedding: TypeEmbedding, trees: Trees) -> Tree:
        n_types = len(embedding.values)
        of_types = trees.embedding_nets([embedding.network_of(self.net)], ndim=0, n_types=n_types)
        if not self.is_stripped:
            return {"embeddings": of_types}
        plain = trees.embedding_nets([net_or_origin(self.function)], ndim=0, n_types=n_types)
        return {"embeddings": plain, "embeddings_strip": of_types}


def is_smooth(*fades: Fade) -> bool:
    """Tell whether the parts of a descriptor fade with the switch. One option sets them all."""
    kinds = {fade.kind for fade in fades}
    if "cubic" in kinds:
        raise CannotWriteError(
            "its smooth_type_embedding is that of TensorFlow, which fades by another formula"
        )
    if len(kinds) > 1:
        raise CannotWriteError("only some parts of its descriptor are smooth")
    return kinds != {"none"}


def write_se_atten(
    descriptor: PairDescriptor | AttentionDescriptor, type_features: Array, trees: Trees
) -> WrittenDescriptor:
    """Write a descriptor that appends `type_features`, [types, width], unless they are empty."""
    layers: tuple[AttentionLayer, ...] = ()
    fades = []
    if isinstance(descriptor, AttentionDescriptor):
        fades.append(descriptor.fade)
        descriptor = _with_the_usual_floor(descriptor)
        pairs = descriptor.pairs
        layers = descriptor.layers
    else:
        pairs = descriptor
    if pairs.gate is not None:
        fades.append(pairs.gate.fade)
    smooth = is_smooth(*fades)

    environment = pairs.environment
    typed = TypedFunction.of_pairs(pairs)
    embedding = TypeEmbedding(type_features, typed.net.first, typed.net.second)
    tree = {
        **descriptor_header(DescriptorKind.SE_ATTEN, environment),
        **radii(environment),
        **statistics(environment, trees),
        **typed.options(embedding, trees),
        **typed.nets(embedding, trees),
        **_attention_entries(pairs, layers, trees, smooth=smooth),
        "ntypes": environment.n_types,
        "sel": list(environment.selection.sel),
        "axis_neuron": pairs.axis,
        "tebd_dim": embedding.width,
        "tebd_input_mode": typed.mode,
        "type_one_side": False,
        "smooth_type_embedding": smooth,
        "set_davg_zero": not environment.mean.any(),
        "concat_output_tebd": type_features.size > 0,
        "use_tebd_bias": False,
        "type_embedding": trees.type_embedding(embedding.values),
    }
    if isinstance(typed.function, QuinticTable):
        assert pairs.gate is not None
        if layers:
            raise CannotWriteError("it has both a compressed table and attention layers")
        # The last centre and the last neighbour stand for empty slots.
        gates = np.pad(pairs.gate.values, ((0, 1), (0, 0), (0, 0))).reshape(-1, pairs.channels)
        variables = tables_tree([typed.function]) | {"type_embd_data": trees.array(gates)}
        tree |= {"@version": 3, "compress": {"geo_compress": True, "@variables": variables}}
    return WrittenDescriptor(tree, embedding.picking(type_features) if type_features.size else None)


def _with_the_usual_floor(descriptor: AttentionDescriptor) -> AttentionDescriptor:
    """Return the same function with a file's floor under the length of a direction.

    TensorFlow's is higher, which shows just inside the cutoff. So the rows shrink by the ratio of
    the floors, and the first and the last layer make up for that.
    """
    ratio = descriptor.least_length / LEAST_LENGTH
    if ratio == 1 or not descriptor.layers:
        return descriptor

    def for_smaller_rows(matrix: Array) -> Array:
        return np.vstack([ratio * matrix[:1].astype(np.float64), matrix[1:]])

    pairs = descriptor.pairs
    environment = replace(pairs.environment, std=pairs.environment.std * ratio)
    network = with_other_inputs(net_for(pairs.functions[0], "DPA-1"), for_smaller_rows)
    *earlier, last = descriptor.layers
    norm = replace(last.norm, scale=last.norm.scale * ratio, shift=last.norm.shift * ratio)
    return replace(
        descriptor,
        pairs=replace(pairs, environment=environment, functions=(network,)),
        layers=(*earlier, replace(last, norm=norm)),
        least_length=LEAST_LENGTH,
    )


def _attention_entries(
    pairs: PairDescriptor, layers: tuple[AttentionLayer, ...], trees: Trees, *, smooth: bool
) -> Tree:
    """Return the descriptor's entries about attention. Each level repeats the options."""
    if any(layer.ignores_self for layer in layers):
        raise CannotWriteError("its attention has attn_mask, which only TensorFlow runs")
    hidden = layers[0].output.inputs if layers else pairs.channels
    is_angular = all(layer.angular for layer in layers)
    options = {
        "scaling_factor": 1.0,
        "normalize": all(layer.normalises for layer in layers),
        "temperature": layers[0].scale if layers else None,
    }
    inner_options = options | {
        "nnei": pairs.environment.selection.sel[0],
        "embed_dim": pairs.channels,
        "hidden_dim": hidden,
        "dotr": is_angular,
        "do_mask": False,
        "precision": trees.precision,
    }
    norm_options = {"ln_eps": layers[0].norm.epsilon if layers else 1e-5}

    def layer_tree(layer: AttentionLayer) -> Tree:
        weight = np.hstack([projection.weight for projection in layer.projections])
        bias = np.hstack([projection.bias for projection in layer.projections])
        attention = {
            "smooth": smooth,
            "in_proj": trees.layer(Layer(weight, bias, LINEAR)),
            "out_proj": trees.layer(layer.output),
        }
        return {
            **inner_options,
            **norm_options,
            "attention_layer": inner_options | attention,
            "attn_layer_norm": trees.norm(layer.norm),
        }

    return {
        **options,
        **norm_options,
        "attn": hidden,
        "attn_layer": len(layers),
        "attn_dotr": is_angular,
        "attn_mask": False,
        "attention_layers": {
            "@class": "NeighborGatedAttention",
            "@version": 1,
            **inner_options,
            **norm_options,
            "layer_num": len(layers),
            "attention_layers": list(map(layer_tree, layers)),
        },
    }
