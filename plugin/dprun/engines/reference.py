"""The reference engine: the torch modules of the mathematics, with forces by autograd."""

import numpy as np
import torch

from ..model.description import Description
from ..model.info import Array
from ..model.modules import AtomEnergies
from ..neighbours.lists import worst
from ..neighbours.slots import fill_slots
from .interface import Result, System
from .torch_settings import torch_threads

# Atoms are taken in chunks of this many slots times channels, which bounds the memory.
_CHUNK_VALUES = 1 << 21


class ReferenceEngine:
    name = "reference"
    device = "cpu"

    def __init__(self, model: Description, precision: str, threads: int) -> None:
        self.info = model.info
        self.precision = precision
        self.summary = f"reference engine, cpu, {precision}, {threads} thread{'s' * (threads > 1)}"
        self._threads = threads
        self._selection = model.descriptor.selection
        self._chunk = _CHUNK_VALUES // (sum(self._selection.sel) * model.descriptor.channels) + 1
        self._module = AtomEnergies(model, getattr(torch, precision)).requires_grad_(False)

    def evaluate(self, system: System) -> Result:
        n_all = len(system.types)
        atom_energy, forces = np.zeros(system.n_local), np.zeros((n_all, 3))
        atom_virial, overflow = np.zeros((n_all, 3, 3)), None
        visible = np.flatnonzero(system.types[: system.n_local] >= 0)
        for start in range(0, len(visible), self._chunk):
            centres = visible[start : start + self._chunk]
            slots, chunk_overflow = fill_slots(
                self._selection, system.positions, system.types, system.neighbours, centres
            )
            overflow = worst(overflow, chunk_overflow)
            filled = slots >= 0
            vectors = (system.positions[slots] - system.positions[centres, None]) * filled[
                ..., None
            ]
            atom_energy[centres], gradient = self._differentiate(system, centres, vectors, filled)

            forces[centres] += gradient.sum(axis=1)
            g, d, neighbours = gradient[filled], vectors[filled], slots[filled]
            np.subtract.at(forces, neighbours, g)
            np.subtract.at(atom_virial, neighbours, g[:, :, None] * d[:, None, :])
        flat = atom_virial.reshape(-1, 9)
        return Result(atom_energy.sum(), forces, flat.sum(axis=0), atom_energy, flat, overflow)

    def _differentiate(
        self, system: System, centres: Array, vectors: Array, filled: Array
    ) -> tuple[Array, Array]:
        parameters = [np.zeros((len(centres), 0))]
        if system.fparam is not None:
            parameters.append(np.tile(system.fparam, (len(centres), 1)))
        if system.aparam is not None:
            parameters.append(system.aparam[centres])
        with torch_threads(self._threads), torch.inference_mode(False), torch.enable_grad():
            inputs = torch.from_numpy(vectors).requires_grad_()
            types = torch.from_numpy(system.types[centres]).long()
            energies = self._module(
                inputs, torch.from_numpy(filled), types, torch.from_numpy(np.hstack(parameters))
            )
            (gradient,) = torch.autograd.grad(energies.sum(), inputs)
        return energies.detach().numpy(), gradient.numpy()
