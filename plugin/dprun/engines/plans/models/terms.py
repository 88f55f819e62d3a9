"""The plan of a model's terms, from their descriptors to what their fitting nets give."""

import numpy as np

from ...._base.arrays import Array
from ....description.attention import AttentionDescriptor
from ....description.descriptors import PairDescriptor, TripletDescriptor
from ....description.dpa2 import Dpa2Descriptor
from ....description.dpa3 import Dpa3Descriptor
from ....description.dpa4.descriptor import Dpa4Descriptor
from ....description.model import Description, Term
from ....description.protocol import Descriptor
from ...programs.patch import Patch
from ..compiler import operations as ops
from ..compiler.graph import Value
from ..compiler.instructions import ATOMS, ONE
from .attention import attention_descriptor
from .builder import Builder, centre_types
from .dpa2 import dpa2_descriptor
from .dpa3 import dpa3_descriptor
from .dpa4.descriptor import dpa4_descriptor
from .layers import through
from .local import Described, pair_descriptor, triplet_descriptor


def model_outputs(builder: Builder, model: Description) -> list[Value]:
    """Return a row for each term: its output before the scales and offsets, which are float64."""
    # With no messages, the way back follows while a few atoms' values are still in the cache.
    keeps = not model.messengers
    return [_term(builder, term, keeps=keeps) for term in model.terms]


def _term(builder: Builder, term: Term, *, keeps: bool) -> Value:
    described = [_describe(builder, descriptor, keeps=keeps) for descriptor in term.descriptors]
    builder.begin(ATOMS, keeps=True)
    values = _fit(builder, term, [part for each in described for part in each.features])
    if term.readout is None:
        return values

    scales, offsets = np.array([(fitting.scale, fitting.offset) for fitting in term.fittings]).T
    values = values * builder.of_types(scales) + builder.of_types(offsets)
    if not term.readout.uses_vectors:
        return values
    builder.begin(ONE)
    vectors = ops.side_by_side([each.vectors() for each in described])
    if term.readout.form == "vector":
        return (vectors * values).sum(1).T
    if term.readout.form == "diagonal":
        half = (vectors * values) @ vectors.T
    else:
        size = vectors.columns.factor
        pieces = [(row, 0, values[:, row * (row + 1) // 2 :][:, : row + 1]) for row in range(size)]
        half = vectors @ ops.assemble(pieces, vectors.columns, vectors.columns) @ vectors.T
    return ops.flatten(half + half.T)


def _describe(builder: Builder, descriptor: Descriptor, *, keeps: bool) -> Described:
    match descriptor:
        case PairDescriptor():
            return pair_descriptor(builder, descriptor, keeps=keeps)
        case TripletDescriptor():
            return triplet_descriptor(builder, descriptor)
        case AttentionDescriptor():
            return attention_descriptor(builder, descriptor, keeps=keeps)
        case Dpa2Descriptor():
            return dpa2_descriptor(builder, descriptor)
        case Dpa3Descriptor():
            return dpa3_descriptor(builder, descriptor)
    assert isinstance(descriptor, Dpa4Descriptor)
    return dpa4_descriptor(builder, descriptor)


def _fit(builder: Builder, term: Term, features: list[Value]) -> Value:
    """Return what each atom's own network gives, less any vacuum."""
    n_others = term.type_features.shape[1] + term.fparam.size + term.aparam.size
    others = (
        [builder.of_atoms(n_others, lambda patch: _other_inputs(term, patch))] if n_others else []
    )
    inputs = ops.side_by_side(features + others)
    subtracts = np.array([fitting.subtract_vacuum for fitting in term.fittings])
    width = inputs.columns.factor

    def vacuum_inputs(patch: Patch) -> Array:
        rows = _other_inputs(term, patch)
        rows[:, : term.type_features.shape[1]] *= term.vacuum_has_type
        return np.pad(rows, ((0, 0), (width - n_others, 0)))

    results = []
    for network in term.networks:
        serves = np.array([fitting.network == network for fitting in term.fittings], float)
        values = through(network, inputs)
        results.append(values if serves.all() else values * builder.of_types(serves))
        if subtracts.any():
            vacuum = through(network, builder.of_atoms(width, vacuum_inputs))
            results.append(vacuum * builder.of_types(-serves * subtracts))
    return sum(results[1:], start=results[0])


def _other_inputs(term: Term, patch: Patch) -> Array:
    """Return the inputs of the nets that follow the descriptors, [atoms, inputs]."""
    columns = [term.type_features[centre_types(patch)].astype(np.float64)]
    if term.fparam.size and patch.fparam is not None:
        columns.append((patch.fparam[patch.frame_of] - term.fparam.mean) * term.fparam.inverse_std)
    if term.aparam.size and patch.aparam is not None:
        columns.append((patch.aparam - term.aparam.mean) * term.aparam.inverse_std)
    return np.hstack(columns)
