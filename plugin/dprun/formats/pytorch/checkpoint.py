"""Reads a `.pt` training checkpoint: its training input, and the arrays of each head."""

from pathlib import Path

import numpy as np

from ..._base.errors import CannotLiftError, DamagedModelError, InputError
from ..descriptor_kinds import DEFAULT_DESCRIPTOR, descriptor_kind
from ..kinds import refuse_modifier
from ..serialised.backends import as_array_backend_has_it
from ..serialised.fields import Fields
from ..trees import Tree, check_tree
from .dpa4 import dpa4_tree, is_dpa4_model, under
from .module_trees import (
    TRAINING_OPTIONS,
    descriptor_tree,
    fitting_tree,
    list_items,
    nest_arrays,
)
from .pt_expt import is_from_pt_expt, require_slots, with_pytorch_names
from .releases import as_its_release_has_it
from .spins import backbone_options, spin_tree
from .unpickle import unpickle

_DEFAULT_HEAD = "Default"
# The PyTorch backend blends in a pair table with this softness, whatever smin_alpha says.
_SOFTNESS = 0.1
# DeePMD-kit builds the parts of a linear model without the exclusions that their sections name.
_NO_EXCLUSIONS: Tree = {"atom_exclude_types": [], "pair_exclude_types": []}


class Checkpoint:
    """The contents of a checkpoint, which may hold one model or several heads.

    Attributes:
        training_input: The `model` section of the training input.
        heads: The aliases of each head. It is empty unless the checkpoint is a multi-task one.
        backend: The backend that trained it, as `dp` takes it: "pt" or "pt-expt".
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        saved = unpickle(path)
        self._state_dict = saved.get("model", saved)
        if "_extra_state" not in self._state_dict:
            raise DamagedModelError("it has no training input")
        self.training_input: Tree = self._state_dict["_extra_state"]["model_params"]
        self.backend = "pt-expt" if is_from_pt_expt(self._state_dict) else "pt"
        self.heads = {
            str(name): list(map(str, options.get("model_branch_alias") or ()))
            for name, options in self.training_input.get("model_dict", {}).items()
        }

    @property
    def has_default_head(self) -> bool:
        """Whether one of the heads is taken when the user names none."""
        return any(_DEFAULT_HEAD in (name, *aliases) for name, aliases in self.heads.items())

    def as_serialised(self, head: str | None) -> Tree:
        """Return the model of one head in the serialised form. A single model ignores `head`."""
        if self.heads:
            name = self._choose_head(head)
            options = self.training_input["model_dict"][name]
        else:
            name = _DEFAULT_HEAD
            options = self.training_input
        if options.get("modifier"):
            raise refuse_modifier()
        state_dict = self._state_dict
        if self.backend != "pt":
            state_dict = with_pytorch_names(state_dict)
        if is_dpa4_model(options):
            arrays = under(state_dict, f"model.{name}.atomic_model.")
            check_tree(arrays, self._path)
            return dpa4_tree(options, arrays, self.backend)
        if self.backend != "pt":
            require_slots(options)
        if not options.get("spin"):
            return self._tree(options, self._weights_of(f"model.{name}", state_dict))

        spin = spin_tree(options)
        weights = self._weights_of(f"model.{name}.backbone_model", state_dict)
        backbone = self._tree(backbone_options(options, spin), weights)
        return {"type": "spin_ener", "spin": spin, "backbone_model": backbone}

    def _tree(self, options: Tree, weights: Tree) -> Tree:
        """Return the serialised form of a model with no spins, as its backend runs it."""
        tree = _model_tree(options, weights)
        if self.backend == "pt":
            return as_its_release_has_it(tree, options)
        if tree["type"] == "zbl":
            tree["smin_alpha"] = options.get("smin_alpha", _SOFTNESS)
        return as_array_backend_has_it(tree)

    def _weights_of(self, model: str, state_dict: Tree) -> Tree:
        weights = nest_arrays(state_dict, prefix=f"{model}.atomic_model.")
        if not weights:
            raise CannotLiftError("its weights are not named as the PyTorch backend names them")
        check_tree(weights, self._path)
        return weights

    def options_of(self, head: str | None) -> Tree:
        """Return the part of the training input that is about one head's model."""
        if not self.heads:
            return self.training_input
        options: Tree = self.training_input["model_dict"][self._choose_head(head)]
        return options

    def _choose_head(self, head: str | None) -> str:
        """Return the name of the head that the user means.

        A head's name counts before an alias, and both before a match in other letter case.
        """
        wanted = _DEFAULT_HEAD if head is None else str(head)
        meanings = {alias: name for name, aliases in self.heads.items() for alias in aliases}
        meanings |= {name: name for name in self.heads}
        if wanted in meanings:
            return meanings[wanted]
        similar = {name for word, name in meanings.items() if word.lower() == wanted.lower()}
        if len(similar) == 1:
            return similar.pop()

        listed = ", ".join(
            f"{name} (or {', '.join(aliases)})" if aliases else name
            for name, aliases in self.heads.items()
        )
        problem = "needs a head" if head is None else f"has no head {head!r}"
        raise InputError(f"this multi-task model {problem}; its heads are {listed}")


