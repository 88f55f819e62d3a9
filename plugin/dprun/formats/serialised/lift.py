"""Lifts a model in DeePMD-kit's serialised form, with the behaviour of its PyTorch backend."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._base.arrays import Array
from ..._base.errors import CannotLiftError
from ..._base.limits import check_types
from ...description.info import ENERGY, Output, Selection, Spins
from ...description.model import Description, PairTable, Term
from ...description.protocol import Descriptor
from ..common import with_idle_aparam
from ..descriptor_kinds import is_dpa4
from ..trees import Tree
from .descriptors import lift_descriptor
from .descriptors.local import LiftedDescriptor, pair_mask
from .dpa4.descriptor import lift_dpa4
from .dpa4.fitting import FITTING_TYPES
from .dpa4.model import as_standard, lift_zbl, with_spin_carriers
from .fields import Fields
from .fitting import lift_aparam, lift_fittings, lift_parameters
from .readouts import lift_readout, output_of_fitting

_COMBINATION_TYPES = ("linear", "linear_ener", "zbl")
# The floor under the sum of the weights in the soft minimum that blends in a pair table.
_LEAST_WEIGHT = 1e-20


def lift_serialised(tree: Tree, also_hidden: Array | None = None) -> Description:
    """Lift a model: a descriptor with its fitting nets, or a combination of models.

    Args:
        tree: The model in the serialised form.
        also_hidden: The mask [types, types] of the pairs that an enclosing model excludes.
    """
    if tree.get("type") == "spin_ener":
        return _lift_spin_model(tree)
    tree = as_standard(tree)
    output = output_of_fitting(tree.get("fitting", {}))
    with Fields(tree, "model") as fields:
        model_type = fields.take("type", "standard")
        _drop_common_entries(fields)
        is_standard = model_type == "standard"
        if not is_standard and model_type not in _COMBINATION_TYPES:
            raise CannotLiftError(f"it is a model of the type {model_type}")
        type_map = tuple(map(str, fields.take("type_map") or ()))
        # A standard model need not name its types.
        n_types = len(tree["fitting"]["@variables"]["bias_atom_e"] if is_standard else type_map)
        check_types(n_types)

        hidden = pair_mask(fields.take("pair_exclude_types", []), n_types)
        if also_hidden is not None:
            hidden = hidden | also_hidden
        is_excluded = np.isin(range(n_types), fields.take("atom_exclude_types", []))
        if model_type == "zbl" and (hidden.any() or is_excluded.any()):
            raise CannotLiftError("it has a pair table and excluded types")
        if is_standard:
            model = _lift_standard(fields, hidden, type_map, output)
        else:
            model = _lift_combination(fields, hidden, type_map)
        out_bias = _take_out_bias(fields)
        has_spins = fields.take("has_spins", False)
        if (inert_types := fields.take("zbl", None)) is not None:
            unrepelled = hidden | is_excluded[:, None] | np.isin(range(n_types), inert_types)
            model = replace(model, zbl=lift_zbl(type_map, unrepelled))
    if output != ENERGY:
        return _without_output(model, is_excluded)
    model = _with_bias_and_exclusions(model, out_bias, is_excluded)
    return with_spin_carriers(model, has_spins=has_spins)


def _lift_spin_model(tree: Tree) -> Description:
    """Lift an energy model that has a second type for each element, for the virtual atoms."""
    with Fields(tree, "model") as fields:
        fields.ignore("type @class @version")
        model = lift_serialised(fields.take("backbone_model"))
        with Fields(fields.take("spin"), "spin") as spin:
            spin.expect("allow_missing_label", False)
            scales = np.multiply(spin.take("virtual_scale"), spin.take("use_spin"))
    if model.output != ENERGY:
        raise CannotLiftError(f"it has spins and gives a {model.output.name}")
    return replace(model, spins=Spins.of_doubled_types(scales.tolist()))


def _take_out_bias(fields: Fields) -> Array | None:
    """Return the energy that a model adds to each type."""
    fields.ignore("out_std")
    out_bias: Array | None = fields.take("out_bias", None)
    return out_bias


def _drop_common_entries(fields: Fields) -> None:
    fields.expect("@version", 1, 2, 3)
    fields.ignore("@class rcond preset_out_bias")


def _precision_of(array: Array) -> str:
    return "float32" if array.dtype == np.float32 else "float64"


def _with_bias_and_exclusions(
    model: Description, out_bias: Array | None, is_excluded: Array
) -> Description:
    """Add the bias of each type to a model's energy, and give the excluded types no energy."""
    no_offsets = np.zeros(len(is_excluded))
    offsets = no_offsets if out_bias is None else out_bias.ravel()
    factors = np.where(is_excluded, 0.0, 1.0)
    first, *others = model.terms
    terms = [_scaled(first, factors, offsets)]
    terms += [_scaled(term, factors, no_offsets) for term in others]
    # The table is blended with the terms and not added to them, so it needs the bias too.
    table = model.pair_table
    if table:
        table = replace(table, offsets=table.offsets + offsets)
    precision = model.interface_precision if out_bias is None else _precision_of(out_bias)
    return replace(model, terms=tuple(terms), pair_table=table, interface_precision=precision)


