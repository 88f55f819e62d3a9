"""From descriptors to each atom's energy or other output, which is float64 in any precision.

`types`, `fparam` and `aparam` have a row for each atom. So has `passed`, which is the result of the
descriptor that passes messages. An engine computes that first, since it needs other atoms, and also
its `passed_vectors` if the output has directions.
"""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ..description import attention, descriptors, dpa2, dpa3, zbl
from ..description import model as described
from ..description.dpa4 import descriptor as dpa4
from ..description.protocol import Descriptor
from ..neighbours.nearest import Nearest
from .attention import AttentionDescriptor
from .descriptors import PairDescriptor, TripletDescriptor
from .dpa2 import Dpa2Descriptor
from .dpa3 import Dpa3Descriptor
from .dpa4.descriptor import Dpa4Descriptor
from .functions import Layer, function_module, parameter, switch
from .messages import MessagePassing
from .readout import Readout

_MODULES: dict[type[Descriptor], Callable[..., nn.Module]] = {
    descriptors.PairDescriptor: PairDescriptor,
    descriptors.TripletDescriptor: TripletDescriptor,
    attention.AttentionDescriptor: AttentionDescriptor,
    dpa2.Dpa2Descriptor: Dpa2Descriptor,
    dpa3.Dpa3Descriptor: Dpa3Descriptor,
    dpa4.Dpa4Descriptor: Dpa4Descriptor,
}
"""The module for each kind of descriptor. It is made from the description and a dtype."""


