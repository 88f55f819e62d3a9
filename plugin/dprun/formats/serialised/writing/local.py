"""Writes the descriptors whose slots go by type, and what all descriptors share."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotWriteError
from ....description.descriptors import Environment, Function, PairDescriptor, TripletDescriptor
from ....description.networks import LINEAR, Layer, Network
from ....description.quintic import QuinticTable
from ...descriptor_kinds import DescriptorKind
from ...trees import Tree
from .networks import Trees, with_fixed_inputs, with_other_outputs

# Cutoffs that are closer than this, in Å, differ only by the rounding of float64.
_SAME_CUTOFF = 1e-12


@dataclass(frozen=True)
class WrittenDescriptor:
    """A descriptor's tree, and how its results differ from those of the description."""

    tree: Tree
    to_type_features: Array | None = None
    """If the tree appends its type embedding, the matrix from that to the term's type features."""
    feature_scale: float = 1.0
    """What its features must be multiplied by."""
    vector_scale: float = 1.0
    """What its vectors must be multiplied by."""


def listed_pairs(mask: Array) -> Any:
    """Return the pairs of types for which a symmetric mask is True, each of them once."""
    return np.argwhere(np.triu(mask)).tolist()


def radii(environment: Environment, prefix: str = "") -> Tree:
    # TensorFlow rounds the width of the switch. Moving the cutoff by as much makes up for it.
    rcut = environment.rcut_smth + environment.switch_width
    if abs(rcut - environment.selection.rcut) < _SAME_CUTOFF:
        rcut = environment.selection.rcut
    return {f"{prefix}rcut": rcut, f"{prefix}rcut_smth": environment.rcut_smth}


def statistics(environment: Environment, trees: Trees, columns: int = 4) -> Tree:
    """Return the entries that normalise the rows. Their arrays are [types, slots, columns]."""
    n_slots = sum(environment.selection.sel)

    def for_each_slot(rows: Array) -> Array:
        return trees.array(np.repeat(rows[:, None, :columns], n_slots, axis=1))

    mean = np.zeros_like(environment.std)
    mean[:, 0] = environment.mean
    return {
        "env_mat": radii(environment) | {"protection": environment.protection},
        "@variables": {"davg": for_each_slot(mean), "dstd": for_each_slot(environment.std)},
    }


def descriptor_header(kind: DescriptorKind, environment: Environment, version: int = 2) -> Tree:
    return {
        "@class": "Descriptor",
        "@version": version,
        "type": kind.usual_name,
        "exclude_types": listed_pairs(environment.muted),
        "env_protection": environment.protection,
    }


def net_or_origin(function: Function) -> Network | None:
    return function.origin if isinstance(function, QuinticTable) else function


def net_for(function: Function, family: str) -> Network:
    """Return the net of a function, for a descriptor in which DeePMD-kit would ignore a table."""
    network = net_or_origin(function)
    if network is None:
        raise CannotWriteError(
            f"its {family} has only compressed tables, and DeePMD-kit would run its nets. Use the "
            "uncompressed file"
        )
    return network


def tables_tree(tables: list[QuinticTable]) -> Tree:
    """Return the variables of a descriptor's entry "compress"."""
    return {
        "compress_data": [
            table.coefficients.reshape(len(table.coefficients), -1) for table in tables
        ],
        "compress_info": [np.array(table.layout, table.coefficients.dtype) for table in tables],
    }


def stand_in_options(function: Function, trees: Trees) -> Tree:
    """Return the options of a function's net. Of a net that is lost, only the width is known."""
    if isinstance(function, QuinticTable) and function.origin is None:
        return trees.options(()) | {"neuron": [function.coefficients.shape[1]]}
    return trees.options(net_for(function, "descriptor"))


def write_pairs_by_type(descriptor: PairDescriptor, trees: Trees) -> WrittenDescriptor:
    """Write se_e2_a or se_e2_r."""
    environment = descriptor.environment
    n_types = environment.n_types
    which = descriptor.which[:, :n_types]
    has_embedding = descriptor.type_inputs is not None or descriptor.gate is not None
    is_one_sided = bool((which == which[0]).all()) and not has_embedding
    if not (descriptor.axis or is_one_sided):
        raise CannotWriteError("its se_e2_r is two-sided, which only TensorFlow runs")

    centres = range(1 if is_one_sided else n_types)
    functions = [
        _function_of(descriptor, centre, neighbour)
        for neighbour, centre in product(range(n_types), centres)
    ]
    tables = [function for function in functions if isinstance(function, QuinticTable)]
    is_compressed = len(tables) == len(functions)
    kind = DescriptorKind.SE_A if descriptor.axis else DescriptorKind.SE_R
    networks = [
        net_or_origin(function) if is_compressed else net_for(function, kind.usual_name)
        for function in functions
    ]
    tree = {
        **descriptor_header(kind, environment, version=3 if is_compressed else 2),
        **radii(environment),
        **stand_in_options(functions[0], trees),
        **statistics(environment, trees, columns=4 if descriptor.axis else 1),
        "sel": list(environment.selection.sel),
        "type_one_side": is_one_sided,
        "embeddings": trees.embedding_nets(
            networks, ndim=1 if is_one_sided else 2, n_types=n_types
        ),
    }
    if descriptor.axis:
        tree["axis_neuron"] = descriptor.axis
    if is_compressed:
        tree["compress"] = {"@variables": tables_tree(tables)}
    return WrittenDescriptor(tree)


def _function_of(descriptor: PairDescriptor, centre: int, neighbour: int) -> Function:
    """Return the function of one pair, with any type embedding as a part of it."""
    index = descriptor.which[centre, neighbour]
    if index < 0:
        return _times(descriptor.functions[0], np.zeros(descriptor.channels))
    function: Function = descriptor.functions[index]
    if descriptor.type_inputs is not None:
        assert not isinstance(function, QuinticTable)
        function = with_fixed_inputs(function, 1, descriptor.type_inputs[centre, neighbour])
    if descriptor.gate is None:
        return function
    if descriptor.gate.fade.kind != "none":
        raise CannotWriteError("it has slots by type, and a type embedding that fades")
    return _times(function, 1 + descriptor.gate.values[centre, neighbour])


def _times(function: Function, factors: Array) -> Function:
    """Return a function whose channels are multiplied by some factors."""
    if isinstance(function, QuinticTable):
        coefficients = (function.coefficients * factors[:, None]).astype(
            function.coefficients.dtype
        )
        origin = function.origin and with_other_outputs(function.origin, lambda y: y * factors)
        return replace(function, coefficients=coefficients, origin=origin)
    if not factors.any():
        return _zeros_like(function)
    return with_other_outputs(function, lambda outputs: outputs * factors)


def _zeros_like(network: Network) -> Network:
    return tuple(Layer(0 * layer.weight, 0 * layer.bias, LINEAR) for layer in network)


def write_triplets_by_type(descriptor: TripletDescriptor, trees: Trees) -> WrittenDescriptor:
    """Write se_e3."""
    environment = descriptor.environment
    n_types = environment.n_types
    networks = [net_for(function, "se_e3") for function in descriptor.functions]
    stored: list[Network | None] = [
        networks[index] if index >= 0 else _zeros_like(networks[0])
        for index in descriptor.which.T.ravel()
    ]
    tree = {
        **descriptor_header(DescriptorKind.SE_T, environment),
        **radii(environment),
        **trees.options(networks[0]),
        **statistics(environment, trees),
        "sel": list(environment.selection.sel),
        "embeddings": trees.embedding_nets(stored, ndim=2, n_types=n_types),
    }
    return WrittenDescriptor(tree)