def _model_tree(options: Tree, weights: Tree) -> Tree:
    """Join a model's options and arrays. Those that are not known here are passed on."""
    fields = Fields(options, "model")
    fields.ignore(TRAINING_OPTIONS)
    fields.expect("bridging_method", "None", "none")
    model_type = fields.take("type", "standard")
    type_map = fields.take("type_map")
    tree: Tree = {"type": model_type, "type_map": type_map}
    weights = dict(weights)

    if model_type == "linear_ener":
        members = zip(fields.take("models"), list_items(weights.pop("models")), strict=True)
        tree["models"] = [
            _model_tree({"type_map": type_map} | member_options | _NO_EXCLUSIONS, member_weights)
            for member_options, member_weights in members
        ]
    elif model_type != "standard":
        raise CannotLiftError(f"it is a model of the type {model_type}")
    elif fields.take("use_srtab", None):
        network_weights, table_weights = list_items(weights.pop("models"))
        network_options = tree | fields.take_each("descriptor", "fitting_net")
        table = tree | _pair_table_tree(table_weights, options["descriptor"])
        tree["type"] = "zbl"
        tree["models"] = [_model_tree(network_options, network_weights), table]
        tree["smin_alpha"] = _SOFTNESS
    else:
        descriptor = fields.take("descriptor")
        tree["descriptor"] = descriptor_tree(descriptor, weights.pop("descriptor"))
        tree["fitting"] = fitting_tree(fields.take("fitting_net"), weights.pop("fitting_net"))
        tree["fitting"]["mixed_types"] = _has_type_embedding(descriptor)
    return fields.rest() | weights | tree


def _pair_table_tree(weights: Tree, descriptor: Tree) -> Tree:
    """Return a pair table that has the descriptor's longest cutoff, and the slots within it."""
    arrays = {"tab_info": weights["tab_info"], "tab_data": weights["tab_data"]}
    tree = {"type": "pairtab", "tab": {"@variables": arrays}, "out_bias": weights["out_bias"]}
    rcut, n_slots = _reach(descriptor)
    return tree | {"rcut": rcut, "sel": n_slots}


def _reach(descriptor: Tree) -> tuple[float, int]:
    """Return the longest cutoff and the number of slots of a descriptor that embeds types."""
    if parts := descriptor.get("list"):
        cutoffs, slot_counts = zip(*map(_reach, parts), strict=True)
        return max(cutoffs), max(slot_counts)
    if repflow := descriptor.get("repflow"):
        return repflow["e_rcut"], repflow["e_sel"]
    if repinit := descriptor.get("repinit"):
        return repinit["rcut"], repinit["nsel"]
    return descriptor["rcut"], int(np.sum(descriptor["sel"]))


def _has_type_embedding(descriptor: Tree) -> bool:
    """Tell whether a descriptor or a part of it embeds types. All then share one fitting net."""
    kind = descriptor_kind(descriptor.get("type", DEFAULT_DESCRIPTOR))
    return kind.has_type_embedding or any(map(_has_type_embedding, descriptor.get("list", ())))
