"""Lifts a frozen TensorFlow graph of any release, by following it back from the atomic energies."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from .._errors import CannotLiftError
from ..model.description import NO_PARAMETERS, Description, Fitting, Network, Parameters, SeA
from ..model.info import Selection
from .common import not_an_energy_model, statistics
from .graph_patterns import (
    constant,
    is_zero,
    last_layer,
    match,
    network,
    op_of,
    operands,
    require,
    skip,
    unexpected,
)
from .graphdef import Graph, Node, numpy_type

_ENVIRONMENT_OPS = ("ProdEnvMatA", "DescrptSeA", "DescrptNorot")
# Parts of op names that give away a feature, and what to call it.
_OTHER_FEATURES = {
    "Nvnmd": "it is an NVNMD model",
    "PairTab": "it has use_srtab (a pair table, such as ZBL)",
    "TabulateFusion": "it is compressed",
    "ProdEnvMatAMix": "its descriptor is of the type se_atten",
    "SeR": "its descriptor is, or has a part, of the type se_e2_r",
    "SeAMask": "its descriptor is of the type se_a_mask",
    "SeAEf": "its descriptor is of the type se_a_ef",
}


def check_kind(graph: Graph) -> None:
    """Refuses a model that no engine will run."""
    kind = graph.text("model_attr/model_type") or "ener"
    if kind != "ener":
        raise not_an_energy_model(kind)
    if graph.integer("spin_attr/ntypes_spin"):
        raise not_an_energy_model("spin")
    if graph.text("modifier_attr/type"):
        raise not_an_energy_model("long-range (DPLR)")


def lift_graph(graph: Graph) -> Description:
    check_kind(graph)
    output = graph.first("o_atom_energy", "atom_energy_test")
    graph.first("o_force", "force_test")  # A file cut off between two nodes still parses.
    environment = _environment(graph)
    n_types = len(environment.attributes["sel_a"])

    fittings, inputs = zip(*(_fitting(output, a, n_types) for a in range(n_types)), strict=True)
    parts = [operands(node, "ConcatV2") for node in inputs]
    normalisations = dict(map(_parameters, parts[0][1:]))
    if list(normalisations) not in ([], ["t_fparam"], ["t_aparam"], ["t_fparam", "t_aparam"]):
        raise unexpected(inputs[0])
    return Description(
        type_map=tuple(graph.text("model_attr/tmap").split()),
        descriptor=_descriptor([part[0] for part in parts], environment),
        fittings=fittings,
        interface_precision=numpy_type(graph["t_coord"].attributes["dtype"]).name,
        fparam=normalisations.get("t_fparam", NO_PARAMETERS),
        aparam=normalisations.get("t_aparam", NO_PARAMETERS),
    )


def _environment(graph: Graph) -> Node:
    ops = {node.op for node in graph.nodes.values()}
    for word, reason in _OTHER_FEATURES.items():
        if any(word in op for op in ops):
            raise CannotLiftError(reason)
    if "Descrpt" in ops:
        raise CannotLiftError("its descriptor is of the type loc_frame")
    if any(name.startswith("type_embed_net") for name in graph.nodes):
        raise CannotLiftError("it has a type_embedding")
    found = [node for node in graph.nodes.values() if node.op in _ENVIRONMENT_OPS]
    if len(found) != 1:
        raise CannotLiftError("it is a hybrid or linear model, or has no se_e2_a descriptor")
    return found[0]


@dataclass(frozen=True)
class _Energy:
    """An atom's energy as a constant plus multiples of networks, known by their last nodes."""

    offset: float
    terms: tuple[tuple[float, Node], ...] = ()

    def __add__(self, other: "_Energy") -> "_Energy":
        return _Energy(self.offset + other.offset, self.terms + other.terms)

    def times(self, factor: float) -> "_Energy":
        return _Energy(self.offset * factor, tuple((c * factor, node) for c, node in self.terms))


def _depends_on_types_alone(node: Node) -> bool:
    """Whether a node holds the atoms' types, perhaps with the negative ones replaced."""
    node = skip(node)
    if node.op in ("Slice", "StridedSlice", "Minimum", "Maximum", "ExpandDims", "Tile"):
        return _depends_on_types_alone(node.inputs[0])
    if op_of(node) == "Select":
        return _is_real_atom(node.inputs[0]) and _depends_on_types_alone(node.inputs[1])
    return node.name == "t_type"


def _is_real_atom(node: Node) -> bool:
    node = skip(node)
    if node.op in ("ExpandDims", "Tile"):
        return _is_real_atom(node.inputs[0])
    found = match(node, ("GreaterEqual", "types", 0))
    return found is not None and _depends_on_types_alone(found["types"])


def _energy(node: Node, a: int, n_types: int) -> _Energy:
    """What a node holds for an atom of type a."""
    node = skip(node)
    if last_layer(node):
        return _Energy(0.0, ((1.0, node),))
    if node.op == "Const" and node.value.size == 1:
        return _Energy(node.value.item())
    if _is_real_atom(node):
        return _Energy(1.0)
    if op_of(node) == "Select" and _is_real_atom(node.inputs[0]):
        return _energy(node.inputs[1], a, n_types)
    if node.op == "ConcatV2" and len(parts := operands(node, "ConcatV2")) == n_types:
        return _energy(parts[a], a, n_types)
    if node.op == "GatherV2" and _depends_on_types_alone(node.inputs[1]):
        table = skip(node.inputs[0])
        values = constant(table.inputs[0] if table.op == "StridedSlice" else table)
        if values.size == n_types:
            return _Energy(values.ravel()[a].item())
    if op_of(node) in ("Add", "Sub", "Mul"):
        left, right = (_energy(part, a, n_types) for part in node.inputs)
        if node.op != "Mul":
            return left + right.times(-1 if node.op == "Sub" else 1)
        if not (left.terms and right.terms):
            return left.times(right.offset) if left.terms else right.times(left.offset)
    if node.op == "Mean":
        raise CannotLiftError("its fitting net has tot_ener_zero")
    raise unexpected(node)