def _scaled(term: Term, factors: Array, offsets: Array) -> Term:
    """Return a term in which each type's energy E has become (E + offset) * factor."""
    by_type = zip(term.fittings, factors.tolist(), offsets.tolist(), strict=True)
    fittings = tuple(
        replace(fitting, scale=fitting.scale * factor, offset=(fitting.offset + offset) * factor)
        for fitting, factor, offset in by_type
    )
    return replace(term, fittings=fittings)


def _without_output(model: Description, is_excluded: Array) -> Description:
    """Return a model with a readout, in which the excluded types have an output of zero."""
    (term,) = model.terms
    assert term.readout is not None
    factors = np.where(is_excluded, 0.0, 1.0)
    readout = replace(term.readout, offsets=term.readout.offsets * factors[:, None])
    term = _scaled(term, factors, offsets=np.zeros(len(factors)))
    return replace(model, terms=(replace(term, readout=readout),))


def _lift_standard(
    fields: Fields, hidden: Array, type_map: tuple[str, ...], output: Output
) -> Description:
    """Lift a descriptor with its fitting nets."""
    descriptor_tree = fields.take("descriptor")
    if is_dpa4(descriptor_tree.get("type")):
        excluded_pairs = pair_mask(
            descriptor_tree["config"].get("exclude_types") or [], len(hidden)
        )
        members = [LiftedDescriptor(lift_dpa4(descriptor_tree, hidden | excluded_pairs))]
    else:
        members = lift_descriptor(descriptor_tree, hidden, with_vectors=output.rank > 0)
    fitting_tree = fields.take("fitting")
    with Fields(fitting_tree, "fitting net") as fitting_fields:
        fparam = lift_parameters(fitting_fields, "fparam")
        aparam, n_idle_aparam = lift_aparam(fitting_fields)
        default_fparam = fitting_fields.take("default_fparam", None)
        biases = fitting_fields.take("bias_atom_e")
        readout = None
        if output == ENERGY:
            fitting_fields.expect("type", "ener", *FITTING_TYPES)
            fitting_fields.expect("var_name", "energy")
            fitting_fields.expect("dim_out", 1)
            fittings = lift_fittings(fitting_fields, members, offsets=biases.ravel())
        else:
            fitting_fields.ignore("type var_name dim_out")
            fittings = lift_fittings(fitting_fields, members, offsets=np.zeros(len(biases)))
            fittings, readout = lift_readout(
                fitting_fields, output, fittings, biases=biases, model=fields
            )

    descriptors = [member.descriptor for member in members]
    _refuse_several_messengers(descriptors)
    no_features = np.zeros((len(hidden), 0))
    features = [member.type_features for member in members if member.type_features is not None]
    term = Term(
        descriptors=tuple(descriptors),
        fittings=fittings,
        type_features=np.hstack([no_features, *features]),
        fparam=fparam,
        aparam=aparam,
        readout=readout,
    )
    if n_idle_aparam:
        term = with_idle_aparam(term, n_idle_aparam)
    return Description(
        type_map=type_map,
        terms=(term,),
        interface_precision=_precision_of(biases),
        default_fparam=tuple(default_fparam) if default_fparam and fparam.size else None,
        output=output,
    )


