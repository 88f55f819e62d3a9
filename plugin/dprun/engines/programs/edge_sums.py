"""Turns the gradient by the vector of each edge into forces and virials."""

from ..._base.arrays import Tensor
from ...neighbours.nearest import Nearest
from .patch import Patch


class EdgeSums:
    """The forces and virials on a patch's atoms, added up from the gradients of edges.

    Attributes:
        forces: [atoms, 3].
        virials: [atoms, 9], or None if only their total is wanted, which follows from the forces.
    """

    def __init__(self, patch: Patch, splits_virial: bool) -> None:
        """An edge's virial goes to its neighbour, or with `splits_virial` half to each atom."""
        self._space = patch.space
        self._splits_virial = splits_virial
        self.forces: Tensor = patch.space.full((len(patch.types), 3), 0)
        self.virials: Tensor = (
            patch.space.full((len(patch.types), 9), 0) if patch.per_atom else None
        )

    def add(self, centres: Tensor, nearest: Nearest, gradient: Tensor) -> None:
        """Add the gradient by the vectors of some centres, which is zero in an empty column."""
        self.forces[centres] += gradient.sum(1)
        self._add_to_neighbours(self.forces, nearest, -gradient)
        if self.virials is None:
            return
        virials = -_products(nearest, gradient)
        if self._splits_virial:
            virials = virials / 2
            self.virials[centres] += virials.sum(1)
        self._add_to_neighbours(self.virials, nearest, virials)

    def move_virial_to_centres(self, nearest: Nearest, gradient: Tensor) -> None:
        """Take the virial of a part of the gradient from the neighbours, for all the centres."""
        products = _products(nearest, gradient)
        self._add_to_neighbours(self.virials, nearest, products)
        self.virials[: len(products)] -= products.sum(1)

    def _add_to_neighbours(self, sums: Tensor, nearest: Nearest, values: Tensor) -> None:
        neighbours = nearest.atoms.clip(0, None).reshape(-1)
        self._space.add_rows(sums, neighbours, values.reshape(-1, sums.shape[1]))


def _products(nearest: Nearest, gradient: Tensor) -> Tensor:
    """Return the outer product of each edge's gradient and vector, [centres, columns, 9]."""
    products = gradient[..., None] * nearest.vectors[..., None, :]
    return products.reshape(*nearest.atoms.shape, 9)
