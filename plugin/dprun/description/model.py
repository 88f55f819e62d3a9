"""A whole model: descriptors, their fitting nets, and perhaps a pair table."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._base.arrays import Array
from .._base.forks import cached_property
from .checks import require, require_array, require_positive
from .descriptors import LocalDescriptor
from .dpa3 import ChargeSpin, Dpa3Descriptor
from .dpa4.descriptor import Dpa4Descriptor
from .info import ENERGY, LongRange, ModelInfo, Output, Selection, Spins
from .networks import Network, require_network
from .protocol import Descriptor as Descriptor
from .readout import Readout
from .zbl import Zbl


@dataclass(frozen=True, eq=False)
class Fitting:
    """The values of an atom of one type: scale * network(inputs) + offset."""

    network: Network
    """The fitting net. It has one output, the energy, unless its term has a readout."""
    scale: float
    """The factor of its outputs. It is 0 for a type that is excluded."""
    offset: float
    """The constant in the energy."""
    subtract_vacuum: bool
    """Whether the network's output for a zero descriptor is subtracted before scaling."""


@dataclass(frozen=True, eq=False)
class Parameters:
    """The normalisation of fparam or aparam: (value - mean) * inverse_std."""

    mean: Array
    """The mean of each parameter, [size]."""
    inverse_std: Array
    """One over the standard deviation of each parameter, [size]."""

    def __post_init__(self) -> None:
        require_array(self.mean, (self.size,), "a parameter's mean")
        require_array(self.inverse_std, (self.size,), "a parameter's standard deviation")

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.mean.size


