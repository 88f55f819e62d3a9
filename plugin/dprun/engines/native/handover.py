"""Writes a description for the C++ library. native/core/model.cpp reads it.

Most parts go over as they are, field by field. Only those that change on the way have code here.
"""

from typing import Any

from ... import __version__
from ..._base.text import plain
from ...description.descriptors import Function, LocalDescriptor, PairDescriptor
from ...description.info import ModelInfo
from ...description.model import Description, Term
from ...description.quintic import QuinticTable
from .records import Group, pack
from .settings import Settings, cpu_settings


def engine_handover(
    model: Description, *, precision: str, threads: int, tabulate: bool = True
) -> bytes:
    """Return the hand-over from which `dprun_open` makes the fused CPU engine for a local model."""
    return handover_of(model, cpu_settings(precision=precision, threads=threads, tabulate=tabulate))


def handover_of(model: Description, settings: Settings) -> bytes:
    """Return the hand-over of a local model, for the engine that the settings are of."""
    in_info = ("type_map", "interface_precision", "default_fparam", "output", "spins", "long_range")
    terms = [_term(term.with_biases_in_offsets()) for term in model.terms]
    return pack(
        version=__version__,
        **settings,
        info=info_records(model.info),
        model=Group.of(model, without=in_info, terms=terms),
    )


def info_records(info: ModelInfo) -> Group:
    """Return a model's facts, with its elements made safe for a host to print."""
    spins = info.spins
    return Group.of(
        info,
        without=("long_range", "takes_efield", "needs_whole_frames"),
        kind=info.kind,
        outputs=[Group.of(output, without=("label", "is_intensive")) for output in info.outputs],
        spins=None
        if spins is None
        else Group.of(spins, without=("may_be_listed",), scales=_reals(spins.scales)),
        type_map=[plain(element) for element in info.type_map],
        cutoffs=_reals(info.cutoffs),
        default_fparam=_reals(info.default_fparam),
        default_charge_spin=_reals(info.default_charge_spin),
    )


def descriptor_records(descriptor: LocalDescriptor) -> Group:
    """Return a descriptor, with the values that the kernels take ready made."""
    changes: dict[str, Any] = {
        "channels": descriptor.channels,
        "functions": [function_records(function) for function in descriptor.functions],
    }
    if isinstance(descriptor, PairDescriptor):
        changes["row_scaling"] = descriptor.row_scaling
        changes["gate"] = descriptor.gate and Group.of(descriptor.gate, without=("origin",))
    return Group.of(descriptor, without=("normaliser",), **changes)  # It is in the row scaling.


def _reals(values: tuple[float, ...] | None) -> list[float] | None:
    return None if values is None else [float(value) for value in values]


def _term(term: Term) -> Group:
    """Return a term in which a network that several types share is written once."""
    networks = term.networks
    descriptors = []
    for descriptor in term.descriptors:
        assert isinstance(descriptor, LocalDescriptor)
        descriptors.append(descriptor_records(descriptor))
    fittings = [
        Group.of(fitting, network=networks.index(fitting.network)) for fitting in term.fittings
    ]
    return Group.of(term, descriptors=descriptors, networks=networks, fittings=fittings)


def function_records(function: Function) -> Any:
    """Return a network as it is, and a compressed table without the pieces that are never used."""
    if not isinstance(function, QuinticTable):
        return function
    layout = function.grids
    grids = [
        Group({"start": start, "step": step, "first": first}) for start, step, first in layout.grids
    ]
    return Group.of(layout, grids=grids, coefficients=function.coefficients[: layout.last + 1])