def _fitting(output: Node, a: int, n_types: int) -> tuple[Fitting, Node]:
    """The fitting of one type, and its input."""
    energy = _energy(output, a, n_types)
    real: list[tuple[float, Network, Node]] = []
    vacuum: list[tuple[float, Network, Node]] = []
    for factor, node in energy.terms:
        layers, inputs = network(node)
        zero = is_zero(operands(inputs, "ConcatV2")[0])
        (vacuum if zero else real).append((factor, layers, inputs))
    if len(real) != 1 or len(vacuum) > 1:
        raise CannotLiftError("its energy is a combination of several networks")
    scale, layers, inputs = real[0]
    for factor, copy, _ in vacuum:
        if factor != -scale or [id(x.weight) for x in copy] != [id(x.weight) for x in layers]:
            raise CannotLiftError("its atom_ener term is not the fitting net's own")
    return Fitting(layers, scale, energy.offset, subtract_vacuum=bool(vacuum)), inputs


def _behind(node: Node, *ops: str) -> Node:
    node = skip(node)
    return _behind(node.inputs[0], *ops) if node.op in ops else node


def _parameters(node: Node) -> tuple[str, Parameters]:
    found = require(_behind(node, "Tile", "Slice"), ("Mul", ("Sub", "input", "MEAN"), "SCALE"))
    return found["input"].name, Parameters(found["MEAN"].value, found["SCALE"].value)


def _descriptor(by_type: list[Node], environment: Node) -> SeA:
    sel = tuple(environment.attributes["sel_a"])
    n = len(sel)
    rows: list[tuple[Network | None, ...]] = []
    shapes = set()
    for a, node in enumerate(by_type):
        # A type's input is a slice of all types' branches, or the only branch that it has.
        branches = operands(_behind(node, "Slice"), "ConcatV2")
        if len(branches) not in (1, n):
            raise unexpected(node)
        branch = branches[a % len(branches)]
        if is_zero(branch):
            rows.append((None,) * n)
            continue
        found = require(branch, ("BatchMatMul", "sums", ("Slice", "sums", "START", "SIZE")))
        total, normaliser = _normalised(found["sums"])
        rows.append(_embeddings(total, environment, a))
        shapes.add((normaliser, int(found["SIZE"].value[-1])))
    networks = [net for row in rows for net in row if net]
    if len(shapes) != 1 or not networks or any(environment.attributes["sel_r"]):
        raise unexpected(environment)

    normaliser, axis = shapes.pop()
    mean, std = statistics(constant(environment.inputs[5]), constant(environment.inputs[6]), n)
    rcut, rcut_smth = (np.float32(environment.attributes[k]) for k in ("rcut_r", "rcut_r_smth"))
    return SeA(
        selection=Selection(float(rcut), sel, nearest_overall_first=False),
        rcut_smth=float(rcut_smth),
        switch_width=float(rcut - rcut_smth),
        protection=0.0,
        mean=mean,
        std=std,
        embeddings=tuple(rows),
        muted=np.zeros((n, n), dtype=bool),
        hidden=np.zeros((n, n), dtype=bool),
        normaliser=normaliser,
        channels=networks[0][-1].weight.shape[1],
        axis=axis,
    )


def _normalised(node: Node) -> tuple[Node, float]:
    if found := match(node, ("RealDiv", "total", "SLOTS")):
        return found["total"], float(found["SLOTS"].value.item())
    found = require(node, ("Mul", "total", "FACTOR"))
    return found["total"], 1 / found["FACTOR"].value.item()


def _embeddings(total: Node, environment: Node, a: int) -> tuple[Network | None, ...]:
    """The network for each neighbour type, in a sum of products of rows and embeddings."""
    sel = environment.attributes["sel_a"]
    columns = [(4 * (end - size), 4 * size) for size, end in zip(sel, accumulate(sel), strict=True)]
    networks: list[Network | None] = [None] * len(sel)
    for term in (t for t in operands(total, "Add", "AddN") if not is_zero(t)):
        # Up to 1.x the embeddings of all types are joined, and enter a single product.
        for embedded in operands(require(term, ("BatchMatMul", "rows", "g"))["g"], "ConcatV2"):
            if is_zero(embedded):
                continue
            layers, inputs = network(embedded)
            found = require(inputs, ("Slice", ("Slice", "rows", "START", "SIZE"), "ZERO", "ONE"))
            span = (found["START"].value[-1], found["SIZE"].value[-1])
            if span not in columns or found["ZERO"].value.any() or found["ONE"].value[-1] != 1:
                raise unexpected(inputs)
            b = columns.index(span)
            if _is_kept(found["rows"], environment, a, b):
                networks[b] = layers
    return tuple(networks)


def _is_kept(rows: Node, environment: Node, a: int, b: int) -> bool:
    """Whether a pair of types passes the mask with which a one-sided model excludes pairs."""
    rows, kept = _behind(rows, "Slice"), True
    if found := match(rows, ("Mul", "rows", ("GatherV2", "MASK"))):
        n = len(environment.attributes["sel_a"])
        rows, kept = _behind(found["rows"], "Slice"), bool(found["MASK"].value.reshape(n, n)[a, b])
    if rows is not environment:
        raise unexpected(rows)
    return kept