def _refuse_several_messengers(descriptors: Sequence[Descriptor]) -> None:
    if sum(descriptor.message_width > 0 for descriptor in descriptors) > 1:
        raise CannotLiftError("several of its descriptors pass messages")


def _lift_combination(fields: Fields, hidden: Array, type_map: tuple[str, ...]) -> Description:
    """Lift a weighted sum of models, or a model that is blended with a pair table."""
    trees = fields.take("models")
    weights = fields.take("weights", "mean")
    if any(tuple(tree["type_map"]) != type_map for tree in trees):
        raise CannotLiftError("its parts have type maps of their own")
    table = None
    blend_start = fields.take("sw_rmin", None)
    if blend_start is not None:
        table = _lift_pair_table(trees[1], fields, blend_start)
        trees = trees[:1]
        weights = "sum"
    if isinstance(weights, str):
        named_weights = {"sum": 1, "mean": 1 / len(trees)}
        weights = [named_weights[weights]] * len(trees)

    models = [lift_serialised(tree, hidden) for tree in trees]
    if any(model.pair_table for model in models):
        raise CannotLiftError("it is a combination of models with pair tables")
    if not all(model.selections for model in models):
        raise CannotLiftError("it is a combination of DPA-4 with another model than ZBL")
    _require_nested_lists(models, table)
    default_fparam = _common_default_fparam(models)
    _refuse_several_messengers([descriptor for model in models for descriptor in model.descriptors])

    n_types = len(hidden)
    terms = []
    for model, weight in zip(models, weights, strict=True):
        factors = np.full(n_types, weight)
        terms += [_scaled(term, factors, offsets=np.zeros(n_types)) for term in model.terms]
    return Description(
        type_map=type_map,
        terms=tuple(terms),
        interface_precision=models[0].interface_precision,
        default_fparam=default_fparam,
        pair_table=table,
    )


def _require_nested_lists(models: list[Description], table: PairTable | None) -> None:
    """Refuse a combination in which one member's neighbour list limits that of another.

    DeePMD-kit cuts the lists from one another, from the longest cutoff down.
    """
    lists = [(model.info.cutoffs[0], model.selections[0].overall) for model in models]
    if table:
        lists.append((table.selection.rcut, table.selection.overall))
    lengths_by_cutoff = [length for _cutoff, length in sorted(lists)]
    if lengths_by_cutoff != sorted(lengths_by_cutoff):
        raise CannotLiftError("one of its parts has a shorter cutoff but a larger sel than another")
    if table and models[0].selections[0].overall > table.selection.overall:
        raise CannotLiftError("its pair table has a smaller sel than its descriptor")


def _common_default_fparam(models: list[Description]) -> tuple[float, ...] | None:
    """Return the default fparam, on which all models that take an fparam must agree."""
    defaults = {model.default_fparam for model in models if model.info.n_fparam}
    if len(defaults) > 1:
        raise CannotLiftError("its parts differ in default_fparam")
    return defaults.pop() if defaults else None


def _lift_pair_table(tree: Tree, blend: Fields, blend_start: float) -> PairTable:
    """Lift a pair table. `blend` holds the options of the model that blends it in."""
    with Fields(tree, "pair table") as fields:
        fields.expect("type", "pairtab")
        fields.expect("pair_exclude_types", [])
        fields.expect("atom_exclude_types", [])
        _drop_common_entries(fields)
        out_bias = _take_out_bias(fields)
        n_types = len(fields.take("type_map"))
        n_slots = int(np.sum(fields.take("sel")))
        arrays = fields.take("tab")["@variables"]
        start, step, n_pieces = arrays["tab_info"][:3].tolist()
        rcut = float(fields.take("rcut"))
        return PairTable(
            selection=Selection(rcut, (n_slots,), by_type=False, overall=n_slots),
            start=start,
            step=step,
            cubics=arrays["tab_data"].reshape(n_types, n_types, round(n_pieces), 4),
            offsets=np.zeros(n_types) if out_bias is None else out_bias.ravel(),
            low=blend_start,
            width=blend.take("sw_rmax") - blend_start,
            softness=blend.take("smin_alpha"),
            least_weight=_LEAST_WEIGHT if blend.take("has_least_weight", True) else 0.0,
            shares_virial=False,
        )
