"""Some atoms that go through the steps of a model together, and the record of their way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...modules.messages import State
from ...neighbours.nearest import Nearest

Gradients = Sequence[Tensor | None]
"""The gradient of the energy by each of some tensors, or None where it has none."""


class Call:
    """A call of a function of tensors, which can be gone through backwards once.

    With `keep` it holds the autograd graph. Otherwise it holds only its inputs, and calls the
    function again on the way back.
    """

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], inputs: State, keep: bool
    ) -> None:
        self._function = function
        self._inputs = [
            tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in inputs
        ]
        with torch.set_grad_enabled(keep):
            outputs = function(*self._inputs)
        self._outputs_with_graph = outputs if keep else None
        self.outputs = tuple(output.detach() for output in outputs)

    def back(self, gradients: Gradients) -> Gradients:
        """Turn the gradients by the first few outputs into those by all the inputs."""
        outputs = self._outputs_with_graph
        if outputs is None:
            outputs = self._function(*self._inputs)
        roots = []
        root_gradients = []
        for output, gradient in zip(outputs, gradients, strict=False):
            if gradient is not None and output.requires_grad:
                roots.append(output)
                root_gradients.append(gradient)
        if roots:
            torch.autograd.backward(roots, root_gradients)
        return [tensor.grad for tensor in self._inputs]


@dataclass(eq=False)
class Block:
    """Some centres, with the calls that they have gone through and not yet gone back through."""

    centres: Tensor
    """The indices of its atoms in the patch."""
    nearest: Nearest
    """Their neighbours, in only as many columns as these atoms need."""
    types: Tensor
    """Their types."""
    keeps_graphs: bool
    """Whether its calls keep their autograd graphs, and are not computed again on the way back."""
    calls: list[Call] = field(default_factory=list)
    """Its calls, first to last."""
    gradients: Gradients = ()
    """The gradients by the outputs of its last call."""

    @property
    def state(self) -> State:
        """The outputs of its last call."""
        return self.calls[-1].outputs

    def go(self, function: Callable[..., State], inputs: State) -> None:
        """Call a function, and record the call for the way back."""
        self.calls.append(Call(function, inputs, keep=self.keeps_graphs))

    def go_back(self) -> None:
        """Take the gradients back through the last call, and forget that call."""
        self.gradients = self.calls.pop().back(self.gradients)
