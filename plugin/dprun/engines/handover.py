"""Writes a model for the C++ library. native/src/handover.h has the layout of a field.

The order of the fields is that of read_info, open_fused and read_model there.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import __version__
from ..model.description import ACTIVATIONS, Description, Network, SeA
from ..model.info import ModelInfo


def pack(kind: str, fields: Iterable[Any]) -> bytes:
    return pack_fields([__version__, kind, *fields])


def pack_fields(fields: Iterable[Any]) -> bytes:
    parts = []
    for field in fields:
        text = isinstance(field, str)
        data = field.encode(errors="surrogateescape") if text else np.float64(field).tobytes()
        parts += [len(data).to_bytes(8, sys.byteorder), data]
    return b"".join(parts)


def info_fields(info: ModelInfo) -> Iterator[Any]:
    yield from (info.n_types, bool(info.type_map), *info.type_map, info.cutoffs)
    yield from (info.n_fparam, info.n_aparam, info.n_charge_spin)
    yield from (info.default_fparam or (), info.default_charge_spin or ())
    yield from (info.message_width, True)


def fused_handover(
    model: Description, precision: str, threads: int, tabulate: bool = True
) -> bytes:
    fields = [
        *info_fields(model.info),
        precision,
        threads,
        *_descriptor(model.descriptor, tabulate),
    ]
    for fitting in model.fittings:
        fields += _network(fitting.network)
        fields += [fitting.scale, fitting.offset, fitting.subtract_vacuum]
    fields.append([*model.fparam.mean, *model.aparam.mean])
    fields.append([*model.fparam.inverse_std, *model.aparam.inverse_std])
    return pack("fused", fields)


def _descriptor(descriptor: SeA, tabulate: bool) -> Iterator[Any]:
    selection = descriptor.selection
    yield from (selection.rcut, *selection.sel, selection.nearest_overall_first)
    yield from (descriptor.rcut_smth, descriptor.switch_width, descriptor.protection)
    yield from (descriptor.normaliser, descriptor.channels, descriptor.axis, tabulate)
    yield from (descriptor.mean, descriptor.std)
    numbers = {network: k for k, network in enumerate(descriptor.distinct_embeddings())}
    yield len(numbers)
    for network in numbers:
        yield from _network(network)
    for a, row in enumerate(descriptor.embeddings):
        for b, embedding in enumerate(row):
            yield -1 if embedding is None else numbers[embedding]
            yield from (descriptor.muted[a, b], descriptor.hidden[a, b])


def _network(network: Network) -> Iterator[Any]:
    yield len(network)
    for layer in network:
        yield from layer.weight.shape
        yield from (ACTIVATIONS.index(layer.activation.name), layer.activation.parameter)
        yield from (layer.skip, layer.weight, layer.bias)
        yield np.ones_like(layer.bias) if layer.timestep is None else layer.timestep
