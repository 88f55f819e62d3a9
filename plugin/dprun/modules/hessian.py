"""The exact Hessian of a model whose descriptors are sums over edges, with few passes.

An atom's energy is f(z). There z = W D is what the fitting net's first layer makes of the features
D, which are a product of the sums S, which have one summand for each edge. With J for a derivative
by the positions, its Hessian has three parts:

1. J_z^T (the Hessian of f) J_z, for which only the layers after W are gone through many times;
2. J_S^T (the Hessian of g_D . D by S) J_S, with the gradient g_D held fixed;
3. the Hessian of g_S . S, with the gradient g_S held fixed. It has a 3 x 3 block for each edge.

So the embedding nets and W, which are most of the work, are gone through a few times in all, and
not once for each coordinate.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import torch
from torch import Tensor
from torch.autograd import grad

from ..neighbours.nearest import Nearest
from .descriptors import PairDescriptor
from .energies import AtomEnergies, Term
from .inputs import Inputs

# The largest tensor of a chunk of centres has about this many values, so that it stays in a cache.
_CHUNK_VALUES = 1 << 19
_LEAST_CHUNK = 4


def is_a_sum_over_edges(energies: AtomEnergies) -> bool:
    """Return whether `hessian_by_edges` can take a model."""
    terms = cast(list[Term], energies.terms)
    descriptors = [descriptor for term in terms for descriptor in term.descriptors]
    are_sums = all(isinstance(descriptor, PairDescriptor) for descriptor in descriptors)
    # A skip in the first layer would let the features pass by W.
    skips = any(
        term.fittings.layers_of(kind)[0].skip
        for term in terms
        for kind in range(len(term.fittings.network_of))
    )
    return are_sums and not skips and energies.pair_table is None


def hessian_by_edges(
    energies: AtomEnergies, find_nearest: Callable[[], Nearest], inputs: Inputs, n_features: int
) -> Tensor:
    """Return the Hessian, [atoms, 3, atoms, 3]. No fitting net has over `n_features` inputs."""
    n_atoms, n_neighbours = inputs.neighbours.shape
    most_partners = min(n_atoms, n_neighbours + 1)
    chunk_size = _CHUNK_VALUES // max(3 * most_partners * n_features, 1) + _LEAST_CHUNK
    with _one_thread() if n_atoms <= chunk_size else nullcontext():
        nearest = find_nearest()
        blocks = inputs.positions.new_zeros(n_atoms, n_atoms, 3, 3)
        for centres in _chunks_of_one_type(inputs.types, chunk_size):
            for term in cast(list[Term], energies.terms):
                _add_term(blocks, term, _Chunk.of(centres, nearest), inputs)
        return blocks.transpose(1, 2).contiguous()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Keep work on one thread that is so small that more would mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _chunks_of_one_type(types: Tensor, size: int) -> Iterator[Tensor]:
    for kind in types.unique():
        yield from torch.nonzero(types == kind)[:, 0].split(size)


@dataclass(frozen=True)
class _Chunk:
    """Some centres of one type. The *partners* of a centre are itself and its neighbours."""

    centres: Tensor
    nearest: Nearest
    partners: Tensor
    """The partners of each centre in rising order, each once, [centres, most]. The rest repeat."""

    @classmethod
    def of(cls, centres: Tensor, of_all: Nearest) -> "_Chunk":
        """Return the chunk of some centres, given the neighbours of all atoms."""
        nearest = replace(
            of_all,
            atoms=of_all.atoms[centres],
            types=of_all.types[centres],
            vectors=of_all.vectors[centres].detach().requires_grad_(),
        )
        itself = centres[:, None]
        atoms = torch.cat([itself, torch.where(nearest.atoms < 0, itself, nearest.atoms)], dim=1)
        rows = [row.unique() for row in atoms]
        most = max(map(len, rows))
        partners = [torch.cat([row, row[-1:].expand(most - len(row))]) for row in rows]
        return cls(centres, nearest, torch.stack(partners))

    def places_of(self, atoms: Tensor) -> Tensor:
        """Return where some atoms, [centres, any], are among the partners of each centre."""
        return torch.searchsorted(self.partners, atoms.contiguous())


class _EdgeSum:
    """The sums of one descriptor over the edges of a chunk, and their derivatives."""

    def __init__(self, descriptor: PairDescriptor, chunk: _Chunk, types: Tensor) -> None:
        self._descriptor = descriptor
        self._chunk = chunk
        slots = descriptor.environment(chunk.nearest, types)
        self._vectors = slots.vectors
        self._atoms = descriptor.environment.atoms(chunk.nearest)
        self._rows, self._columns, self._left, self._right = descriptor.edge_factors(slots, types)
        with torch.no_grad():
            self.sums = descriptor.sums(slots, types)
        self.sums.requires_grad_()
        self.features = descriptor.contract(self.sums)

    def differentiate(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return for each edge the derivative of its summand, [edges, 3, ...], and its block."""
        # A summand is the outer product of a left and a right factor, which are much smaller.
        left, right = self._left.detach(), self._right.detach()
        by_summands = gradient[self._rows]
        by_left = (by_summands @ right[:, :, None])[:, :, 0].requires_grad_()
        by_right = (left[:, None] @ by_summands)[:, 0].requires_grad_()
        one_at_a_time = (by_left * self._left).sum() + (by_right * self._right).sum()
        (by_vectors,) = grad(one_at_a_time, self._vectors, create_graph=True)
        sources = [by_left, by_right, self._vectors]
        derivatives = [
            grad(component.sum(), sources, retain_graph=True, materialize_grads=True)
            for component in by_vectors.unbind(-1)
        ]
        # In torch 2.9, the zeros for a source that is not used require a gradient.
        of_left, of_right, rows = (
            torch.stack(each, -2).detach() for each in zip(*derivatives, strict=True)
        )

        both_at_once = of_left @ by_summands @ of_right.mT
        blocks = rows[self._rows, self._columns] + both_at_once + both_at_once.mT
        of_summands = of_left[..., None] * right[:, None, None]
        return of_summands.addcmul_(left[:, None, :, None], of_right[:, :, None]), blocks

    def by_partners(self, by_edges: Tensor) -> Tensor:
        """Turn the derivatives of the summands into J_S, [centres, partners * 3, ...]."""
        chunk = self._chunk
        n_centres, n_partners = chunk.partners.shape
        ends = chunk.places_of(self._atoms)[self._rows, self._columns]
        starts = chunk.places_of(chunk.centres[:, None])[self._rows, 0]
        jacobian = by_edges.new_zeros(n_centres * n_partners, *by_edges.shape[1:])
        jacobian.index_add_(0, self._rows * n_partners + ends, by_edges)
        jacobian.index_add_(0, self._rows * n_partners + starts, by_edges, alpha=-1)
        return jacobian.reshape(n_centres, n_partners * 3, *by_edges.shape[2:])

    def through_weights(self, jacobian: Tensor, weights: Tensor) -> Tensor:
        """Turn J_S into its part of J_z, given the rows of W that these features meet."""
        axis, normaliser = self._descriptor.axis, self._descriptor.normaliser
        if not axis:
            return jacobian.flatten(2) @ weights / normaliser
        sums = self.sums.detach() / normaliser**2
        weights = weights.unflatten(0, (-1, axis))
        # The features are S^T S[:, :axis], and either factor may be the one that changes.
        by_sums = torch.einsum("icn,mnw->icmw", sums[..., :axis], weights)
        by_sums[:, :, :axis] += torch.einsum("icm,mnw->icnw", sums, weights)
        return jacobian.flatten(2) @ by_sums.flatten(1, 2)

    def curvature(self, jacobian: Tensor, by_features: Tensor) -> Tensor | float:
        """Return the second part of the Hessian, in which both factors of the features change."""
        axis, normaliser = self._descriptor.axis, self._descriptor.normaliser
        if not axis:
            return 0.0
        by_features = by_features.unflatten(1, (-1, axis)) / normaliser**2
        first = (jacobian.flatten(1, 2) @ by_features).reshape(*jacobian.shape[:2], -1)
        half = first @ jacobian[..., :axis].flatten(2).mT
        return half + half.mT

    def add_blocks(self, hessian: Tensor, blocks: Tensor) -> None:
        """Add the edges' blocks. An edge's vector is its end minus its start."""
        starts = self._chunk.centres[self._rows]
        ends = self._atoms[self._rows, self._columns]
        blocks = blocks.to(hessian.dtype)
        for one, other in ((starts, ends), (ends, starts)):
            hessian.index_put_((one, one), blocks, accumulate=True)
            hessian.index_put_((one, other), -blocks, accumulate=True)


