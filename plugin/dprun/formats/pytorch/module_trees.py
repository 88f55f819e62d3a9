"""Joins a training input's options and the arrays of PyTorch modules into the serialised form.

`weights` are nested dictionaries, keyed as the modules name their parts. Options and arrays that
are not known here are passed on, so that the lifter refuses them by name.
"""

from typing import Any

import numpy as np

from ..descriptor_kinds import DEFAULT_DESCRIPTOR, DescriptorKind, descriptor_kind
from ..serialised.activations import NO_ACTIVATION
from ..serialised.fields import Fields
from ..trees import Tree

INNER_BLOCKS = {
    DescriptorKind.SE_A: "sea",
    DescriptorKind.SE_T: "seat",
    DescriptorKind.SE_ATTEN: "se_atten",
}
"""The attribute in which a descriptor's module keeps its options and arrays. se_e2_r has none."""

TRAINING_OPTIONS = """
    data_stat_nbatch data_stat_protect data_bias_nsample srtab_add_bias info model_branch_alias
    finetune_head hessian_mode compress enable_compile bridging_r_inner bridging_r_outer
    shared_dict smin_alpha
"""
"""The options of a model that its serialised form has no use for."""

_DOS_POINTS = 300
# The serialised names of what PyTorch's modules hold.
_LAYER_ARRAYS = {"matrix": "w", "bias": "b"}
_BLOCK_NETWORKS = {"filter_layers": "embeddings", "filter_layers_strip": "embeddings_strip"}


def nest_arrays(state_dict: dict[str, Any], prefix: str) -> Tree:
    """Nest the arrays whose names start with `prefix` by the dots in the rest of their names.

    Empty arrays are left out.
    """
    root: Tree = {}
    for name, array in state_dict.items():
        if name.startswith(prefix) and isinstance(array, np.ndarray) and array.size:
            *parents, leaf = name.removeprefix(prefix).split(".")
            branch = root
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[leaf] = array
    return root


def list_items(weights: Tree) -> list[Any]:
    """Return the items of a list of modules, which are named "0", "1" and so on."""
    return [weights[str(index)] for index in range(len(weights))]


def plain_tree(weights: Any) -> Any:
    """Return the serialised form of a module whose layers are all linear layers or layer norms."""
    if not isinstance(weights, dict):
        return weights
    if "0" in weights:
        return [plain_tree(item) for item in list_items(weights)]
    if "matrix" not in weights:
        return {name: plain_tree(inner) for name, inner in weights.items()}
    is_layer_norm = weights["matrix"].ndim != 2
    return _layer_arrays(weights) if is_layer_norm else _layer_tree(weights)


def _layer_arrays(weights: Tree) -> Tree:
    return {_LAYER_ARRAYS.get(name, name): array for name, array in weights.items()}


def _layer_tree(weights: Tree, activation: str = NO_ACTIVATION, *, resnet: bool = False) -> Tree:
    defaults = {"b": None, "idt": None, "activation_function": activation, "resnet": resnet}
    return defaults | _layer_arrays(weights)


def _network_tree(weights: Tree, activation: str, *, ends_linear: bool = False) -> Tree:
    layers = list_items(weights["layers"])
    trees = [_layer_tree(layer, activation, resnet=True) for layer in layers]
    if ends_linear:
        trees[-1] = _layer_tree(layers[-1])
    return {"layers": trees}


def networks_tree(weights: Tree, activation: str, *, ends_linear: bool = False) -> Tree:
    """Return the serialised form of a collection of networks.

    With `ends_linear`, the last layer of each has neither the activation nor a skip.
    """
    networks = [
        _network_tree(network, activation, ends_linear=ends_linear)
        for network in list_items(weights["networks"])
    ]
    return {"networks": networks}


def _type_embedding_tree(weights: Tree, *, uses_configurations: bool = False) -> Tree:
    """Return a type embedding, whose inputs may be the elements' electron configurations."""
    inner = dict(weights["embedding"])
    network = _network_tree(inner.pop("embedding_net"), NO_ACTIVATION)
    return inner | {"embedding": network, "use_econf_tebd": uses_configurations}


def _block_tree(weights: Tree, activation: str) -> Tree:
    """Return a block's arrays, with its statistics and embedding nets in the serialised form."""
    tree = dict(weights)
    tree["davg"] = tree.pop("mean")
    tree["dstd"] = tree.pop("stddev")
    for module_name, serialised_name in _BLOCK_NETWORKS.items():
        if module_name in tree:
            tree[serialised_name] = networks_tree(tree.pop(module_name), activation)
    return tree


