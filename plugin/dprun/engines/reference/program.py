"""The reference engine's program: the modules of the mathematics as they are, and autograd.

It has no tables and no kernels, and shares no step of its way with the fused engine's for DPA.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from ...description.model import Description
from ...modules.messages import MessagePassing, Messages, Step
from ...neighbours.nearest import Nearest
from ..programs.edge_sums import EdgeSums
from ..programs.lifted import (
    LiftedProgram,
    charge_spin_of,
    largest_tensor,
    most_neighbours,
    seeded_sum,
)
from ..programs.patch import Patch
from ..programs.torch_program import exchanged

_Output = TypeVar("_Output")


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Consecutive centres of a patch, with their neighbours."""

    centres: Tensor
    nearest: Nearest


class ReferenceProgram(LiftedProgram):
    """Evaluates a patch forwards, and leaves the way back to autograd."""

    def __init__(self, model: Description, precision: str, device: str) -> None:
        super().__init__(model, precision, device)
        self.size_patches(largest_tensor(model, *most_neighbours(model)))

    def _run(self, patch: Patch, sums: EdgeSums) -> Tensor:
        centres = self.space.arange(patch.n_centres)
        nearest = patch.nearest.first(max(patch.nearest.atoms.shape[1], 1))
        vectors = nearest.vectors.detach().requires_grad_(not patch.values_only)
        if self.messenger is None:
            energies = self.outputs(patch, centres, replace(nearest, vectors=vectors))
        else:
            energies = self._pass_messages(self.messenger, patch, replace(nearest, vectors=vectors))
        if patch.values_only:
            return energies
        total = seeded_sum(energies, patch, centres)
        (gradient,) = torch.autograd.grad(total, vectors, materialize_grads=True)
        sums.add(centres, nearest, gradient.detach())
        return energies.detach()

    def _pass_messages(self, messenger: MessagePassing, patch: Patch, nearest: Nearest) -> Tensor:
        """Return the energies of a patch that has all the atoms of a rank.

        So that a large one fits into memory, it goes through each step in chunks, whose
        intermediate values torch computes again on the way back.
        """
        chunks = self._chunks(nearest)
        call = _call if len(chunks) == 1 else _call_without_keeping
        senders = [messenger.senders(chunk.nearest) for chunk in chunks]
        if patch.mapping is not None:
            senders = [patch.mapping[atoms] for atoms in senders]

        def identities(chunk: _Chunk) -> tuple[Tensor, Tensor]:
            return patch.types[chunk.centres], charge_spin_of(patch, chunk.centres)

        states = [call(messenger.start, chunk.nearest, *identities(chunk)) for chunk in chunks]
        for step in cast(list[Step], messenger.steps):
            nodes = torch.cat([state[0] for state in states])
            kinds = _with_ghosts(step.messages(nodes), patch)
            states = [
                call(step, state, [Messages(rows, atoms) for rows in kinds])
                for state, atoms in zip(states, senders, strict=True)
            ]

        outputs = [
            call(self.outputs, patch, chunk.centres, chunk.nearest, state)
            for chunk, state in zip(chunks, states, strict=True)
        ]
        return torch.cat(outputs)

    def _chunks(self, nearest: Nearest) -> list[_Chunk]:
        inner = max(int(nearest.within(self.model.inner_cutoff).sum(1).max()), 1)
        size = self.patch_size
        parts = zip(
            self.space.arange(len(nearest.atoms)).split(size),
            nearest.atoms.split(size),
            nearest.types.split(size),
            nearest.vectors.split(size),
            strict=True,
        )
        return [
            _Chunk(centres, Nearest(self.space, atoms, types, vectors, inner))
            for centres, atoms, types, vectors in parts
        ]


def _with_ghosts(kinds: list[Tensor], patch: Patch) -> list[Tensor]:
    """Add rows for the ghosts of other ranks to each kind of message, in one exchange."""
    if patch.exchange is None:
        return kinds
    joined = exchanged(torch.cat(kinds, dim=1), patch.exchange)
    return list(joined.split([rows.shape[1] for rows in kinds], dim=1))


def _call(function: Callable[..., _Output], *arguments: Any) -> _Output:
    return function(*arguments)


def _call_without_keeping(function: Callable[..., _Output], *arguments: Any) -> _Output:
    from torch.utils.checkpoint import checkpoint  # This is slow to import.

    output: _Output = checkpoint(function, *arguments, use_reentrant=False)
    return output
