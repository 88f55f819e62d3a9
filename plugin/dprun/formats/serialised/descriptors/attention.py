"""Lifts se_atten, with or without attention layers, from a serialised model."""

import numpy as np

from ...._base.arrays import Array
from ....description.attention import AttentionDescriptor, AttentionLayer
from ....description.checks import require
from ....description.descriptors import Fade
from ....description.networks import LINEAR, Layer
from ...trees import Tree
from ..fields import Fields
from ..networks import lift_dense, lift_layer_norm
from .local import LiftedDescriptor, lift_mixed_pairs, lift_type_embedding

# PyTorch puts this floor under the length of a vector that it normalises.
LEAST_LENGTH = 1e-12


def lift_se_atten(fields: Fields, hidden: Array) -> LiftedDescriptor:
    """Lift se_atten. Without attention layers it is a plain pair descriptor."""
    fields.expect("lmax", 1)
    fields.ignore("attn trainable_ln tebd_dim")
    embedding = lift_type_embedding(fields.take("type_embedding"), len(hidden))
    type_features = embedding[:-1] if fields.take("concat_output_tebd") else None
    smooth = fields.take("smooth_type_embedding", True)  # se_atten_v2 lacks the option.
    pairs = lift_mixed_pairs(fields, hidden, embedding, smooth=smooth)

    n_layers = fields.take("attn_layer", 0)
    if not n_layers:
        fields.ignore("attn_dotr attn_mask attention_layers scaling_factor normalize")
        fields.ignore("temperature ln_eps")
        return LiftedDescriptor(pairs, type_features)

    fields.expect("attn_mask", False)
    settings = {
        "smooth": smooth,
        "dotr": fields.take("attn_dotr"),
        "normalize": fields.take("normalize"),
        "scaling_factor": fields.take("scaling_factor"),
        "temperature": fields.take("temperature", None),
    }
    epsilon = fields.take("ln_eps")
    layer_trees = fields.take("attention_layers")["attention_layers"]
    require(len(layer_trees) == n_layers, "attention layers are missing")
    descriptor = AttentionDescriptor(
        pairs=pairs,
        layers=tuple(_lift_layer(tree, settings, epsilon) for tree in layer_trees),
        fade=Fade("switch" if smooth else "none"),
        least_length=LEAST_LENGTH,
    )
    return LiftedDescriptor(descriptor, type_features)


def _lift_layer(tree: Tree, settings: Tree, epsilon: float | None) -> AttentionLayer:
    """Lift an attention layer. Where it repeats the descriptor's `settings`, they must agree."""
    with (
        Fields(tree, "attention layer") as outer,
        Fields(outer.take("attention_layer"), "attention layer") as fields,
    ):
        for name, value in settings.items():
            fields.expect(name, value)
        fields.expect("num_heads", 1)
        outer.ignore_settings()
        fields.ignore_settings()

        output = lift_dense(fields.take("out_proj"))
        scale = settings["temperature"]
        if scale is None:
            scale = (len(output.weight) * settings["scaling_factor"]) ** -0.5
        return AttentionLayer(
            projections=_split_projections(lift_dense(fields.take("in_proj"))),
            output=output,
            norm=lift_layer_norm(outer.take("attn_layer_norm"), epsilon),
            scale=float(scale),
            normalises=bool(settings["normalize"]),
            angular=bool(settings["dotr"]),
        )


def _split_projections(joined: Layer) -> tuple[Layer, ...]:
    """Split the layer that gives queries, keys and values side by side into one for each."""
    weights = np.hsplit(joined.weight, 3)
    biases = np.hsplit(joined.bias, 3)
    return tuple(Layer(weight, bias, LINEAR) for weight, bias in zip(weights, biases, strict=True))
