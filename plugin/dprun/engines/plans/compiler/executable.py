"""A compiled plan, and its run over some atoms."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from .... import _native
from ...._base import arrays
from . import memory
from .fusion import fuse
from .gradients import add_way_back
from .graph import Array, Plan
from .instructions import N_FIXED_SYMBOLS, Length
from .lowering import lower

Memory = dict[Array, arrays.Array]
"""The padded numpy array that stands for each of some arrays of a plan."""

# With no messages, a thread takes a run of atoms through all stages while its arrays stay in the
# cache. A run has enough atoms to make up for reading the weights of a fitting net.
_RUN_BYTES = 8 << 20
_LEAST_RUN = 12


class Exchange(Protocol):
    """Moves rows between the ranks, as `PatchExchange` does."""

    def forward(self, values: arrays.Array, /) -> arrays.Array: ...
    def reverse(self, gradient: arrays.Array, /) -> arrays.Array: ...


@dataclass(frozen=True, kw_only=True)
class Job:
    """What one evaluation works on."""

    counts: arrays.Array
    """The value of each symbol that counts edges, [atoms, symbols]."""
    given: Memory
    """The arrays that the caller fills or reads."""
    n_senders: int
    """The number of atoms, and of any ghosts that get their messages by the exchange."""
    exchange: Exchange | None


class _Step(NamedTuple):
    """A compiled stage."""

    kernels: _native.Stage32
    arrays: list[Array]
    zeroed: list[Array]
    """The arrays that it is the first to add to."""
    received: list[Array]
    """The messages that it is the first to read."""
    returned: list[Array]
    """The gradients by messages that it adds to."""


class Executable:
    """Runs a plan. Arrays that are not in use at the same time share their memory.

    Args:
        plan: The way forward. It is used up.
        given: The arrays that each `Job` brings.
        goes_back: Whether to add the way back, from the arrays that have a gradient.
    """

    def __init__(
        self, plan: Plan, given: Callable[[], Sequence[Array]], *, dtype: str, goes_back: bool
    ) -> None:
        self._dtype = dtype
        for stage in plan.stages:
            fuse(stage)
        if goes_back:
            n_forward = len(plan.stages)
            add_way_back(plan)
            for stage in plan.stages[n_forward:]:
                fuse(stage)

        self._steps: list[_Step] = []
        native_stage = _native.Stage32 if dtype == "float32" else _native.Stage64
        constants: dict[int, arrays.Array] = {}
        seen: set[Array] = set()
        received: set[Array] = set()
        for stage in plan.stages:
            code = lower(stage)
            if not code.instructions:
                continue
            for matrix in code.constants:
                if id(matrix) not in constants:
                    constants[id(matrix)] = memory.padded(matrix[None], dtype)
            own_constants = tuple(constants[id(matrix)] for matrix in code.constants)
            messages = [array for array in code.arrays if array.is_message]
            gathered = {array for array, kind in stage.reads if kind == "whole_array"}
            scattered = {value.details[0] for value in stage.values if value.kind == "scatter"}
            step = _Step(
                kernels=native_stage(stage.unit.symbol, code.instructions, own_constants),
                arrays=code.arrays,
                zeroed=[
                    array for array in code.arrays if array.starts_at_zero and array not in seen
                ],
                received=[array for array in messages if array in gathered - received],
                returned=[array for array in messages if array in scattered],
            )
            self._steps.append(step)
            seen.update(code.arrays)
            received.update(step.received)
        self._passes_messages = any(step.received for step in self._steps)
        self._slots, self._slot_of = _share_slots(self._steps, set(given()))
        self._arenas: dict[int, memory.Arena] = defaultdict(lambda: memory.Arena(dtype))

    def run(self, job: Job, threads: int) -> None:
        """Run all stages. With the same number of threads, the same job gives the same bits."""
        n_atoms = len(job.counts)
        shares = list(
            pairwise(np.linspace(0, n_atoms, min(threads, n_atoms) + 1, dtype=int).tolist())
        )
        with ThreadPoolExecutor(max(len(shares) - 1, 1)) as pool:

            def in_parallel(work: Callable[[int, int, int], None]) -> None:
                """Call work(thread, first atom, end atom) for each share."""
                others = [pool.submit(work, k, *shares[k]) for k in range(1, len(shares))]
                work(0, *shares[0])
                for other in others:
                    other.result()

            if self._passes_messages:
                self._run_in_step(job, in_parallel, len(shares))
            else:
                in_parallel(lambda thread, first, end: self._run_apart(job, thread, first, end))

    def _run_apart(self, job: Job, thread: int, first_atom: int, end_atom: int) -> None:
        """Take some atoms through all stages, a run of them at a time."""
        counts = job.counts[first_atom:end_atom]
        values_per_atom = sum(map(math.prod, self._shapes(counts, n_atoms=1, n_senders=1)))
        atom_bytes = np.dtype(self._dtype).itemsize * max(values_per_atom, 1)
        size = min(max(_RUN_BYTES // atom_bytes, _LEAST_RUN), len(counts))
        own = self._memory(thread, self._shapes(counts, size, size))
        for first in range(first_atom, end_atom, size):
            atoms = slice(first, min(first + size, end_atom))
            present = own | {array: values[atoms] for array, values in job.given.items()}
            for step in self._steps:
                for array in step.zeroed:
                    present[array].fill(0)
                used = tuple(present[array] for array in step.arrays)
                step.kernels.run(used, job.counts[atoms], 0, atoms.stop - first)

    def _run_in_step(
        self,
        job: Job,
        in_parallel: Callable[[Callable[[int, int, int], None]], None],
        n_threads: int,
    ) -> None:
        """Take all atoms through each stage before the next."""
        n_atoms = len(job.counts)
        present = self._memory(0, self._shapes(job.counts, n_atoms, job.n_senders)) | job.given

        def take(step: _Step) -> None:
            if job.exchange is not None and step.received:
                _move(job.exchange.forward, step.received, present)
            for array in (*step.zeroed, *step.returned):
                present[array].fill(0)
            # Any atom may add to any sender's row, so each further thread has rows of its own.
            private = [
                {array: memory.zeros(present[array].shape, self._dtype) for array in step.returned}
                for _ in range(1, n_threads)
            ]
            used = [
                tuple(own.get(array, present[array]) for array in step.arrays)
                for own in [{}, *private]
            ]
            in_parallel(lambda thread, *atoms: step.kernels.run(used[thread], job.counts, *atoms))
            for own in private:
                for array, rows in own.items():
                    present[array][..., : array.columns.factor] += rows[..., : array.columns.factor]
            if job.exchange is not None and step.returned:
                _move(job.exchange.reverse, step.returned, present)

        for step in self._steps:
            take(step)

    def _shapes(
        self, counts: arrays.Array, n_atoms: int, n_senders: int
    ) -> list[tuple[int, int, int]]:
        """Return the shape of each slot, for atoms with such numbers of edges."""
        largest = [1] * N_FIXED_SYMBOLS + counts.max(0).tolist()

        def size(length: Length) -> int:
            return int(length.factor * largest[length.symbol])

        return [
            memory.padded_shape(
                n_senders if slot.is_message else n_atoms,
                size(slot.rows) * size(slot.repeats),
                size(slot.columns),
                self._dtype,
            )
            for slot in self._slots
        ]

    def _memory(self, thread: int, shapes: list[tuple[int, int, int]]) -> Memory:
        slots = self._arenas[thread].arrays(shapes)
        return {array: slots[slot] for array, slot in self._slot_of.items()}


def _share_slots(steps: list[_Step], given: set[Array]) -> tuple[list[Array], dict[Array, int]]:
    """Return an array of each slot's shape, and the slot of each array that is not given."""
    last_steps = {array: index for index, step in enumerate(steps) for array in step.arrays}
    slots: list[Array] = []
    slot_of: dict[Array, int] = {}
    free: dict[object, list[int]] = defaultdict(list)

    def free_slots_for(array: Array) -> list[int]:
        return free[array.rows, array.columns, array.repeats, array.is_message]

    for index, step in enumerate(steps):
        own = [array for array in step.arrays if array not in given]
        for array in own:
            if array in slot_of:
                continue
            if not free_slots_for(array):
                free_slots_for(array).append(len(slots))
                slots.append(array)
            slot_of[array] = free_slots_for(array).pop()
        for array in own:
            if last_steps[array] == index:
                free_slots_for(array).append(slot_of[array])
    return slots, slot_of


def _move(
    move: Callable[[arrays.Array], arrays.Array], messages: list[Array], present: Memory
) -> None:
    """Move all kinds of message between the ranks at once."""
    kinds = [present[array][:, 0, : array.columns.factor] for array in messages]
    moved = move(np.hstack(kinds))
    ends = np.cumsum([rows.shape[1] for rows in kinds])
    for rows, new_rows in zip(kinds, np.hsplit(moved, ends[:-1]), strict=True):
        rows[:] = new_rows
