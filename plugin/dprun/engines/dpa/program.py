"""The fused engine's program on a GPU, for a model that has attention layers or passes messages.

It takes the atoms block by block. A block holds atoms with like numbers of neighbours, so hardly
any work goes to empty columns.
"""

import math

import torch
from torch import Tensor

from ...description.model import Description
from ...neighbours.nearest import Nearest
from ..programs.edge_sums import EdgeSums
from ..programs.lifted import LiftedProgram, largest_tensor, most_neighbours
from ..programs.patch import Patch
from .blocks import Block
from .sweep import Sweep

_BLOCK_BYTES = 1 << 28
"""The memory for the largest tensor of a block."""
_GRAPH_BYTES = 1 << 33
"""The memory for all the autograd graphs that are kept for the way back."""
_TENSORS_PER_STEP = 4
_PATCH_SIZE = 4096
_USUAL_DENSITY = 0.1  # atoms per Å^3, as in water


class DpaProgram(LiftedProgram):
    """Sorts a patch into blocks, and has a `Sweep` take them through the model."""

    def __init__(self, model: Description, precision: str, device: str) -> None:
        super().__init__(model, precision, device)
        self.patch_size = _PATCH_SIZE
        self._value_bytes: int = getattr(torch, precision).itemsize
        self._most_columns, self._most_inner_columns = most_neighbours(model)
        self._n_steps = len(self.messenger.steps) if self.messenger else 0

    def batch_atoms(self) -> int:
        """Return as many atoms of usual matter as can keep all their graphs for the way back."""

        def neighbours(cutoff: float, most: int) -> int:
            return max(min(round(_USUAL_DENSITY * 4 / 3 * math.pi * cutoff**3), most), 1)

        atom_bytes = self._atom_bytes(
            neighbours(self.info.cutoffs[0], self._most_columns),
            neighbours(self.model.inner_cutoff, self._most_inner_columns),
        )
        graph_bytes = atom_bytes * max(self._n_steps, 1) * _TENSORS_PER_STEP
        return min(_GRAPH_BYTES // graph_bytes, _PATCH_SIZE)

    def _run(self, patch: Patch, sums: EdgeSums) -> Tensor:
        return Sweep(self, self.messenger, patch, blocks=self._blocks(patch)).run(sums)

    def _blocks(self, patch: Patch) -> list[Block]:
        """Sort the centres by their numbers of neighbours, and cut them into blocks."""
        nearest = patch.nearest.first(patch.nearest.atoms.shape[1] + 1)  # Even a lone atom has one.
        counts = (nearest.atoms >= 0).sum(1).clamp(1, self._most_columns)
        inner_counts = nearest.within(self.model.inner_cutoff).sum(1)
        inner_counts = inner_counts.clamp(1, self._most_inner_columns)
        order = torch.argsort(inner_counts * (self._most_columns + 1) + counts, stable=True)

        atom_bytes = self._atom_bytes(int(counts.max()), int(inner_counts.max()))
        n_blocks = min(math.ceil(len(order) * atom_bytes / _BLOCK_BYTES), len(order))

        blocks = []
        graph_bytes = 0
        for centres in order.tensor_split(n_blocks):
            columns = int(counts[centres].max())
            inner_columns = int(inner_counts[centres].max())
            tensor_bytes = len(centres) * self._atom_bytes(columns, inner_columns)
            graph_bytes += tensor_bytes * self._n_steps * _TENSORS_PER_STEP
            trimmed = Nearest(
                self.space,
                atoms=nearest.atoms[centres, :columns],
                types=nearest.types[centres, :columns],
                vectors=nearest.vectors[centres, :columns],
                inner=inner_columns,
            )
            block = Block(
                centres=centres,
                nearest=trimmed,
                types=patch.types[centres],
                keeps_graphs=graph_bytes <= _GRAPH_BYTES and not patch.values_only,
            )
            blocks.append(block)
        return blocks

    def _atom_bytes(self, columns: int, inner_columns: int) -> int:
        """Estimate the bytes that the largest tensor has for an atom with so many neighbours."""
        return self._value_bytes * largest_tensor(self.model, columns, inner_columns)
