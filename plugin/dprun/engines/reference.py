"""The reference engine's program: the torch modules of the mathematics, with forces by autograd."""

from dataclasses import replace

import torch

from ..model.description import Description
from ..model.modules import AtomEnergies
from .patch import Patch
from .program import PatchResult
from .torch_program import TorchProgram


class ReferenceProgram(TorchProgram):
    def __init__(self, model: Description, precision: str, device: str) -> None:
        super().__init__(device)
        self.info = replace(model.info, network_precision=precision)
        self.selections = [model.descriptor.selection]
        self.size_patches(sum(self.selections[0].sel) * model.descriptor.channels)
        module = AtomEnergies(model, getattr(torch, precision))
        self._module = module.requires_grad_(False).to(device)

    def run(self, patch: Patch) -> PatchResult:
        n = patch.n_centres
        slots = patch.nearest.take(patch.nearest.slots(self.selections[0]))
        parameters = [self.space.full((n, 0), 0)]
        parameters += [] if patch.fparam is None else [patch.fparam.expand(n, -1)]
        parameters += [] if patch.aparam is None else [patch.aparam]
        positions = patch.positions.detach().requires_grad_()
        vectors = positions[slots.atoms] - positions[:n, None]
        energies = self._module(
            vectors, slots.atoms >= 0, patch.types[:n], torch.hstack(parameters)
        )
        (gradient,) = torch.autograd.grad(energies.sum(), positions)
        return PatchResult(energies.detach(), -gradient)
