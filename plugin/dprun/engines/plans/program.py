"""The program that runs the plans of a DPA model, and joins their results in float64."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from ..._base.arrays import NUMPY, Array
from ...description.dpa3 import check_charge_spin
from ...description.model import Description, Term
from ..programs.edge_sums import EdgeSums
from ..programs.patch import Patch
from ..programs.program import PatchResult, Program
from .compiled import CompiledPlan, Outcome
from .compiler.graph import Value
from .models.builder import Builder, centre_types
from .models.repulsion import table_outputs, zbl_outputs
from .models.terms import model_outputs

_PATCH_SIZE = 512
# Up to this many values of messages on all edges, a plan may keep more for the way back.
_SMALL_PATCH_VALUES = 1 << 25


class _Plans:
    """The variants of one plan. Each is compiled when it is first needed."""

    def __init__(self, outputs_of: Callable[[Builder], list[Value]], precision: str) -> None:
        self._outputs_of = outputs_of
        self._precision = precision
        self._variants: dict[tuple[bool, bool], CompiledPlan] = {}

    def run(
        self, patch: Patch, seeds: Sequence[Array], threads: int, *, is_small: bool = False
    ) -> Outcome:
        """Evaluate a patch, and go back if there are seeds."""
        goes_back = len(seeds) > 0
        variant = (goes_back, goes_back and is_small)
        if variant not in self._variants:
            builder = Builder(self._precision, is_small=variant[1])
            self._variants[variant] = CompiledPlan(builder, self._outputs_of, goes_back=goes_back)
        return self._variants[variant].run(patch, seeds, threads)


class PlanProgram(Program):
    """Runs a description on the CPU, with numpy and the kernels."""

    space = NUMPY
    can_exchange = True
    takes_seed = True
    mixes_parameters = True
    patch_size = _PATCH_SIZE

    def __init__(self, model: Description, precision: str) -> None:
        model = replace(model, terms=tuple(term.with_biases_in_offsets() for term in model.terms))
        self._model = model
        self.info = replace(model.info, network_precision=precision)
        self.selections = model.selections
        self._threads = 1
        self._scales, self._offsets = zip(*map(_scales_and_offsets, model.terms), strict=True)
        self._terms = _Plans(partial(model_outputs, model=model), precision)
        if model.zbl is not None:
            outputs_of = partial(zbl_outputs, potential=model.zbl, cutoff=self.info.cutoffs[0])
            self._zbl = _Plans(outputs_of, "float64")
        if model.pair_table is not None:
            self._table = _Plans(partial(table_outputs, table=model.pair_table), "float64")

    @contextmanager
    def settings(self, threads: int) -> Iterator[None]:
        self._threads = threads
        yield

    def wants_spread(self, per_atom: bool) -> bool:
        return False

    def run(self, patch: Patch) -> PatchResult:
        check_charge_spin(patch.charge_spin)
        seed = np.ones((patch.n_centres, self._model.output.width))
        if patch.seed is not None:
            seed = seed * patch.seed
        sums = EdgeSums(patch, self._model.splits_virial)
        if self._model.pair_table is None:
            values = self._networks(patch, seed, sums)
        else:
            values = self._blended(patch, seed, sums)
        if patch.values_only:
            return PatchResult(values)
        return PatchResult(values, sums.forces, sums.virials)

    def _evaluate(
        self, plans: _Plans, patch: Patch, seeds: list[Array], sums: EdgeSums
    ) -> list[Array]:
        """Return a plan's outputs, and add their gradient to `sums` if that is wanted."""
        message_values = patch.nearest.atoms.size * self.info.message_width
        outputs, gradient = plans.run(
            patch,
            [] if patch.values_only else seeds,
            self._threads,
            is_small=message_values <= _SMALL_PATCH_VALUES,
        )
        if not patch.values_only:
            sums.add(np.arange(patch.n_centres), patch.nearest, gradient)
        return outputs

    def _networks(self, patch: Patch, seed: Array, sums: EdgeSums) -> Array:
        """Return the sum of the terms and of any ZBL potential."""
        types = centre_types(patch)
        seeds = [seed * scales[types] for scales in self._scales]
        outputs = self._evaluate(self._terms, patch, seeds, sums)
        parts = [
            output * scales[types] + offsets[types]
            for output, scales, offsets in zip(outputs, self._scales, self._offsets, strict=True)
        ]
        if self._model.zbl is not None:
            parts += self._evaluate(self._zbl, patch, [seed], sums)
        return np.asarray(np.sum(parts, axis=0))

    def _blended(self, patch: Patch, seed: Array, sums: EdgeSums) -> Array:
        """Return the energies of a model with a pair table."""
        table = self._model.pair_table
        assert table is not None
        share, of_table = self._table.run(patch, [], self._threads).outputs
        of_table = of_table + table.offsets[centre_types(patch), None]
        of_networks = self._networks(patch, seed * (1 - share), sums)
        if not patch.values_only:
            self._evaluate(
                self._table, patch, [seed * (of_table - of_networks), seed * share], sums
            )
            if table.shares_virial and patch.per_atom:
                gradient = self._table.run(patch, [0 * seed, seed * share], self._threads).gradient
                sums.move_virial_to_centres(patch.nearest, gradient / 2)
        return np.asarray(of_networks + share * (of_table - of_networks))


def _scales_and_offsets(term: Term) -> tuple[Array, Array]:
    """Return what turns the plan's output for a term into the term's own, each [types, width]."""
    if term.readout is not None:
        return term.readout.scales, term.readout.offsets
    scales, offsets = np.array(
        [[[fitting.scale], [fitting.offset]] for fitting in term.fittings]
    ).swapaxes(0, 1)
    return scales, offsets
