"""Lifts a serialised model's descriptor, of any kind."""

from dataclasses import replace

import numpy as np

from ...._base.arrays import Array
from ...._base.errors import CannotLiftError
from ....description.attention import AttentionDescriptor
from ....description.descriptors import LocalDescriptor, SlottedDescriptor
from ....description.info import Selection
from ...descriptor_kinds import DEFAULT_DESCRIPTOR, DescriptorKind, descriptor_kind
from ...trees import Tree
from ..fields import Fields
from .attention import lift_se_atten
from .dpa2 import lift_dpa2
from .dpa3 import lift_dpa3
from .local import LiftedDescriptor, lift_se_a, lift_se_r, lift_se_t

_LIFTERS = {
    DescriptorKind.SE_A: lift_se_a,
    DescriptorKind.SE_R: lift_se_r,
    DescriptorKind.SE_T: lift_se_t,
    DescriptorKind.SE_ATTEN: lift_se_atten,
    DescriptorKind.DPA2: lift_dpa2,
    DescriptorKind.DPA3: lift_dpa3,
}


def lift_descriptor(
    tree: Tree, hidden: Array, *, with_vectors: bool = False
) -> list[LiftedDescriptor]:
    """Lift a descriptor into a list of one item, or a hybrid into a list of its parts.

    `hidden` is the mask [types, types] of the pairs that the whole model excludes.
    `with_vectors` keeps the parts that only an output with directions needs.
    """
    with Fields(tree | {"with_vectors": with_vectors}, "descriptor") as fields:
        kind = descriptor_kind(fields.take("type", DEFAULT_DESCRIPTOR))
        fields.expect("@version", 1, 2, 3)
        fields.expect("spin", None)
        fields.ignore("@class resnet_dt set_davg_zero precision type_map trainable neuron ntypes")
        fields.ignore("use_econf_tebd use_tebd_bias")  # The type embedding has them too.
        if kind is DescriptorKind.HYBRID:
            members = []
            for member_tree in fields.take("list"):
                members += lift_descriptor(member_tree, hidden, with_vectors=with_vectors)
            fields.ignore("with_vectors")
            return _with_shared_list(members)
        lifted = _LIFTERS[kind](fields, hidden)
        fields.ignore("activation_function")  # The layers have it too.
        fields.ignore("with_vectors")  # The local descriptors give them anyway.
        return [lifted]


def shared_list_length(selections: list[Selection]) -> int:
    """Return how many of the nearest neighbours compete for the slots of a hybrid's parts."""
    if all(selection.by_type for selection in selections):
        return int(np.max([selection.sel for selection in selections], axis=0).sum())
    return max(sum(selection.sel) for selection in selections)


def _with_shared_list(members: list[LiftedDescriptor]) -> list[LiftedDescriptor]:
    """Let the parts of a hybrid choose their slots from one list, as long as the longest needs."""
    selections = [member.descriptor.selections[0] for member in members]
    list_length = shared_list_length(selections)
    list_cutoff = max(selection.rcut for selection in selections)

    sharing = []
    for member, selection in zip(members, selections, strict=True):
        descriptor = member.descriptor
        assert isinstance(descriptor, SlottedDescriptor)
        if selection.rcut < list_cutoff:
            _require_blind_past_its_cutoff(descriptor)
        if isinstance(descriptor, LocalDescriptor):  # Only slots by type can reach past their sum.
            longer = replace(selection, overall=list_length)
            environment = replace(descriptor.environment, selection=longer)
            descriptor = replace(descriptor, environment=environment)
        sharing.append(replace(member, descriptor=descriptor))
    return sharing


def _require_blind_past_its_cutoff(descriptor: SlottedDescriptor) -> None:
    """Refuse a descriptor that can tell an empty slot from a neighbour beyond its cutoff."""
    # On the shared list, an excluded neighbour beyond the cutoff would mute its slot.
    if descriptor.environment.muted.any():
        raise CannotLiftError("a part of its hybrid has exclude_types and a shorter cutoff")
    if isinstance(descriptor, AttentionDescriptor):
        is_smooth = descriptor.fade.kind != "none"
    else:
        is_smooth = not descriptor.environment.exponential_switch
    if not is_smooth:
        raise CannotLiftError("a part of its hybrid is not smooth at its shorter cutoff")
