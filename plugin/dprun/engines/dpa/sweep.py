"""Takes blocks of atoms through a model, to their outputs and back to forces.

Each step of message passing is done for all blocks before the next, with an exchange in between.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor

from ...modules.messages import MessagePassing, State, Step
from ..programs.edge_sums import EdgeSums
from ..programs.lifted import LiftedProgram, charge_spin_of, seeded_sum
from ..programs.patch import Patch
from .blocks import Block, Call
from .delivery import Delivery


@dataclass(frozen=True, eq=False)
class _SentMessages:
    """What the way back needs to know of the messages of one step."""

    sending: Call
    """The call that made them from the atoms' features."""
    deliveries: list[Delivery]
    """One for each kind of message."""


class Sweep:
    """One evaluation of a patch that has been cut into blocks."""

    def __init__(
        self,
        program: LiftedProgram,
        messenger: MessagePassing | None,
        patch: Patch,
        *,
        blocks: list[Block],
    ) -> None:
        self._program = program
        self._messenger = messenger
        self._patch = patch
        self._blocks = blocks
        self._wants_gradients = not patch.values_only
        self._outputs: Tensor = patch.space.full((patch.n_centres, program.model.output.width), 0)
        # The gradient by a block's vectors that does not go through the messages.
        self._direct_gradients: dict[Block, Tensor] = {}

    def run(self, sums: EdgeSums) -> Tensor:
        """Return the centres' outputs, and add the gradients of the edges to `sums`."""
        if self._messenger is None:
            for block in self._blocks:
                self._fit(block)
        else:
            self._pass_messages(self._messenger)
        if not self._wants_gradients:
            return self._outputs

        for block in self._blocks:
            gradient = self._direct_gradients[block]
            for through_messages in block.gradients:
                if through_messages is not None:
                    gradient = gradient + through_messages
            sums.add(block.centres, block.nearest, gradient)
        return self._outputs

    def _pass_messages(self, messenger: MessagePassing) -> None:
        for block in self._blocks:
            self._start(messenger, block)
        sent = [self._step_forward(messenger, step) for step in cast(list[Step], messenger.steps)]
        for block in self._blocks:
            self._fit(block)
        if not self._wants_gradients:
            return
        while sent:  # Each step's messages are freed as soon as they are done with.
            self._step_back(sent.pop())
        for block in self._blocks:
            block.go_back()

    def _start(self, messenger: MessagePassing, block: Block) -> None:
        # The function is kept by the block, so it must not refer to it, or neither would be freed.
        nearest = block.nearest
        types = block.types
        charge_spin = charge_spin_of(self._patch, block.centres)

        def start(vectors: Tensor) -> State:
            return messenger.start(replace(nearest, vectors=vectors), types, charge_spin)

        block.go(start, (nearest.vectors,))

    def _fit(self, block: Block) -> None:
        """Compute a block's outputs, and their gradient by its vectors and its last state."""
        state: State = ()
        if self._messenger is not None:
            # Unless the output has directions, it depends only on the atoms' features.
            state = block.state if self._program.uses_vectors else block.state[:1]
        vectors, *leaves = (
            tensor.detach().requires_grad_(tensor.is_floating_point() and self._wants_gradients)
            for tensor in (block.nearest.vectors, *state)
        )
        nearest = replace(block.nearest, vectors=vectors)
        outputs = self._program.outputs(self._patch, block.centres, nearest, tuple(leaves) or None)
        self._outputs[block.centres] = outputs.detach().reshape(len(block.centres), -1)
        if not self._wants_gradients:
            return
        seeded_sum(outputs, self._patch, block.centres).backward()
        by_vectors = torch.zeros_like(vectors) if vectors.grad is None else vectors.grad
        self._direct_gradients[block] = by_vectors
        block.gradients = [leaf.grad for leaf in leaves]

    def _step_forward(self, messenger: MessagePassing, step: Step) -> _SentMessages:
        patch = self._patch
        sending = Call(step.messages, (self._all_nodes(),), keep=True)
        kinds: Sequence[Tensor] = sending.outputs
        if patch.exchange is not None:
            kinds = _in_one_exchange(patch.exchange.forward, kinds)
        deliveries = [Delivery(rows) for rows in kinds]

        def take_step(block: Block) -> None:
            senders = messenger.senders(block.nearest)
            if patch.mapping is not None:
                senders = patch.mapping[senders]
            messages = [delivery.to(senders) for delivery in deliveries]
            block.go(lambda *state: step(state, messages), block.state)

        for block in self._blocks:
            take_step(block)
        return _SentMessages(sending, deliveries)

    def _all_nodes(self) -> Tensor:
        """Return the present features of all centres, in the patch's order."""
        first = self._blocks[0].state[0]
        nodes = first.new_empty(self._patch.n_centres, first.shape[1])
        for block in self._blocks:
            nodes[block.centres] = block.state[0]
        return nodes

    def _step_back(self, sent: _SentMessages) -> None:
        patch = self._patch
        for block in self._blocks:
            block.go_back()
        by_messages = [delivery.gradient for delivery in sent.deliveries]
        if patch.exchange is not None:
            by_messages = _in_one_exchange(patch.exchange.reverse, by_messages)
        (by_nodes,) = sent.sending.back([rows[: patch.n_centres] for rows in by_messages])
        assert by_nodes is not None
        for block in self._blocks:
            by_own_nodes, *by_the_rest = block.gradients
            total = by_nodes[block.centres]
            if by_own_nodes is not None:
                total = total + by_own_nodes
            block.gradients = [total, *by_the_rest]


def _in_one_exchange(move: Callable[[Tensor], Tensor], kinds: Sequence[Tensor]) -> list[Tensor]:
    """Move all kinds of message between the ranks at once."""
    joined = move(torch.cat(list(kinds), dim=1))
    widths = [rows.shape[1] for rows in kinds]
    return [rows.contiguous() for rows in joined.split(widths, dim=1)]
