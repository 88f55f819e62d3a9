"""A whole model as a module that users can differentiate, compile and train."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from .._base.arrays import Array, Space
from .._base.errors import DprunWarning
from ..description.model import Description
from ..neighbours.lists import Overflow
from ..neighbours.nearest import Nearest, overflow_warning
from .energies import AtomEnergies, Term
from .hessian import hessian_by_edges, is_a_sum_over_edges
from .inputs import Inputs as Inputs
from .inputs import Structure, make_inputs, structure_of

if TYPE_CHECKING:
    from ase import Atoms


def _without_autocast(tensor: Tensor) -> AbstractContextManager[object]:
    """Return a context in which a caller's autocast lowers no precision on a tensor's device."""
    device_type = tensor.device.type
    if device_type in ("cpu", "cuda") and torch.is_autocast_enabled(device_type):
        return torch.autocast(device_type, enabled=False)
    return nullcontext()


class Model(nn.Module):
    """The mathematics of a model, with its weights as parameters. `dprun.torch.load` makes one.

    `inputs` turns a structure into the tensors that the other methods take:

        energy, forces = model.energy_and_forces(*model.inputs(atoms))

    Attributes:
        type_map: The element of each type. It is empty if the file names no elements.
        cutoff: The model's longest cutoff, in Å.
    """

    _has_warned = False

    def __init__(self, description: Description, dtype: torch.dtype) -> None:
        super().__init__()
        self._description = description
        self._source: Path | None = None
        self.type_map = list(description.type_map)
        self.cutoff = description.info.cutoffs[0]
        self.energies = AtomEnergies(description, dtype)

    def inputs(self, atoms: "Atoms", types: Array | None = None) -> Inputs:
        """Return the arguments of the other methods, for one structure. Call it outside any trace.

        Args:
            atoms: The structure. If the model takes `fparam`, `aparam` or `charge_spin`, they come
                from `atoms.info`. The first two may be in `atoms.arrays` instead.
            types: The type of each atom, [atoms], to use in place of the symbols.

        Returns:
            The structure and its neighbour list, on the device of the model's parameters.

        Raises:
            InputError: If the model lacks an element or a type, a parameter is missing or has the
                wrong shape, the cell is unusable, or two atoms coincide.
        """
        structure = structure_of(atoms, types, self._description.info, self.type_map)
        inputs, overflow = self._inputs(structure)
        if overflow is not None and not self._has_warned:
            self._has_warned = True
            warnings.warn(overflow_warning(overflow, self.type_map), DprunWarning, stacklevel=2)
        return inputs

    def forward(self, *arguments: Tensor) -> Tensor:
        """Return each atom's energy, [atoms], in eV and float64, from the fields of `Inputs`."""
        inputs = Inputs(*arguments)
        with _without_autocast(inputs.positions):
            nearest, passed = self._surroundings(inputs)
            energies: Tensor = self.energies(
                nearest, inputs.types, inputs.fparam, inputs.aparam, passed
            )
        return energies

    def energy_and_forces(self, positions: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        """Return the total energy in eV, and the forces, [atoms, 3], in eV/Å.

        The arguments are the fields of `Inputs`. Both results can be differentiated by the
        parameters, as a training loss needs.
        """
        if not torch.compiler.is_compiling() and torch.is_inference_mode_enabled():
            # In that mode, torch 2.9 gives a gradient of zeros.
            with torch.inference_mode(False), torch.no_grad():
                return self.energy_and_forces(*(tensor.clone() for tensor in (positions, *others)))

        def total_energy(positions: Tensor) -> Tensor:
            energies: Tensor = self(positions, *others)
            return energies.sum()

        with _without_autocast(positions):  # The way back is subject to it too.
            gradient, energy = torch.func.grad_and_value(total_energy)(positions)
        return energy, -gradient

    def hessian(self, positions: Tensor, *others: Tensor) -> Tensor:
        """Return the second derivatives of the energy, [atoms, 3, atoms, 3], in eV/Å^2.

        The arguments are the fields of `Inputs`. If all descriptors are sums over neighbours, as
        `se_e2_a` is, it takes few passes. Otherwise, or with a pair table or a skip in the fitting
        net's first layer, it takes a backward pass for each coordinate.
        """
        with torch.inference_mode(False), torch.enable_grad(), _without_autocast(positions):
            # Autograd takes no tensor that was made in inference mode, but takes its copy.
            positions = positions.detach().clone().requires_grad_()
            others = tuple(tensor.clone() for tensor in others)
            if is_a_sum_over_edges(self.energies):
                inputs = Inputs(positions, *others)
                n_features = max(term.networks[0][0].inputs for term in self._description.terms)
                return hessian_by_edges(
                    self.energies, lambda: self._surroundings(inputs)[0], inputs, n_features
                )
            energy = self(positions, *others).sum()
            (gradient,) = torch.autograd.grad(energy, positions, create_graph=True)
            rows = [
                torch.autograd.grad(component, positions, retain_graph=True)[0]
                for component in gradient.flatten()
            ]
        return torch.stack(rows).reshape(*positions.shape, *positions.shape)

    def _inputs(self, structure: Structure) -> tuple[Inputs, Overflow | None]:
        """Return the inputs for a structure that has been checked, and any overflow of `sel`."""
        device = next(self.parameters()).device
        return make_inputs(structure, self._description, self.cutoff, device)

    def _surroundings(self, inputs: Inputs) -> tuple[Nearest, Tensor | None]:
        """Return the neighbours, and the result of any descriptor that passes messages."""
        positions = inputs.positions
        filled = inputs.neighbours >= 0
        atoms = inputs.neighbours.clamp(min=0)
        vectors = positions[atoms] - positions[:, None] + inputs.shifts @ inputs.cell
        nearest = Nearest(
            space=Space(torch, positions.device),
            atoms=inputs.neighbours,
            vectors=vectors * filled[..., None],
            types=torch.where(filled, inputs.types[atoms], -1),
            inner=inputs.inner.shape[0],
        )
        messenger = self.energies.messenger
        if messenger is None:
            return nearest, None
        return nearest, messenger(nearest, inputs.types, inputs.charge_spin)

    def _last_hidden_layer(self, inputs: Inputs) -> Tensor:
        """Return what the last layer of the first term's fitting nets takes."""
        nearest, passed = self._surroundings(inputs)
        term = cast(Term, self.energies.terms[0])
        features = term.describe(nearest, inputs.types, passed)
        return term.fittings.last_hidden_layer(features, inputs.types, inputs.fparam, inputs.aparam)

    def _descriptors(self, inputs: Inputs) -> Tensor:
        """Return the first term's descriptors, as DeePMD-kit's `eval_descriptor` has them."""
        nearest, passed = self._surroundings(inputs)
        features = cast(Term, self.energies.terms[0]).describe(nearest, inputs.types, passed)
        term = self._description.terms[0]
        if term.vacuum_has_type:  # The type features belong to the fitting net, in such a model.
            return features
        type_features = features.new_tensor(term.type_features)[inputs.types]
        return torch.cat([features, type_features], dim=1)
