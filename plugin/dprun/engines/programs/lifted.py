"""What the programs share that run the torch modules of a description.

They take the gradient by the vector of each edge. So their patches have the compact layout, and
per-atom virials need no further pass.
"""

from abc import abstractmethod
from dataclasses import replace

import torch
from torch import Tensor

from ..._base.errors import InputError
from ...description.attention import AttentionDescriptor
from ...description.descriptors import LocalDescriptor, TripletDescriptor
from ...description.dpa2 import Dpa2Descriptor
from ...description.dpa3 import Dpa3Descriptor, check_charge_spin
from ...description.dpa4.descriptor import Dpa4Descriptor
from ...description.model import Description
from ...description.protocol import Descriptor
from ...modules.energies import AtomEnergies
from ...modules.messages import State
from ...neighbours.nearest import Nearest
from .edge_sums import EdgeSums
from .patch import Patch
from .program import PatchResult
from .torch_program import TorchProgram


class LiftedProgram(TorchProgram):
    """A description's modules. A subclass decides how a patch goes through them."""

    can_exchange = True
    takes_seed = True
    mixes_parameters = True

    def __init__(self, model: Description, precision: str, device: str) -> None:
        super().__init__(device)
        self.model = model
        self.info = replace(model.info, network_precision=precision)
        self.selections = model.selections
        module = AtomEnergies(model, getattr(torch, precision))
        self.module = module.requires_grad_(False).to(device)
        self.messenger = self.module.messenger
        self.uses_vectors = model.output.rank > 0

    @abstractmethod
    def _run(self, patch: Patch, sums: EdgeSums) -> Tensor:
        """Return the outputs of a patch's centres, and add the gradients of its edges to `sums`."""

    def wants_spread(self, per_atom: bool) -> bool:
        return False

    def run(self, patch: Patch) -> PatchResult:
        check_charge_spin(patch.charge_spin)
        sums = EdgeSums(patch, self.model.splits_virial)
        values = self._run(patch, sums)
        if patch.values_only:
            return PatchResult(values)
        table = self.model.pair_table
        if table is not None and table.shares_virial and patch.per_atom:
            self._share_table_virial(patch, sums)
        return PatchResult(values, sums.forces, sums.virials)

    def outputs(
        self, patch: Patch, centres: Tensor, nearest: Nearest, state: State | None = None
    ) -> Tensor:
        """Return some centres' outputs. `state` is theirs after any steps that pass messages."""
        types = patch.types[centres]
        passed = None
        vectors = None
        if self.messenger is not None and state is not None:
            passed = self.messenger.finish(state[0], types, charge_spin_of(patch, centres))
            vectors = self.messenger.vectors(state) if self.uses_vectors else None
        nothing = self.space.full((len(types), 0), 0)
        fparam = nothing if patch.fparam is None else patch.fparam[patch.frame_of[centres]]
        aparam = nothing if patch.aparam is None else patch.aparam[centres]
        energies: Tensor = self.module(nearest, types, fparam, aparam, passed, vectors)
        if self.module.pair_table is not None and energies.isnan().any():
            self._refuse_pairs_below_the_table(nearest)
        return energies

    def _refuse_pairs_below_the_table(self, nearest: Nearest) -> None:
        assert self.module.pair_table is not None and self.model.pair_table is not None
        distances, _ = self.module.pair_table.distances(nearest)
        start = self.model.pair_table.start
        if (distances < start).any():
            raise InputError(f"two atoms are closer than {start:g} Å, where the pair table begins")

    def _share_table_virial(self, patch: Patch, sums: EdgeSums) -> None:
        """Move half of the virial that the pair table gives each neighbour to its centre."""
        table = self.module.pair_table
        assert table is not None
        centres = self.space.arange(patch.n_centres)
        nearest = replace(patch.nearest, vectors=patch.nearest.vectors.detach().requires_grad_())
        energies = table.share(nearest).detach() * table(nearest, patch.types[centres])
        (gradient,) = torch.autograd.grad(seeded_sum(energies, patch, centres), nearest.vectors)
        sums.move_virial_to_centres(patch.nearest, gradient / 2)


def seeded_sum(values: Tensor, patch: Patch, centres: Tensor) -> Tensor:
    """Return the sum from which the way back starts, for the outputs of some centres."""
    if patch.seed is None:
        return values.sum()
    total: Tensor = (values.reshape(len(centres), -1) * patch.seed[centres]).sum()
    return total


def charge_spin_of(patch: Patch, centres: Tensor) -> Tensor:
    """Return the charge and spin of some centres as the modules take them. It may be empty."""
    if patch.charge_spin is None:
        rows: Tensor = patch.space.full((1, 0), 0)
    elif len(patch.charge_spin) == 1:
        rows = patch.charge_spin
    else:
        rows = patch.charge_spin[patch.frame_of[centres]]
    return rows


def largest_tensor(model: Description, columns: int, inner_columns: int) -> int:
    """Estimate the values that the modules' largest tensor has for one atom.

    Args:
        columns: The number of its neighbours.
        inner_columns: The number of those that are within the model's inner cutoffs.
    """

    def values(descriptor: Descriptor) -> int:
        match descriptor:
            case Dpa3Descriptor():
                of_angles = inner_columns**2 * descriptor.angle_start.outputs
                return max(columns * descriptor.size, of_angles)
            case Dpa4Descriptor():
                return columns * descriptor.message_width
            case Dpa2Descriptor():
                of_inner_edges = inner_columns * max(descriptor.size, 8 * inner_columns)
                return max(columns * descriptor.pairs.channels, of_inner_edges)
            case AttentionDescriptor():
                projected = sum(layer.outputs for layer in descriptor.layers[0].projections)
                return columns * max(columns, projected)
            case TripletDescriptor():
                return descriptor.channels * sum(descriptor.selections[0].sel) ** 2
        if isinstance(descriptor, LocalDescriptor):
            return descriptor.channels * sum(descriptor.selections[0].sel)
        return columns * descriptor.size

    return max(map(values, model.descriptors))


def most_neighbours(model: Description) -> tuple[int, int]:
    """Return the most neighbours that the model uses of an atom, and within its inner cutoffs."""
    unlimited = 1 << 20
    outer = [selection.overall or sum(selection.sel) for selection in model.selections]
    inner = [
        sum(selection.sel)
        for descriptor in model.descriptors
        for selection in descriptor.selections[1:]
    ]
    if not all(descriptor.selections for descriptor in model.descriptors):
        return unlimited, unlimited
    return max(outer), max(inner, default=1)
