"""What a front end needs to know about any model, lifted or not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._base.limits import check_cutoff, check_parameters, check_slots, check_types
from .checks import require, require_array, require_positive


@dataclass(frozen=True)
class Selection:
    """The rule by which the neighbours of an atom get a model's slots."""

    rcut: float
    """The distance below which a neighbour competes for a slot."""
    sel: tuple[int, ...]
    """The numbers of slots, which the nearest neighbours fill."""
    by_type: bool
    """Whether `sel` has an entry for each type, and not one for all."""
    overall: int = 0
    """If not 0, only this many nearest neighbours of any type compete for the slots."""

    def __post_init__(self) -> None:
        has_slots = min(self.sel) >= 0 and sum(self.sel) > 0
        require(has_slots, f"sel must hold some slots, got {self.sel}")
        require_positive(self.rcut, problem=f"rcut must be positive, got {self.rcut}")
        check_slots(sum(self.sel))


@dataclass(frozen=True)
class Output:
    """A quantity that a model gives for each atom, and summed for each frame."""

    name: str
    """One of "energy", "dipole", "polarizability", "dos", "property" and "population"."""
    width: int
    """The number of values for one atom."""
    rank: int
    """How the values rotate: 0 for scalars, 1 for vectors and 2 for tensors."""
    label: str = ""
    """The name that a property has in its data sets."""
    is_intensive: bool = False
    """Whether users want the mean over a frame's atoms, and not the sum."""

    def __post_init__(self) -> None:
        require(self.width > 0, f"it gives {self.width} values for an atom")
        check_parameters(self.width)


ENERGY = Output("energy", width=1, rank=0)
DIPOLE = Output("dipole", width=3, rank=1)
POLARIZABILITY = Output("polarizability", width=9, rank=2)
POPULATION = Output("population", width=2, rank=0)


@dataclass(frozen=True)
class Spins:
    """How a model sees spins: as *virtual atoms*, which have types of their own.

    An atom with the spin S has its virtual atom at its own position plus scale * S. The tuples have
    an entry for each real type, and those types come first among the model's.
    """

    virtual_types: tuple[int, ...]
    """The type of an atom's virtual atom, or -1 if it has none."""
    scales: tuple[float, ...]
    """In Å for a unit of spin. It is 0 for an element whose spin plays no part."""
    strains_spins: bool
    """Whether the virial is that of a strain which deforms the spins too, as in older graphs."""
    allows_zero: bool = True
    """Whether a spin may be zero. A descriptor with no env_protection would divide by it."""
    may_be_listed: bool = False
    """Whether a frame may list the virtual atoms in place of spins, as TensorFlow's data do."""

    def __post_init__(self) -> None:
        require_array(np.array(self.scales), (len(self.virtual_types),), "virtual_scale")

    @classmethod
    def of_doubled_types(cls, scales: Sequence[float]) -> Self:
        """Return the spins of a PyTorch model, where even an atom with none has a virtual atom."""
        n_types = len(scales)
        return cls(tuple(range(n_types, 2 * n_types)), tuple(scales), strains_spins=False)


@dataclass(frozen=True)
class LongRange:
    """The Gaussian charges of a DPLR model, which sit on atoms and on Wannier centroids.

    A dipole model gives the vector from an atom to its centroid. Charges are in units of e.
    """

    charges: tuple[float, ...]
    """The charge of each type's ion."""
    centroid_charges: tuple[float, ...]
    """The charge of each type's centroid. It is 0 for a type that has none."""
    spacing: float
    """The Ewald sum takes waves down to twice this length, in Å. Training calls it `ewald_h`."""
    beta: float
    """The inverse width of the Gaussians, in 1/Å."""

    def __post_init__(self) -> None:
        require_array(np.array(self.charges), (len(self.centroid_charges),), "sys_charge_map")
        require_array(np.array(self.centroid_charges), (len(self.charges),), "model_charge_map")
        require_positive(self.spacing, self.beta, problem="ewald_h or ewald_beta is not positive")


@dataclass(frozen=True)
class ModelInfo:
    """What a model takes and gives, with nothing of how it computes."""

    n_types: int
    """The number of atom types."""
    type_map: tuple[str, ...]
    """The element of each type. It is empty if the file names no elements."""
    cutoffs: tuple[float, ...]
    """The distinct cutoffs of all parts of the model, largest first."""
    interface_precision: str
    """The precision of coordinates and neighbour lists: "float32" or "float64"."""
    network_precision: str
    """The precision of the networks; the highest, if they differ."""
    n_fparam: int = 0
    """The number of parameters that the model takes for each frame."""
    n_aparam: int = 0
    """The number of parameters that the model takes for each atom."""
    n_charge_spin: int = 0
    """2 if the model takes a frame's charge and spin, and otherwise 0."""
    default_fparam: tuple[float, ...] | None = None
    """The frame parameters to use when the caller gives none, if the file has any."""
    default_charge_spin: tuple[float, ...] | None = None
    """The charge and spin to use when the caller gives none, if the file has any."""
    message_width: int = 0
    """The values per atom that the model passes to ghosts at once; 0 if it passes none."""
    outputs: tuple[Output, ...] = (ENERGY,)
    """The quantities that the model gives. The first is the one that it was fitted to."""
    silent_types: tuple[int, ...] = ()
    """The types whose atoms are only neighbours, and have no output of their own."""
    spins: Spins | None = None
    """How the model sees spins, if it does."""
    long_range: LongRange | None = None
    """The charges whose energy is to be added to the model's, if there are any."""
    takes_efield: bool = False
    """Whether the model takes the direction of an electric field at each atom."""
    needs_whole_frames: bool = False
    """Whether the model cannot run on a host's domain."""

    def __post_init__(self) -> None:
        require(self.n_types > 0, "it has no atom types")
        names_all_or_none = len(self.type_map) in (0, self.n_types)
        require(names_all_or_none, f"the type map must name {self.n_types} types")
        check_types(self.n_types)
        for count in (self.n_fparam, self.n_aparam, self.n_charge_spin):
            require(count >= 0, f"it takes a parameter of {count} values")
            check_parameters(count)
        for cutoff in self.cutoffs:
            require(cutoff > 0, f"rcut must be positive, got {cutoff}")
            check_cutoff(cutoff)
        if self.long_range is not None:
            require(len(self.long_range.charges) == self.n_types, "sys_charge_map lacks a type")

    @property
    def kind(self) -> str:
        """What users call the model: "spin", "dplr", or else the name of its output."""
        if self.spins is not None:
            return "spin"
        return "dplr" if self.long_range is not None else self.outputs[0].name