def _float64(values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


class Fittings(nn.Module):
    """All of a term that follows its descriptors: the fitting nets, their inputs and offsets."""

    which: Tensor
    scales: Tensor
    vacuums: Tensor
    mean: Tensor
    inverse_std: Tensor

    def __init__(self, term: described.Term, dtype: torch.dtype) -> None:
        super().__init__()
        networks = term.networks
        fittings = term.fittings
        self.n_fparam = term.fparam.size
        self.n_aparam = term.aparam.size
        self.subtracts_vacuum = any(fitting.subtract_vacuum for fitting in fittings)
        self.vacuum_has_type = term.vacuum_has_type
        self.network_of = [networks.index(fitting.network) for fitting in fittings]

        self.networks = nn.ModuleList(function_module(network, dtype) for network in networks)
        self.offsets = parameter(np.array([fitting.offset for fitting in fittings]), torch.float64)
        has_features = term.type_features.size > 0
        self.type_features = parameter(term.type_features, dtype) if has_features else None

        # These have a value for each type.
        self.register_buffer("which", torch.tensor(self.network_of))
        self.register_buffer("scales", _float64([fitting.scale for fitting in fittings]))
        self.register_buffer("vacuums", _float64([fitting.subtract_vacuum for fitting in fittings]))
        # These have a value for each of fparam and then of aparam.
        self.register_buffer("mean", _float64([*term.fparam.mean, *term.aparam.mean]))
        inverse_std = [*term.fparam.inverse_std, *term.aparam.inverse_std]
        self.register_buffer("inverse_std", _float64(inverse_std))

    def forward(self, features: Tensor, types: Tensor, fparam: Tensor, aparam: Tensor) -> Tensor:
        """Return the atoms' values, [atoms, values]. Without a readout there is one, the energy."""
        type_features, parameters = self.other_inputs(features, types, fparam, aparam)
        output = self._fit(_joined(features, type_features, parameters), types)
        if self.subtracts_vacuum:
            if not self.vacuum_has_type:
                type_features = torch.zeros_like(type_features)
            vacuum_inputs = _joined(torch.zeros_like(features), type_features, parameters)
            vacuum = self._fit(vacuum_inputs, types)
            output = output - self.vacuums[types, None] * vacuum
        return self.scales[types, None] * output + self.offsets[types, None]

    def other_inputs(
        self, features: Tensor, types: Tensor, fparam: Tensor, aparam: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the inputs of a net that follow the features: the type's, and the parameters."""
        parameters = torch.cat([fparam[:, : self.n_fparam], aparam[:, : self.n_aparam]], dim=1)
        parameters = ((parameters - self.mean) * self.inverse_std).to(features.dtype)
        type_features = features[:, :0] if self.type_features is None else self.type_features[types]
        return type_features, parameters

    def layers_of(self, kind: int) -> list[Layer]:
        """Return the layers of one type's net."""
        return list(cast(Iterable[Layer], self.networks[self.network_of[kind]]))

    def last_hidden_layer(
        self, features: Tensor, types: Tensor, fparam: Tensor, aparam: Tensor
    ) -> Tensor:
        """Return what the last layer of each atom's own network takes, [atoms, width]."""
        inputs = _joined(features, *self.other_inputs(features, types, fparam, aparam))
        networks = cast(Iterable[nn.Sequential], self.networks)
        return self._of_own_network([network[:-1](inputs) for network in networks], types)

    def _fit(self, inputs: Tensor, types: Tensor) -> Tensor:
        """Return the outputs of each atom's own network, in float64."""
        return self._of_own_network([network(inputs) for network in self.networks], types).double()

    def _of_own_network(self, by_network: list[Tensor], types: Tensor) -> Tensor:
        """Take each atom's row from the values of its own network, which are [atoms, width]."""
        stacked = torch.stack(by_network, dim=1)
        own = self.which[types, None, None].expand(-1, 1, stacked.shape[2])
        return stacked.gather(1, own)[:, 0]


def _joined(features: Tensor, type_features: Tensor, parameters: Tensor) -> Tensor:
    """Return the inputs of a fitting net, with no copy if the features are all there is."""
    if type_features.shape[1] == 0 and parameters.shape[1] == 0:
        return features
    return torch.cat([features, type_features, parameters], dim=1)


class Term(nn.Module):
    """One term of the energy: descriptors and their fitting nets."""

    def __init__(self, term: described.Term, dtype: torch.dtype) -> None:
        super().__init__()
        self.descriptors = nn.ModuleList(
            _MODULES[type(descriptor)](descriptor, dtype) for descriptor in term.descriptors
        )
        self.fittings = Fittings(term, dtype)
        self.readout = None if term.readout is None else Readout(term.readout)

    def describe(self, nearest: Nearest, types: Tensor, passed: Tensor | None) -> Tensor:
        """Return the features of all descriptors side by side, [atoms, size]."""
        features = []
        for descriptor in self.descriptors:
            if isinstance(descriptor, MessagePassing):
                assert passed is not None
                features.append(passed)
            else:
                features.append(descriptor(nearest, types))
        return torch.cat(features, dim=1)

    def describe_with_vectors(
        self, nearest: Nearest, types: Tensor, passed: Tensor | None, passed_vectors: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the features, and the vectors of all descriptors, [atoms, vectors, 3]."""
        described = [
            (passed, passed_vectors)
            if isinstance(descriptor, MessagePassing)
            else cast(PairDescriptor, descriptor).with_vectors(nearest, types)
            for descriptor in self.descriptors
        ]
        features, vectors = zip(*described, strict=True)
        return torch.cat(features, dim=1), torch.cat(vectors, dim=1)

    def forward(
        self,
        nearest: Nearest,
        types: Tensor,
        fparam: Tensor,
        aparam: Tensor,
        passed: Tensor | None,
        passed_vectors: Tensor | None = None,
    ) -> Tensor:
        """Return this term of each atom's energy, [atoms], or the readout's [atoms, width]."""
        vectors = None
        if self.readout is not None and self.readout.uses_vectors:
            features, vectors = self.describe_with_vectors(nearest, types, passed, passed_vectors)
        else:
            features = self.describe(nearest, types, passed)
        values: Tensor = self.fittings(features, types, fparam, aparam)
        if self.readout is None:
            return values[:, 0]
        outputs: Tensor = self.readout(values, vectors, types)
        return outputs


class PairTable(nn.Module):
    """A tabulated pair potential, and its share in each atom's energy."""

    cubics: Tensor
    offsets: Tensor

    def __init__(self, table: described.PairTable) -> None:
        super().__init__()
        self.table = table
        self.register_buffer("cubics", _float64(table.cubics))
        self.register_buffer("offsets", _float64(table.offsets))

    def distances(self, nearest: Nearest) -> tuple[Tensor, Tensor]:
        """Return the distance and the type in each slot. An empty slot has the type -1."""
        slots = nearest.take(nearest.slots(self.table.selection))
        filled = (slots.types >= 0)[..., None]
        vectors = torch.where(filled, slots.vectors, 1.0)  # A length of zero has no gradient.
        return vectors.double().norm(dim=-1), slots.types

    def share(self, nearest: Nearest) -> Tensor:
        """Return the table's share in each atom's energy. It is 0 for an atom that is alone."""
        table = self.table
        r, neighbour_types = self.distances(nearest)
        weights = torch.exp(-r / table.softness) * (neighbour_types >= 0)
        total_weight = weights.sum(1)
        weighted_sum = (weights * r).sum(1)
        divisor = torch.where(total_weight > 0, total_weight.clamp(min=table.least_weight), 1)
        soft_minimum = weighted_sum / divisor
        return switch(soft_minimum, table.low, table.width) * (total_weight > 0)

    def forward(self, nearest: Nearest, types: Tensor) -> Tensor:
        """Return each atom's energy, or NaN if it has a neighbour closer than the table reaches."""
        r, neighbour_types = self.distances(nearest)
        n_pieces = self.cubics.shape[2]
        steps = (r - self.table.start) / self.table.step
        piece = steps.floor().clamp(0, n_pieces - 1)
        cubics = self.cubics[types[:, None], neighbour_types.clamp(min=0), piece.long()]
        c3, c2, c1, c0 = cubics.unbind(-1)
        t = steps - piece
        pair_energies = torch.where(steps < 0, torch.nan, ((c3 * t + c2) * t + c1) * t + c0)
        counted = (neighbour_types >= 0) & (steps < n_pieces)
        return torch.where(counted, pair_energies, 0).sum(1) / 2 + self.offsets[types]


class Zbl(nn.Module):
    """The repulsion of nuclei, for each atom."""

    strengths: Tensor
    screenings: Tensor

    def __init__(self, potential: zbl.Zbl, cutoff: float) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.register_buffer("strengths", _float64(potential.strengths))
        self.register_buffer("screenings", _float64(potential.screenings))

    def forward(self, nearest: Nearest, types: Tensor) -> Tensor:
        pairs = (types[:, None], nearest.types.clamp(min=0))
        present = nearest.within(self.cutoff) & (self.strengths[pairs] != 0)
        r = torch.where(present[..., None], nearest.vectors, 1.0).double().norm(dim=-1)
        energies: Tensor = zbl.repulsion(torch, r, self.strengths[pairs], self.screenings[pairs])
        totals: Tensor = (energies * present).sum(1)
        return totals


class AtomEnergies(nn.Module):
    """A whole model, from the atoms' nearest neighbours to their energies."""

    zbl: Zbl | None

    def __init__(self, model: described.Description, dtype: torch.dtype) -> None:
        super().__init__()
        self.terms = nn.ModuleList(Term(term, dtype) for term in model.terms)
        self.pair_table = PairTable(model.pair_table) if model.pair_table else None
        self.zbl = Zbl(model.zbl, model.info.cutoffs[0]) if model.zbl else None

    @property
    def messenger(self) -> MessagePassing | None:
        """The descriptor that passes messages, if there is one."""
        for module in self.modules():
            if isinstance(module, MessagePassing):
                return module
        return None

    def forward(
        self,
        nearest: Nearest,
        types: Tensor,
        fparam: Tensor,
        aparam: Tensor,
        passed: Tensor | None = None,
        passed_vectors: Tensor | None = None,
    ) -> Tensor:
        """Return each atom's energy, [atoms], or its other output, [atoms, width]."""
        arguments = (nearest, types, fparam, aparam, passed, passed_vectors)
        terms = [term(*arguments) for term in self.terms]
        energies = torch.stack(terms).sum(0)
        repulsion = getattr(self, "zbl", None)  # A module that an earlier release pickled has none.
        if repulsion is not None:
            energies = energies + repulsion(nearest, types)
        if self.pair_table is None:
            return energies
        table_energies: Tensor = self.pair_table(nearest, types)
        return energies.lerp(table_energies, self.pair_table.share(nearest))