NO_PARAMETERS = Parameters(np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Term:
    """One term of an atom's energy: descriptors and their fitting nets.

    A net's inputs are the descriptors in order, the centre's type features, fparam and aparam.
    """

    descriptors: tuple[Descriptor, ...]
    """One descriptor, or the parts of a hybrid."""
    fittings: tuple[Fitting, ...]
    """The fitting of each type. Several types may share one network."""
    type_features: Array
    """The inputs that tell a net the centre's type, [types, width]. The width may be 0."""
    vacuum_has_type: bool = False
    """Whether the type features stay when the descriptor is set to zero."""
    fparam: Parameters = NO_PARAMETERS
    """The parameters of a frame that the nets take."""
    aparam: Parameters = NO_PARAMETERS
    """The parameters of an atom that the nets take."""
    readout: Readout | None = None
    """What turns the fittings' values into the output, if that is not an energy."""

    def __post_init__(self) -> None:
        n_types = len(self.fittings)
        type_counts = {descriptor.n_types for descriptor in self.descriptors}
        require(
            type_counts == {n_types},
            f"the descriptor must be for the {n_types} types of the fitting nets",
        )
        type_width = self.type_features.shape[-1]
        require_array(self.type_features, (n_types, type_width), "the type embedding")
        descriptor_width = sum(descriptor.size for descriptor in self.descriptors)
        inputs = descriptor_width + type_width + self.fparam.size + self.aparam.size
        n_values = self._check_readout()
        for fitting in self.fittings:
            require_network(fitting.network, inputs, n_values, "a fitting net")
            require_array(np.array([fitting.scale, fitting.offset]), (2,), "the energy bias")

    def _check_readout(self) -> int:
        """Refuse a readout that does not fit, and return how many values the nets must give."""
        if self.readout is None:
            return 1
        require(len(self.readout.scales) == len(self.fittings), "the output's bias lacks a type")
        vector_counts = [descriptor.n_vectors for descriptor in self.descriptors]
        has_vectors = all(vector_counts) or not self.readout.uses_vectors
        require(has_vectors, "its output has directions, but its descriptor has none")
        return self.readout.n_values(sum(vector_counts))

    @property
    def networks(self) -> list[Network]:
        """The distinct fitting nets, in the order in which the types first use them."""
        return list(dict.fromkeys(fitting.network for fitting in self.fittings))

    def with_biases_in_offsets(self) -> Self:
        """Return the same term, with the bias of each net's last layer moved into the offsets.

        Older models keep each element's reference energy in that bias. As an offset it stays in
        float64, whatever the precision of the networks.
        """
        if self.readout is not None:
            return self
        without_bias = {
            network: _without_last_bias(network)
            for network in self.networks
            if network[-1].activation.name == "linear"
        }
        fittings = []
        for fitting in self.fittings:
            if fitting.network in without_bias:
                # A subtracted vacuum holds the same bias, so there the two cancel.
                bias = 0 if fitting.subtract_vacuum else fitting.scale * _last_bias(fitting.network)
                network = without_bias[fitting.network]
                fitting = replace(fitting, network=network, offset=fitting.offset + bias)
            fittings.append(fitting)
        return replace(self, fittings=tuple(fittings))


def _last_bias(network: Network) -> float:
    """Return what the bias of a fitting net's linear last layer adds to its output."""
    last = network[-1]
    timestep = 1 if last.timestep is None else last.timestep.item()
    return float(last.bias.item() * timestep)


def _without_last_bias(network: Network) -> Network:
    last = network[-1]
    return (*network[:-1], replace(last, bias=np.zeros_like(last.bias)))


@dataclass(frozen=True, eq=False)
class PairTable:
    """A pair potential, such as ZBL, that takes over where an atom's neighbours come close.

    Its share of an atom's energy is a switch of the atom's *soft minimum*: the mean distance of
    its neighbours, weighted by exp(-r / softness).
    """

    selection: Selection
    """The neighbours that count, for the energy and for the soft minimum."""
    start: float
    """The distance at which the first piece begins. No pair may be closer."""
    step: float
    """The length of a piece."""
    cubics: Array
    """A pair's energy, of which each atom gets half, [centre type, neighbour type, pieces, 4].

    Each piece is a polynomial in the offset from its start, counted in steps, highest power first.
    """
    offsets: Array
    """What is added to the table's energy, by the centre's type, [types]."""
    low: float
    """The soft minimum up to which the table's share is 1."""
    width: float
    """The length over which the share then falls to 0."""
    softness: float
    """The length in the weights of the soft minimum. Training calls it `smin_alpha`."""
    least_weight: float
    """A floor under the sum of those weights."""
    shares_virial: bool
    """Whether half of each edge's virial from the table goes to the centre."""

    def __post_init__(self) -> None:
        n_types = len(self.offsets)
        n_pieces = max(self.cubics.shape[2], 1)  # A table with no piece is refused.
        require_array(self.cubics, (n_types, n_types, n_pieces, 4), "the pair table")
        require_array(np.r_[self.offsets, self.start, self.low], (n_types + 2,), "the pair table")
        require_positive(
            self.step, self.width, self.softness, problem="the pair table's radii are not in order"
        )


@dataclass(frozen=True, eq=False)
class Description:
    """A model. An atom's energy is the sum of the terms, blended with any pair table.

    A model with another output has a single term, which has a readout.
    """

    type_map: tuple[str, ...]
    """The element of each type. It is empty if the file names no elements."""
    terms: tuple[Term, ...]
    """One term, or those of a linear combination of models."""
    interface_precision: str
    """The precision of coordinates and neighbour lists: "float32" or "float64"."""
    default_fparam: tuple[float, ...] | None = None
    """The frame parameters to use when the caller gives none, if the file has any."""
    pair_table: PairTable | None = None
    """The potential that takes over at short distances, if there is one."""
    output: Output = ENERGY
    """What the model gives for each atom."""
    spins: Spins | None = None
    """How spins become atoms of the last types, in a spin model."""
    long_range: LongRange | None = None
    """The charges of a DPLR model. Its dipole model has a description of its own."""
    zbl: Zbl | None = None
    """The repulsion that is added to the energy, if there is one."""

    def __post_init__(self) -> None:
        require(self.terms, "it has no fitting net")
        widths = [term.readout.width for term in self.terms if term.readout is not None]
        if self.output == ENERGY:
            require(not widths, "a part of it gives no energy")
        else:
            is_alone = len(self.terms) == 1 and self.pair_table is None
            require(is_alone and widths == [self.output.width], "its fitting net has another width")
        type_counts = {len(term.fittings) for term in self.terms}
        if self.pair_table is not None:
            type_counts.add(len(self.pair_table.offsets))
        if self.zbl is not None:
            type_counts.add(len(self.zbl.hidden))
            require(self.output == ENERGY, "it has a ZBL potential, but gives no energy")
        require(len(type_counts) == 1, "the parts of the model differ in their number of types")
        require(len(self.messengers) <= 1, "several of its descriptors pass messages")
        for term in self.terms:
            fparam_fits = term.fparam.size in (0, self.info.n_fparam)
            aparam_fits = term.aparam.size in (0, self.info.n_aparam)
            require(fparam_fits and aparam_fits, "its parameters differ")
        if self.spins is not None:
            n_virtual = sum(kind >= 0 for kind in self.spins.virtual_types)
            n_types = len(self.spins.scales) + n_virtual
            require(n_types == self.info.n_types, "its spins do not fit its types")
        if self.default_fparam is not None:
            require_array(np.array(self.default_fparam), (self.info.n_fparam,), "default_fparam")

    @property
    def descriptors(self) -> list[Descriptor]:
        """The descriptors of all terms, in order."""
        return [descriptor for term in self.terms for descriptor in term.descriptors]

    @property
    def selections(self) -> list[Selection]:
        """The selections of all descriptors and then that of the pair table. There may be none."""
        selections = []
        for descriptor in self.descriptors:
            selections += descriptor.selections
        if self.pair_table is not None:
            selections.append(self.pair_table.selection)
        return selections

    @property
    def is_local(self) -> bool:
        """Whether all its descriptors are plain sums over slots, with no attention or messages."""
        return all(isinstance(descriptor, LocalDescriptor) for descriptor in self.descriptors)

    @property
    def messengers(self) -> list[Descriptor]:
        """The descriptors that pass messages. A model has at most one."""
        return [descriptor for descriptor in self.descriptors if descriptor.message_width > 0]

    @property
    def inner_cutoff(self) -> float:
        """The longest cutoff that any descriptor has besides its main one, or 0."""
        inner = [cutoff for descriptor in self.descriptors for cutoff in descriptor.cutoffs[1:]]
        return max(inner, default=0.0)

    @property
    def charge_spin(self) -> ChargeSpin | None:
        """The embedding of a frame's charge and spin, if the model takes those."""
        for descriptor in self.descriptors:
            if isinstance(descriptor, Dpa3Descriptor | Dpa4Descriptor):
                return descriptor.charge_spin
        return None

    @cached_property
    def precisions(self) -> set[str]:
        """The precisions that its layers are stored in, such as {"float32"}."""
        networks = [network for term in self.terms for network in term.networks]
        precisions = {layer.weight.dtype.name for network in networks for layer in network}
        return precisions.union(*(descriptor.precisions for descriptor in self.descriptors))

    @property
    def splits_virial(self) -> bool:
        """Whether half of each edge's virial goes to its centre, and not all to the neighbour."""
        return any(
            isinstance(descriptor, Dpa4Descriptor) and descriptor.splits_virial
            for descriptor in self.descriptors
        )

    @cached_property
    def info(self) -> ModelInfo:
        """What a front end needs to know about the model."""
        cutoffs = {cutoff for descriptor in self.descriptors for cutoff in descriptor.cutoffs}
        if self.pair_table is not None:
            cutoffs.add(self.pair_table.selection.rcut)
        charge_spin = self.charge_spin
        return ModelInfo(
            n_types=len(self.terms[0].fittings),
            type_map=self.type_map,
            cutoffs=tuple(sorted(cutoffs, reverse=True)),
            interface_precision=self.interface_precision,
            network_precision=max(self.precisions),  # The names sort by precision.
            n_fparam=max(term.fparam.size for term in self.terms),
            n_aparam=max(term.aparam.size for term in self.terms),
            n_charge_spin=2 if charge_spin else 0,
            default_fparam=self.default_fparam,
            default_charge_spin=charge_spin.default if charge_spin else None,
            message_width=max(descriptor.message_width for descriptor in self.descriptors),
            outputs=(self.output,),
            silent_types=tuple(
                atom_type
                for atom_type, fitting in enumerate(self.terms[0].fittings)
                if self.output != ENERGY and fitting.scale == 0
            ),
            spins=self.spins,
            long_range=self.long_range,
        )