class _FittingNet:
    """A term's net for the centres of a chunk, with its derivatives by z and by the features."""

    def __init__(self, term: Term, features: Tensor, centres: Tensor, inputs: Inputs) -> None:
        fittings = term.fittings
        types = inputs.types[centres]
        first, *later = fittings.layers_of(int(types[0]))
        others = fittings.other_inputs(
            features, types, inputs.fparam[centres], inputs.aparam[centres]
        )
        self.weights = first.weight.detach()[: features.shape[1]]
        self._change_of_z = features.new_zeros(len(centres), self.weights.shape[1]).requires_grad_()
        output = first(torch.cat([features.detach(), *others], dim=1), self._change_of_z)
        for layer in later:
            output = layer(output)
        # An energy's other terms do not depend on the positions.
        scales = fittings.scales[types, None].to(output.dtype)
        scales.requires_grad_()  # So even a linear net with frozen weights has a second derivative.
        (self._by_z,) = grad(output, self._change_of_z, scales, create_graph=True)
        self.by_features = self._by_z.detach() @ self.weights.T

    def curvature(self, jacobian: Tensor) -> Tensor:
        """Return the first part of the Hessian, given J_z, which is [centres, any, width]."""

        def times_hessian(direction: Tensor) -> Tensor:
            return grad(self._by_z, self._change_of_z, direction, materialize_grads=True)[0]

        products: Tensor = torch.vmap(times_hessian, in_dims=1)(jacobian).detach()
        return jacobian @ products.permute(1, 2, 0)


