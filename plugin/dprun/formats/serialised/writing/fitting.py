"""Writes the fitting nets of a term, and its readout."""

from dataclasses import dataclass

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotWriteError
from ....description.info import Output
from ....description.model import Fitting, Term
from ....description.networks import Network
from ...trees import Tree
from ..activations import spell_activation
from ..dpa4.fitting import FITTING_TYPES, NETWORK_TYPE, after_linear
from .local import WrittenDescriptor
from .networks import Trees, collection, with_fixed_inputs, with_other_inputs, with_other_outputs


@dataclass(frozen=True)
class WrittenFitting:
    """The tree of a term's fitting nets, and the statistics that the model around it must have."""

    tree: Tree
    out_bias: Array
    """[types, width]"""
    out_std: Array
    """[types, width]"""


def write_fitting(
    term: Term,
    descriptors: list[WrittenDescriptor],
    trees: Trees,
    *,
    output: Output,
    excluded: list[int],
) -> WrittenFitting:
    """Write the nets of a term. The offsets of an energy are left to `out_bias`.

    `excluded` lists the types that the whole model excludes, for which any net will do.
    """
    n_types = len(term.fittings)
    networks = _networks(term, descriptors, excluded)
    active = [network for network in networks if network is not None]
    vacuums = {fitting.subtract_vacuum for fitting in term.fittings if fitting.scale}
    has_slots_by_type = any(
        selection.by_type for each in term.descriptors for selection in each.selections
    )
    is_mixed = len(set(active)) == len(vacuums) == 1 and not has_slots_by_type
    stored = active[:1] if is_mixed else [network or active[0] for network in networks]

    first = stored[0]
    n_values = first[-1].outputs
    tree = {
        "@class": "Fitting",
        "@version": 4,
        "ntypes": n_types,
        "dim_descrpt": first[0].inputs - term.fparam.size - term.aparam.size,
        "mixed_types": is_mixed,
        "exclude_types": excluded,
        "numb_fparam": term.fparam.size,
        "numb_aparam": term.aparam.size,
        **_nets(stored, trees, ndim=0 if is_mixed else 1, n_types=n_types),
    }
    variables: Tree = {"bias_atom_e": np.zeros((n_types, n_values))}
    for name, parameters in (("fparam", term.fparam), ("aparam", term.aparam)):
        variables[f"{name}_avg"] = parameters.mean if parameters.size else None
        variables[f"{name}_inv_std"] = parameters.inverse_std if parameters.size else None
    tree["@variables"] = variables

    if term.readout is not None:
        return _with_readout(tree, term, output)
    subtracts = [True in vacuums if is_mixed else each.subtract_vacuum for each in term.fittings]
    atom_ener = [0.0 if each else None for each in subtracts] if any(subtracts) else None
    tree = {"type": "ener", "var_name": "energy", "dim_out": 1, "atom_ener": atom_ener} | tree
    offsets = np.array([[fitting.offset] for fitting in term.fittings])
    return WrittenFitting(tree, offsets, np.ones_like(offsets))


def _networks(
    term: Term, descriptors: list[WrittenDescriptor], excluded: list[int]
) -> list[Network | None]:
    """Return each type's net as the file has it, or None if the type is excluded."""
    n_features = sum(descriptor.size for descriptor in term.descriptors)
    is_appended = any(written.to_type_features is not None for written in descriptors)
    folds_types = term.type_features.size > 0 and not is_appended
    subtracts_vacuum = any(fitting.subtract_vacuum for fitting in term.fittings)
    if folds_types and subtracts_vacuum and not term.vacuum_has_type:
        raise CannotWriteError("it has atom_ener and a type embedding that no descriptor appends")

    def new_matrix(matrix: Array) -> Array:
        rest = n_features + (term.type_features.shape[1] if is_appended else 0)
        rows = []
        start = 0
        for descriptor, written in zip(term.descriptors, descriptors, strict=True):
            rows.append(matrix[start : start + descriptor.size] * written.feature_scale)
            start += descriptor.size
            if written.to_type_features is not None:
                rows.append(written.to_type_features @ matrix[n_features:rest])
        return np.vstack([*rows, matrix[rest:]])

    def written_network(fitting: Fitting, kind: int) -> Network:
        network = fitting.network
        if folds_types:
            network = with_fixed_inputs(network, n_features, term.type_features[kind])
        network = with_other_inputs(network, new_matrix)
        if fitting.scale == 1 and term.readout is None:
            return network
        return with_other_outputs(
            network, lambda values: fitting.scale * _for_readout(values, term, descriptors)
        )

    made: dict[object, Network] = {}
    networks: list[Network | None] = []
    for kind, fitting in enumerate(term.fittings):
        key = kind if folds_types else (fitting.network, fitting.scale)
        if kind not in excluded and key not in made:
            made[key] = written_network(fitting, kind)
        networks.append(made.get(key))
    if not made:
        raise CannotWriteError("all of its elements are excluded")
    return networks


