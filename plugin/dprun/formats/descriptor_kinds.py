"""The kinds of descriptor that dprun lifts, and the names that DeePMD-kit has for each."""

from enum import Enum

from .._base.errors import CannotLiftError


class DescriptorKind(Enum):
    """A kind of descriptor. Its value lists the names that a file may use, the usual one first."""

    SE_A = ("se_e2_a", "se_a")
    SE_R = ("se_e2_r", "se_r")
    SE_T = ("se_e3", "se_t", "se_at", "se_a_3be")
    SE_ATTEN = ("dpa1", "se_atten", "se_atten_v2")
    DPA2 = ("dpa2",)
    DPA3 = ("dpa3",)
    HYBRID = ("hybrid",)

    @property
    def usual_name(self) -> str:
        return str(self.value[0])

    @property
    def has_type_embedding(self) -> bool:
        return self in (DescriptorKind.SE_ATTEN, DescriptorKind.DPA2, DescriptorKind.DPA3)

    @property
    def passes_messages(self) -> bool:
        """Whether it passes messages itself. For a hybrid, ask its parts."""
        return self in (DescriptorKind.DPA2, DescriptorKind.DPA3)


DEFAULT_DESCRIPTOR = DescriptorKind.SE_A.usual_name
"""The type of a descriptor that names none."""


def is_dpa4(name: object) -> bool:
    """Tell whether the `type` of a descriptor or a model is DPA-4, which has readers of its own."""
    return str(name).lower() in ("dpa4", "sezm")


def descriptor_kind(name: str) -> DescriptorKind:
    """Return the kind that a descriptor's `type` names, or raise CannotLiftError."""
    for kind in DescriptorKind:
        if name in kind.value:
            return kind
    raise CannotLiftError(f"its descriptor is of the type {name}")


def is_known_to_pass_no_messages(name: str) -> bool:
    """Tell from a descriptor's `type`, even one that is not lifted, that it passes no messages.

    The name of a variant, such as `se_e3_tebd`, starts with a name of the kind that it varies.
    """
    return any(name.startswith(kind.value) for kind in DescriptorKind if not kind.passes_messages)