def _add_term(hessian: Tensor, term: Term, chunk: _Chunk, inputs: Inputs) -> None:
    """Add the part of one term and some centres to a Hessian, [atoms, atoms, 3, 3]."""
    types = inputs.types[chunk.centres]
    descriptors = cast(list[PairDescriptor], term.descriptors)
    parts = [_EdgeSum(descriptor, chunk, types) for descriptor in descriptors]
    net = _FittingNet(term, torch.cat([part.features for part in parts], 1), chunk.centres, inputs)

    sizes = [part.features.shape[1] for part in parts]
    shares = zip(parts, net.weights.split(sizes), net.by_features.split(sizes, 1), strict=True)
    jacobians_of_z = []
    curvatures = []
    for part, weights, by_features in shares:
        (by_sums,) = grad(part.features, part.sums, by_features)
        by_edges, blocks = part.differentiate(by_sums)
        part.add_blocks(hessian, blocks)
        jacobian = part.by_partners(by_edges)
        jacobians_of_z.append(part.through_weights(jacobian, weights))
        curvatures.append(part.curvature(jacobian, by_features))

    square = net.curvature(reduce(torch.add, jacobians_of_z)) + sum(curvatures)
    blocks = square.to(hessian.dtype).unflatten(2, (-1, 3)).unflatten(1, (-1, 3)).transpose(2, 3)
    partners = chunk.partners
    hessian.index_put_((partners[:, :, None], partners[:, None, :]), blocks, accumulate=True)