def _for_readout(values: Array, term: Term, descriptors: list[WrittenDescriptor]) -> Array:
    """Turn the values of a fitting net, along their last axis, into those of the file's."""
    if term.readout is None or not term.readout.uses_vectors:
        return values
    scales = np.repeat(
        [written.vector_scale for written in descriptors],
        [descriptor.n_vectors for descriptor in term.descriptors],
    )
    if term.readout.form != "triangle":
        scaled: Array = values * scales ** (1 if term.readout.form == "vector" else 2)
        return scaled
    square = np.zeros((*values.shape[:-1], len(scales), len(scales)))
    square[..., *np.tril_indices(len(scales))] = values
    flat: Array = (square * np.outer(scales, scales)).reshape(*values.shape[:-1], -1)
    return flat


def _nets(networks: list[Network], trees: Trees, *, ndim: int, n_types: int) -> Tree:
    """Return the entry "nets", and the options that go with it."""
    if not networks[0][0].is_gated:
        plain: list[Tree | None] = [trees.fitting_net(network) for network in networks]
        nets = collection(plain, "fitting_network", ndim=ndim, n_types=n_types)
        return trees.options(networks[0][:-1]) | {"nets": nets}

    gated: list[Tree | None] = [_gated_net(network, trees) for network in networks]
    return {
        **trees.options(tuple(layer for layer in networks[0] if layer.is_gated)),
        "type": FITTING_TYPES[0],
        "nets": collection(gated, NETWORK_TYPE, ndim=ndim, n_types=n_types),
    }


def _gated_net(network: Network, trees: Trees) -> Tree:
    hidden_layers = tuple(layer for layer in network if layer.is_gated)
    last = network[-1]
    for linear in reversed(network[len(hidden_layers) : -1]):
        last = after_linear(last, linear)
    layers = {f"hidden_layers.{index}.linear": layer for index, layer in enumerate(hidden_layers)}
    variables = {}
    for name, layer in (layers | {"output_layer": last}).items():
        variables[f"{name}.matrix"] = trees.array(layer.weight)
        variables[f"{name}.bias"] = trees.array(layer.bias)
    return {
        "@class": "GLUFittingNet",
        "@version": 1,
        "in_dim": network[0].inputs,
        "out_dim": last.outputs,
        "neuron": [layer.outputs for layer in hidden_layers],
        "activation_function": spell_activation(network[0].activation),
        "precision": trees.precision,
        "bias_out": True,
        "@variables": variables,
    }


def _with_readout(tree: Tree, term: Term, output: Output) -> WrittenFitting:
    readout = term.readout
    assert readout is not None
    ones = np.ones_like(readout.scales)
    vectors = {"embedding_width": sum(descriptor.n_vectors for descriptor in term.descriptors)}
    match output.name:
        case "dipole":
            return WrittenFitting(
                tree | vectors | {"type": "dipole", "var_name": "dipole"}, 0 * ones, ones
            )
        case "polarizability":
            scales = 2 * readout.scales[:, :1]  # The readout has both H and its transpose.
            variables = {"scale": scales, "constant_matrix": np.zeros(len(scales))}
            tree |= vectors | {
                "@version": 5,
                "type": "polar",
                "var_name": "polar",
                "fit_diag": readout.form == "diagonal",
                "shift_diag": True,
                "@variables": tree["@variables"] | variables,
            }
            return WrittenFitting(tree, readout.offsets / np.where(scales, scales, 1), ones)
        case "dos":
            tree |= {"type": "dos", "var_name": "dos", "dim_out": output.width}
            return WrittenFitting(tree, readout.offsets, ones)
        case "property":
            tree |= {
                "@version": 6,
                "type": "property",
                "var_name": output.label,
                "dim_out": output.width,
                "task_dim": output.width,
                "intensive": output.is_intensive,
                "distinguish_types": True,
                "tot_ener_zero": False,
                "layer_name": None,
            }
            return WrittenFitting(tree, readout.offsets, readout.scales)
    raise CannotWriteError(f"it gives a {output.name}, which only PyTorch's formats hold")
