"""What spins add to the first features of DPA-4."""

import numpy as np

from .....description.dpa4.spins import CARRIER_SCALE, TO_DEGREE_ONE, SpinInputs
from .....description.info import Selection
from .....description.networks import Activation
from ...compiler import operations as ops
from ...compiler.graph import Value
from ..builder import Builder, Neighbourhood


class Spins:
    """The spin of an atom, which is read in the present stage, and later its neighbours'."""

    def __init__(
        self, builder: Builder, inputs: SpinInputs, activation: Activation, cutoff: float
    ) -> None:
        self._builder = builder
        self._inputs = inputs
        self._activation = activation
        n_types = len(inputs.has_spin)
        first_neighbour = Selection(cutoff, (1,), by_type=False)
        carrier = Neighbourhood(builder, first_neighbour, np.zeros((n_types, n_types), bool))
        self._has_spin = builder.of_types(inputs.has_spin)
        self._own = carrier.vectors.sum(1).T * self._has_spin * (1 / CARRIER_SCALE)

    def receive(self, senders: Value, sender_types: Value) -> None:
        """Get the neighbours' spins, in a later stage."""
        self._sender_types = sender_types.T
        self.of_senders = ops.gather(self._own, senders.T)
        """[edges, 3]"""

    def scalars(self) -> tuple[Value, Value]:
        """Return what the embeddings of the atom and of its neighbours gain."""
        first, second = self._inputs.magnitude

        def gains(spins: Value) -> Value:
            return ops.activate(self._activation, (spins * spins).sum(1) * first) @ second

        senders_have_spin = ops.gather(self._inputs.has_spin[:, None], self._sender_types)
        return gains(self._own) * self._has_spin, gains(self.of_senders) * senders_have_spin

    def own_vectors(self) -> Value:
        """Return features of the degree 1, [3, channels]."""
        components: Value = self._own @ TO_DEGREE_ONE
        return components.T * self._builder.of_types(self._inputs.own)

    def vectors_of_senders(self, weights: Value) -> Value:
        """Return the same for the neighbours, summed with weights [1, edges]."""
        factors = ops.gather(self._inputs.of_senders, self._sender_types)
        components: Value = self.of_senders @ TO_DEGREE_ONE
        return (components * weights.T).T @ factors
