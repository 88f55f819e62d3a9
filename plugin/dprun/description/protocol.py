"""What the rest of a description asks of a descriptor, of whatever kind."""

from abc import ABC, abstractmethod

from .info import Selection
from .networks import Layer
from .parts import parts_in


class Descriptor(ABC):
    """The part of a model that turns an atom's surroundings into the inputs of a fitting net.

    A new kind is a frozen dataclass that derives from this class, and has a module in
    `dprun.modules.energies`. It need have neither slots nor messages.
    """

    @property
    @abstractmethod
    def name(self) -> str:
        """What users call this descriptor, as `dprun info` prints it."""

    @property
    @abstractmethod
    def n_types(self) -> int:
        """The number of atom types."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features that it gives for each atom."""

    @property
    @abstractmethod
    def cutoffs(self) -> tuple[float, ...]:
        """Its main cutoff, and then any inner ones that only some of its parts use."""

    @property
    def precisions(self) -> set[str]:
        """The precisions that its weights are stored in, such as {"float32"}."""
        return {layer.weight.dtype.name for layer in parts_in(self, Layer)}

    @property
    def selections(self) -> list[Selection]:
        """The rules by which neighbours get its slots, the main one first. It may have none."""
        return []

    @property
    def n_vectors(self) -> int:
        """The number of vectors that it can give beside the features. See `readout.py`."""
        return 0

    @property
    def message_width(self) -> int:
        """The most values that an atom sends its neighbours at once; 0 if it sends none."""
        return 0