def _message_block_tree(weights: Tree, layers_name: str) -> Tree:
    """Return the block of DPA-2 or DPA-3 that passes messages. It has no embedding nets."""
    tree: Tree = plain_tree(_block_tree(weights, NO_ACTIVATION))
    tree[layers_name] = tree.pop("layers")
    return tree


def descriptor_tree(options: Tree, weights: Tree) -> Tree:
    """Join a descriptor's options, as a training input has them, and its arrays."""
    tree = {name: value for name, value in options.items() if name != "seed"}
    kind = descriptor_kind(tree.setdefault("type", DEFAULT_DESCRIPTOR))
    weights = dict(weights)

    if kind is DescriptorKind.HYBRID:
        members = zip(tree["list"], list_items(weights.pop("descrpt_list")), strict=True)
        return tree | weights | {"list": [descriptor_tree(*member) for member in members]}
    if kind is DescriptorKind.SE_R:
        tree["type_one_side"] = True  # PyTorch's se_e2_r is one-sided whatever its input says.
        return tree | _block_tree(weights, tree["activation_function"])
    if not kind.has_type_embedding:
        block = weights.get(INNER_BLOCKS[kind], weights)  # The backend pt-expt has no inner block.
        return tree | _block_tree(block, tree["activation_function"])

    tree["type_embedding"] = _type_embedding_tree(
        weights.pop("type_embedding"), uses_configurations=tree.get("use_econf_tebd", False)
    )
    if kind is DescriptorKind.DPA2:
        _move_dpa2_blocks(weights, tree)
    elif kind is DescriptorKind.DPA3:
        _move_dpa3_blocks(weights, tree)
    else:
        _move_attention_block(weights, tree)
    return tree | {name: plain_tree(module) for name, module in weights.items()}


def _move_attention_block(weights: Tree, tree: Tree) -> None:
    """Move the block of se_atten out of `weights` and into `tree`."""
    # `dp train` stores every option, but a script that calls the trainer stores only its own.
    if tree["type"] != "se_atten_v2":
        tree.setdefault("tebd_input_mode", "concat")
    tree.setdefault("concat_output_tebd", True)
    tree.setdefault("ln_eps", 1e-5)
    block = weights.pop(INNER_BLOCKS[DescriptorKind.SE_ATTEN])
    tree |= _block_tree(block, tree["activation_function"])
    tree["attention_layers"] = plain_tree(tree.pop("dpa1_attention", {}))
    is_stripped = tree.pop("stripped_type_embedding", None)
    if is_stripped is not None:
        tree["tebd_input_mode"] = "strip" if is_stripped else "concat"


def _move_dpa2_blocks(weights: Tree, tree: Tree) -> None:
    """Move the blocks of DPA-2 out of `weights` and into `tree`."""
    tree["repinit_args"] = tree.pop("repinit")
    tree["repformer_args"] = tree.pop("repformer")
    for name in ("repinit", "repinit_three_body"):
        if name in weights:
            activation = tree["repinit_args"]["activation_function"]
            tree[f"{name}_variable"] = _block_tree(weights.pop(name), activation)
    tree["repformers_variable"] = _message_block_tree(weights.pop("repformers"), "repformer_layers")
    # If there are weights of this name, they replace the identity.
    tree["g1_shape_tranform"] = {"@class": "Identity"}


def _move_dpa3_blocks(weights: Tree, tree: Tree) -> None:
    """Move the blocks of DPA-3 out of `weights` and into `tree`."""
    tree["repflow_args"] = tree.pop("repflow")
    tree["repflow_variable"] = _message_block_tree(weights.pop("repflows"), "repflow_layers")
    for name in ("chg_embedding", "spin_embedding"):
        if name in weights:
            tree[name] = _type_embedding_tree(weights.pop(name))


def fitting_tree(options: Tree, weights: Tree) -> Tree:
    """Join a fitting net's options and arrays."""
    fields = Fields(options, "fitting net")
    fields.ignore("seed")
    weights = dict(weights)
    weights.pop("default_fparam_tensor", None)
    activation = fields.take("activation_function", "tanh")
    networks = networks_tree(weights.pop("filter_layers"), activation, ends_linear=True)
    defaults: Tree = {"numb_fparam": 0, "numb_aparam": 0}
    if options.get("type") == "dos":
        defaults["dim_out"] = fields.take("numb_dos", _DOS_POINTS)
    if options.get("type") == "property":
        defaults["dim_out"] = fields.take("task_dim", 1)
        defaults["var_name"] = fields.take("property_name")
    return defaults | fields.rest() | {"nets": networks, "@variables": weights}
