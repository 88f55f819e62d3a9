"""Lifts the fitting nets of a serialised model."""

from dataclasses import replace

from ..._base.arrays import Array
from ..._base.errors import CannotLiftError
from ...description.model import NO_PARAMETERS, Fitting, Parameters
from ...description.networks import Network
from ..common import with_inputs_in_order
from .descriptors.local import LiftedDescriptor
from .dpa4.fitting import NETWORK_TYPE, lift_gated_network
from .fields import Fields
from .networks import lift_networks

# In a description, a fitting net takes all descriptors before any features of the centre's type.
_DESCRIPTOR_RANK = 0
_TYPE_FEATURES_RANK = 1


def lift_parameters(fields: Fields, name: str) -> Parameters:
    """Lift the normalisation of the parameter `name`, which is "fparam" or "aparam"."""
    mean = fields.take(f"{name}_avg", None)
    inverse_std = fields.take(f"{name}_inv_std", None)
    return Parameters(mean, inverse_std) if fields.take(f"numb_{name}") else NO_PARAMETERS


def lift_aparam(fields: Fields) -> tuple[Parameters, int]:
    """Lift the aparam that the nets see, and count the values that are taken but not seen."""
    if not fields.take("use_aparam_as_mask", False):
        return lift_parameters(fields, "aparam"), 0
    fields.ignore("aparam_avg aparam_inv_std")
    return NO_PARAMETERS, int(fields.take("numb_aparam"))


def lift_fittings(
    fields: Fields, descriptors: list[LiftedDescriptor], offsets: Array
) -> tuple[Fitting, ...]:
    """Lift the fitting of each type, with its offset, for the descriptors that feed it."""
    fields.expect("@version", 1, 2, 3, 4, 5, 6)
    fields.expect("spin", None)
    fields.expect("tot_ener_zero", False)
    fields.ignore("@class ntypes dim_descrpt neuron resnet_dt activation_function precision rcond")
    fields.ignore("type_map trainable layer_name dim_case_embd")

    n_types = len(offsets)
    excluded = fields.take("exclude_types", [])
    networks = _lift_fitting_nets(fields, descriptors, excluded)

    # Once any type has an atom_ener, so have those beyond that list and those that share its net.
    listed = [energy is not None for energy in fields.take("atom_ener", None) or []]
    subtracts_vacuum = [any(listed)] * n_types
    if fields.take("mixed_types", False):
        networks = networks * n_types
    else:
        subtracts_vacuum[: len(listed)] = listed

    fittings = []
    for atom_type, (network, bias) in enumerate(zip(networks, offsets, strict=True)):
        if atom_type in excluded:
            fitting = Fitting(network, scale=0.0, offset=0.0, subtract_vacuum=False)
        else:
            fitting = Fitting(
                network, scale=1.0, offset=float(bias), subtract_vacuum=subtracts_vacuum[atom_type]
            )
        fittings.append(fitting)
    return tuple(fittings)


def _lift_fitting_nets(
    fields: Fields, descriptors: list[LiftedDescriptor], excluded: list[int]
) -> list[Network]:
    """Lift the networks, with the inputs that a description gives them."""
    runs = _input_runs(descriptors)
    collection = fields.take("nets")
    case_embedding = fields.take("case_embd", None)
    case_modulates = fields.take("case_film_embd", False)
    if collection.get("network_type") == NETWORK_TYPE:
        case = case_embedding if case_modulates else None
        stored: list[Network | None] = [
            lift_gated_network(tree, case) for tree in collection["networks"]
        ]
    else:
        stored = lift_networks(collection)
    # A model that was converted from TensorFlow has no net for an excluded type, so any will do.
    spare = next(filter(None, stored), None)
    filled = [net or (spare if kind in excluded else None) for kind, net in enumerate(stored)]
    networks = [with_inputs_in_order(network, runs) for network in filled if network]
    if case_embedding is None or case_modulates:
        return networks
    return [_with_fixed_inputs(network, case_embedding) for network in networks]


def _input_runs(descriptors: list[LiftedDescriptor]) -> list[tuple[int, int]]:
    """Return the width of each run of a stored net's inputs, and its rank in a description."""
    runs = []
    for lifted in descriptors:
        runs.append((lifted.descriptor.size, _DESCRIPTOR_RANK))
        if lifted.type_features is not None:
            runs.append((lifted.type_features.shape[1], _TYPE_FEATURES_RANK))
    return runs


def _with_fixed_inputs(network: Network, values: Array) -> Network:
    """Move a network's last inputs, which always have these values, into its first bias."""
    first = network[0]
    if first.skip:
        raise CannotLiftError("its fitting net has dim_case_embd and a skip on the first layer")
    n_fixed = len(values)
    bias = first.bias + values @ first.weight[-n_fixed:]
    return (replace(first, weight=first.weight[:-n_fixed], bias=bias), *network[1:])
