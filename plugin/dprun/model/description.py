"""A model as plain data. docs/architecture.md has the mathematics that these fields enter.

A description does not remember its file's format: where DeePMD-kit's backends differ, the readers
turn the difference into data. Each class checks itself when it is made.
"""

from dataclasses import dataclass

import numpy as np

from .._errors import DamagedModelError
from .info import Array, ModelInfo, Selection

# In the order of dprun::Activation in the C++ library.
ACTIVATIONS = ("linear", "tanh", "relu", "relu6", "softplus", "sigmoid", "silu", "gelu", "silut")
GELU_CUBIC = 0.044715


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise DamagedModelError(problem)


def _require_array(array: Array, shape: tuple[int, ...], name: str) -> None:
    _require(array.shape == shape, f"{name} must have the shape {shape}, got {array.shape}")
    _require(np.isfinite(array).all(), f"{name} holds NaN or inf")


@dataclass(frozen=True)
class Activation:
    name: str
    parameter: float = 0.0
    """The cubic coefficient of gelu, or the threshold of silut."""


@dataclass(frozen=True, eq=False)
class Layer:
    """y = activation(x @ weight + bias) * timestep, plus x or [x, x] if it has a skip."""

    weight: Array
    bias: Array
    activation: Activation
    timestep: Array | None = None
    skip: bool = False

    def __post_init__(self) -> None:
        _require(self.weight.ndim == 2 and self.weight.size, "a layer's weights are no matrix")
        inputs, outputs = self.weight.shape
        _require_array(self.weight, (inputs, outputs), "a layer's matrix")
        _require_array(self.bias, (outputs,), "a layer's bias")
        if self.timestep is not None:
            _require_array(self.timestep, (outputs,), "a layer's timestep")
        _require(not self.skip or outputs in (inputs, 2 * inputs), "a skip joins unequal widths")


Network = tuple[Layer, ...]


def _require_network(network: Network, inputs: int, outputs: int, name: str) -> None:
    given = [inputs, *(layer.weight.shape[1] for layer in network)]
    taken = [*(layer.weight.shape[0] for layer in network), outputs]
    _require(network and given == taken, f"the layers of {name} do not fit together")


@dataclass(frozen=True, eq=False)
class SeA:
    """The se_e2_a descriptor. Tables over pairs are indexed [centre type][neighbour type]."""

    selection: Selection
    rcut_smth: float
    switch_width: float
    """rcut - rcut_smth, as the backend rounds it."""
    protection: float
    mean: Array
    """Of the first column of the environment matrix, by centre type."""
    std: Array
    """Of its four columns, by centre type."""
    embeddings: tuple[tuple[Network | None, ...], ...]
    """None for a pair that adds nothing, not even for its empty slots."""
    muted: Array
    """Pairs whose neighbours use up slots but add nothing."""
    hidden: Array
    """Pairs whose neighbours become empty slots."""
    normaliser: float
    """What the sum over slots is divided by."""
    channels: int
    axis: int

    def __post_init__(self) -> None:
        n, sel = self.n_types, self.selection.sel
        _require(n and min(sel) >= 0 and sum(sel), f"sel must hold some slots, got {sel}")
        radii = (self.selection.rcut, self.switch_width, self.normaliser)
        _require(all(0 < x < np.inf for x in radii), "rcut must be positive and above rcut_smth")
        _require(0 <= self.protection < np.inf, "env_protection must not be negative")
        _require(1 <= self.axis <= self.channels, "axis_neuron exceeds the embedding's width")
        _require_array(self.mean, (n,), "the descriptor's mean")
        _require_array(self.std, (n, 4), "the descriptor's standard deviation")
        _require((self.std > 0).all(), "the descriptor's standard deviation is not positive")
        _require_array(self.muted, (n, n), "exclude_types")
        _require_array(self.hidden, (n, n), "pair_exclude_types")
        _require([len(row) for row in self.embeddings] == [n] * n, "embedding nets are missing")
        for network in self.distinct_embeddings():
            _require_network(network, 1, self.channels, "an embedding net")

    @property
    def n_types(self) -> int:
        return len(self.selection.sel)

    def distinct_embeddings(self) -> list[Network]:
        return list(dict.fromkeys(net for row in self.embeddings for net in row if net is not None))


@dataclass(frozen=True, eq=False)
class Fitting:
    """The energy of an atom of one type: scale * network(descriptor, parameters) + offset."""

    network: Network
    scale: float
    offset: float
    subtract_vacuum: bool
    """Whether the network's output for a zero descriptor is subtracted before scaling."""


@dataclass(frozen=True, eq=False)
class Parameters:
    """The normalisation of fparam or aparam: (value - mean) * inverse_std."""

    mean: Array
    inverse_std: Array

    def __post_init__(self) -> None:
        _require_array(self.mean, (self.size,), "a parameter's mean")
        _require_array(self.inverse_std, (self.size,), "a parameter's standard deviation")

    @property
    def size(self) -> int:
        return self.mean.size


NO_PARAMETERS = Parameters(np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Description:
    type_map: tuple[str, ...]
    descriptor: SeA
    fittings: tuple[Fitting, ...]
    interface_precision: str
    fparam: Parameters = NO_PARAMETERS
    aparam: Parameters = NO_PARAMETERS
    default_fparam: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        n = self.descriptor.n_types
        _require(len(self.type_map) in (0, n), f"the type map must name {n} types")
        _require(len(self.fittings) == n, f"there must be {n} fitting nets")
        inputs = self.descriptor.channels * self.descriptor.axis
        inputs += self.fparam.size + self.aparam.size
        for fitting in self.fittings:
            _require_network(fitting.network, inputs, 1, "a fitting net")
            _require_array(np.array([fitting.scale, fitting.offset]), (2,), "the energy bias")
        if self.default_fparam is not None:
            _require_array(np.array(self.default_fparam), (self.fparam.size,), "default_fparam")

    @property
    def precisions(self) -> set[str]:
        networks = [*self.descriptor.distinct_embeddings(), *(f.network for f in self.fittings)]
        return {layer.weight.dtype.name for network in networks for layer in network}

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(
            n_types=self.descriptor.n_types,
            type_map=self.type_map,
            cutoffs=(self.descriptor.selection.rcut,),
            interface_precision=self.interface_precision,
            network_precision=max(self.precisions),
            n_fparam=self.fparam.size,
            n_aparam=self.aparam.size,
            default_fparam=self.default_fparam,
        )
