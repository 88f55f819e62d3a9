"""What spins add to the first features of DPA-4."""

import torch
from torch import Tensor, nn

from ...description.dpa4 import spins as described
from ...description.networks import Activation, activate
from ...neighbours.nearest import Nearest
from ..functions import optional, parameter


class SpinInputs(nn.Module):
    """In its methods, `spins` is [..., 3] and `types` is of the atoms that have them."""

    has_spin: Tensor
    to_degree_one: Tensor

    def __init__(
        self, inputs: described.SpinInputs, activation: Activation, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.activation = activation
        self.magnitude = nn.ParameterList(parameter(matrix, dtype) for matrix in inputs.magnitude)
        self.own = parameter(inputs.own, dtype)
        self.of_senders = parameter(inputs.of_senders, dtype)
        self.in_seed = optional(parameter, inputs.in_seed, dtype)
        self.register_buffer("has_spin", torch.tensor(inputs.has_spin))
        self.register_buffer("to_degree_one", torch.tensor(described.TO_DEGREE_ONE, dtype=dtype))

    def carried(self, nearest: Nearest, types: Tensor) -> Tensor:
        """Return the atoms' spins, which their first neighbours tell."""
        spins: Tensor = nearest.vectors[:, 0] / described.CARRIER_SCALE * self.has_spin[types, None]
        return spins.to(self.own.dtype)

    def scalars(self, spins: Tensor, types: Tensor) -> Tensor:
        """Return what the embeddings gain, [..., channels]."""
        first, second = self.magnitude
        hidden = activate(torch, self.activation, spins.square().sum(-1, keepdim=True) @ first)
        gains: Tensor = hidden @ second * self.has_spin[types, None]
        return gains

    def vectors(self, spins: Tensor, factors: Tensor) -> Tensor:
        """Return features of the degree 1, [..., 3, channels], with factors [..., channels]."""
        return (spins @ self.to_degree_one)[..., None] * factors[..., None, :]
