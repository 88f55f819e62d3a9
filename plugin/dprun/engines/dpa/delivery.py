"""Messages that many blocks of atoms read, with one array for the gradient from them all.

Plain autograd would give each block a gradient as large as all the messages.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..._base.forks import cached_property
from ...modules.messages import Messages


class Delivery:
    """One kind of message from all senders, [senders, width]."""

    def __init__(self, rows: Tensor) -> None:
        self.rows = rows.detach().requires_grad_()

    @cached_property
    def gradient(self) -> Tensor:
        """The gradient by the rows, to which each block adds its share on the way back."""
        return torch.zeros_like(self.rows)

    def to(self, senders: Tensor) -> "Delivered":
        """Return the messages for a block whose columns have these senders."""
        return Delivered(self.rows, senders, self)


@dataclass(frozen=True)
class Delivered(Messages):
    """Messages whose gradient goes to their delivery, and not to autograd."""

    delivery: Delivery

    def gathered(self) -> Tensor:
        gathered: Tensor = _Gather.apply(self.rows, self)
        return gathered


class _Gather(torch.autograd.Function):
    """Gathers messages. The rows are an argument so that autograd calls `backward` at all."""

    @staticmethod
    def forward(context: Any, rows: Tensor, messages: Delivered) -> Tensor:
        context.messages = messages
        return torch.embedding(rows, messages.senders)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, None]:
        (gradient,) = gradients
        messages = context.messages
        messages.delivery.gradient.index_add_(0, messages.senders.flatten(), gradient.flatten(0, 1))
        return None, None
