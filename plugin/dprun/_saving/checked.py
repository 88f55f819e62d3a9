"""Writes a `.dp` file, and keeps it only if it gives the results of its source."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._base.errors import CannotLiftError, CannotWriteError, DprunError, DprunWarning, InputError
from .._base.files import PathLike, written_whole
from ..description.descriptors import LocalDescriptor
from ..description.elements import types_of, with_only
from ..description.model import Description, Term
from ..engines.interface import Engine
from ..engines.verify import difference, engine_without_torch
from ..formats import ModelFile
from ..formats.serialised.descriptors import shared_list_length
from ..formats.serialised.writing.model import write_dp

# DeePMD-kit tells a file's format from its name, and these stand for others than HDF5.
_OTHER_SUFFIXES = ".pb .pth .pt .pt2 .pte .yaml .yml .savedmodel .savedmodeltf .jax .hlo .json .pd"


def save_checked(
    model: Description,
    path: PathLike,
    *,
    elements: Sequence[str] | None,
    source: Path | None,
    open_judge: Callable[[Description], Engine] = engine_without_torch,
) -> None:
    """Write a model, and compare the file with it on the probe.

    Args:
        elements: The elements to keep, or None for all.
        source: The file that the model came from, which is never replaced.
        open_judge: Returns the engine whose results count, for the model in the rules of a `.dp`.
    """
    suffix = Path(path).suffix
    if suffix.lower() in _OTHER_SUFFIXES.split():
        raise InputError(f"only the .dp format is written, so name the file *.dp, not {path}")
    types = types_of(model, elements)
    in_dp_rules = replace(model, terms=tuple(map(_with_slots_of_a_dp, model.terms)))
    if model.pair_table is not None:
        in_dp_rules = replace(in_dp_rules, pair_table=replace(model.pair_table, least_weight=0.0))

    with written_whole(path, [source] if source else []) as draft:
        try:
            write_dp(with_only(model, types), draft)
            read_back = ModelFile(draft).lift()
        except (CannotWriteError, CannotLiftError) as error:
            raise DprunError(
                f"a .dp file cannot express {source or 'the model'}: {error}"
            ) from None
        judge = open_judge(in_dp_rules)
        if how := difference(engine_without_torch(read_back), judge, read_back, np.array(types)):
            raise DprunError(f"{path} is not written, since it would differ from the model {how}")

    if suffix != ".dp":
        _warn(f"{path} is in the .dp format, which DeePMD-kit reads only under a name *.dp")
    for case in _cases_that_differ(model):
        _warn(f"{path} differs from its source where {case}")


def _with_slots_of_a_dp(term: Term) -> Term:
    """Return a term that chooses among too many neighbours as its saved file will."""
    selections = [each.selections[0] for each in term.descriptors if each.selections]
    if not any(selection.by_type for selection in selections):
        return term
    overall = shared_list_length(selections)
    descriptors = []
    for descriptor in term.descriptors:
        if isinstance(descriptor, LocalDescriptor):
            selection = replace(descriptor.environment.selection, overall=overall)
            environment = replace(descriptor.environment, selection=selection)
            descriptor = replace(descriptor, environment=environment)
        descriptors.append(descriptor)
    return replace(term, descriptors=tuple(descriptors))


def _cases_that_differ(model: Description) -> list[str]:
    """Return the structures on which the rules of a `.dp` give other results than a model's own."""
    cases = []
    if any(len(selection.sel) > 1 and not selection.overall for selection in model.selections):
        cases.append(
            "an atom has more neighbours than all of sel together: a .dp first keeps the nearest "
            "of any type, and a TensorFlow graph does not"
        )
    if (table := model.pair_table) is not None and table.least_weight:
        distance = -table.softness * np.log(table.least_weight)
        if distance < table.selection.rcut:
            cases.append(
                f"an atom has no neighbour within {distance:.1f} Å: in a .dp the network keeps its "
                "share there, and in PyTorch the pair table may take over"
            )
    return cases


def _warn(message: str) -> None:
    warnings.warn(message, DprunWarning, stacklevel=4)
