"""A compiled plan as a function of a patch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Array
from ..._base.limits import check
from ..programs.patch import Patch
from .compiler import graph, memory
from .compiler.executable import Executable, Job
from .compiler.gradients import gradient_of
from .compiler.graph import Value
from .models.builder import Builder

# An index is stored as a number like any other, and float32 counts no further.
_MOST_SENDERS = 1 << 24


class Outcome(NamedTuple):
    outputs: list[Array]
    """Each is [atoms, width]."""
    gradient: Array
    """The gradient of their seeded sum by the vectors of the patch's list; 0 with no seeds."""


class CompiledPlan:
    """Evaluates the rows that `outputs_of` gives, and with `goes_back` their gradient."""

    def __init__(
        self, builder: Builder, outputs_of: Callable[[Builder], list[Value]], *, goes_back: bool
    ) -> None:
        self._dtype = builder.precision
        self._outputs = [output.stored() for output in outputs_of(builder)]
        self._seeds = [gradient_of(output) for output in self._outputs] if goes_back else []
        self._neighbourhoods = builder.neighbourhoods
        self._vectors = [neighbourhood.vectors.stored() for neighbourhood in builder.neighbourhoods]
        self._sources = {value.stored(): source for value, source in builder.sources.items()}
        self._executable = Executable(builder, self._given, dtype=self._dtype, goes_back=goes_back)

    def _given(self) -> list[graph.Array]:
        by_vectors = [vectors.gradient for vectors in self._vectors if vectors.gradient]
        return [*self._sources, *self._outputs, *self._seeds, *by_vectors]

    def run(self, patch: Patch, seeds: Sequence[Array], threads: int) -> Outcome:
        """Evaluate a patch. With `goes_back`, there is a seed [atoms, width] for each output."""
        check(len(patch.types), _MOST_SENDERS, "a rank has {} atoms and ghosts")
        all_edges = [neighbourhood.find(patch) for neighbourhood in self._neighbourhoods]
        matrices = {array: source(patch, all_edges) for array, source in self._sources.items()}
        matrices |= {array: seed[:, None] for array, seed in zip(self._seeds, seeds, strict=True)}
        for output in self._outputs:
            matrices[output] = np.zeros((patch.n_centres, 1, output.columns.factor))
        given = {array: memory.padded(values, self._dtype) for array, values in matrices.items()}
        for vectors in self._vectors:
            if vectors.gradient is not None:
                given[vectors.gradient] = memory.zeros(given[vectors].shape, self._dtype)

        job = Job(
            counts=np.stack([edges.counts for edges in all_edges], axis=1).astype(np.int32),
            given=given,
            n_senders=patch.n_centres if patch.exchange is None else len(patch.types),
            exchange=patch.exchange,
        )
        self._executable.run(job, threads)

        gradient = np.zeros(patch.nearest.vectors.shape)
        for vectors, edges in zip(self._vectors, all_edges, strict=True):
            if vectors.gradient is not None:
                edges.add_to_columns(gradient, given[vectors.gradient].mT)
        outputs = [given[output][:, 0, : output.columns.factor] for output in self._outputs]
        return Outcome([values.astype(np.float64) for values in outputs], gradient)
