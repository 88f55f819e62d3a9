"""DeepEval: what the classes of all kinds of model share, and the choice among them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ._base import deepmd_names
from ._base.arrays import Array
from ._base.errors import (
    CannotLiftError,
    ChangedModelError,
    DprunError,
    InputError,
    NotOfferedError,
    import_extra,
)
from ._base.forks import cached_property
from ._base.inputs import check_elements, type_array
from .description.dpa3 import Dpa3Descriptor
from .description.dpa4.descriptor import Dpa4Descriptor
from .description.model import Description
from .description.networks import Layer
from .description.parts import parts_in
from .engines.eval_arguments import atom_arrays, equal_frames
from .engines.evaluator import Evaluator
from .engines.interface import Request
from .formats.detect import Format
from .formats.kinds import WITH_ENERGY, require_kind

if TYPE_CHECKING:
    from .engines.reference.insights import Insights

_DTYPES = {"native": None, "fp32": np.float32, "fp64": np.float64}
_CLASS_NAMES = ("DeepPot", "DeepDipole", "DeepPolar", "DeepDOS", "DeepProperty", "DeepPopulation")
"""The classes among which `DeepEval` chooses."""


class DeepEval:
    """A DeePMD-kit model of any kind, with the interface of `deepmd.infer.DeepEval`.

    `DeepEval(file)` gives an object of the class that suits the file, such as a `DeepPot` or a
    `DeepDipole`. All those take the same arguments.

    A copy is the same model, whatever has become of its file. A pickle holds only the file's path
    and checksum, and its model refuses to run if the file has changed.

    Args:
        model_file: The model, or the name of a published one. Its contents tell its format.
        default_tf_graph, input_map: Refused unless False and None, as there is no TensorFlow graph.
        load_prefix, auto_batch_size, neighbor_list, nlist_backend, neighbor_graph_method, no_jit:
            Accepted for DeePMD-kit's sake. They change no result there, and have no effect here.
        head: The head of a multi-task model, or 0 for its first.
        skip_modifier: Whether to leave out the long-range part of a DPLR model.
        **options: `engine` (auto, fused, reference or exported), `device` (auto, cpu, cuda or
            cuda:N), `precision` (model, float64 or float32) and `threads`. One that is left out is
            taken from its variable, such as DPRUN_ENGINE.

    Raises:
        DprunError: The file is damaged, is of a kind that this class does not take, or cannot run
            with these options.
    """

    _kinds: ClassVar[tuple[str, ...]] = ()
    """The kinds of model that the class takes."""

    # The positional arguments are in the order of DeePMD-kit 2. Release 3 has only the first.
    def __init__(
        self,
        model_file: str | os.PathLike[str],
        load_prefix: str = "load",
        default_tf_graph: bool = False,
        auto_batch_size: object = True,
        input_map: Mapping[str, Any] | None = None,
        neighbor_list: object = None,
        *,
        head: str | int | None = None,
        nlist_backend: str = "auto",
        neighbor_graph_method: str = "auto",
        no_jit: bool = False,
        skip_modifier: bool = False,
        **options: Any,
    ) -> None:
        if vars(self).pop("_was_opened_by_new", False):
            return
        deepmd_names.check_graph_arguments(default_tf_graph, input_map)
        deepmd_names.check_list_methods(
            nlist_backend=nlist_backend, neighbor_graph_method=neighbor_graph_method
        )
        evaluator = Evaluator(model_file, head, options, skip_modifier=skip_modifier)
        if self._kinds:
            require_kind(evaluator.info, self._kinds, path=evaluator.path, user=type(self).__name__)
        self._state = {
            "model_file": str(evaluator.path),
            "head": evaluator.file.head,
            "digest": evaluator.digest,
            **({"skip_modifier": True} if skip_modifier else {}),
            **options,
        }
        vars(self)["_evaluator"] = evaluator

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if cls is not DeepEval:
            return super().__new__(cls)
        import dprun  # The classes derive from this one, so they are taken by their public names.

        opened = super().__new__(cls)
        DeepEval.__init__(opened, *arguments, **keywords)
        kind = opened._evaluator.info.kind
        classes = (getattr(dprun, name) for name in _CLASS_NAMES)
        model: Any = super().__new__(next(each for each in classes if kind in each._kinds))
        vars(model).update(vars(opened), _was_opened_by_new=True)  # Python calls __init__ next.
        return model  # type: ignore[no-any-return]

    @cached_property
    def _evaluator(self) -> Evaluator:
        """The open model. Only an object that comes from a pickle has yet to open it."""
        options = dict(self._state)
        path = options.pop("model_file")
        head = options.pop("head")
        digest = options.pop("digest", None)  # Pickles of earlier releases have none.
        skip_modifier = options.pop("skip_modifier", False)
        evaluator = Evaluator(path, head, options, digest, skip_modifier=skip_modifier)
        self._state |= {"model_file": str(evaluator.path), "digest": evaluator.digest}
        return evaluator

    # A pickle holds plain values alone, so that later releases can load it.
    def __getstate__(self) -> dict[str, Any]:
        return self._state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state = dict(state)
        # That error waits for the model's first use, so that the rest of the pickle is not lost.
        with suppress(ChangedModelError):
            _ = self._evaluator

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _evaluator=self._evaluator.twin())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()  # A model never changes, so its weights can be shared.

    if not TYPE_CHECKING:  # A type checker would otherwise take any name for an attribute.

        def __getattr__(self, name: str) -> Any:
            if name in deepmd_names.RELEASE_2_GETTERS:
                return getattr(self, deepmd_names.RELEASE_2_GETTERS[name])()
            if name in deepmd_names.NOT_OFFERED:
                raise NotOfferedError(f"dprun has no {name}: {deepmd_names.NOT_OFFERED[name]}")
            return object.__getattribute__(self, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Do nothing, since the model's memory is freed with this object."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._evaluator.path}: {self._evaluator.engine.summary}>"

    @property
    def model_file(self) -> str:
        """The absolute path of the file that the model was loaded from."""
        return str(self._state["model_file"])

    @property
    def engine(self) -> str:
        """The engine in use: "fused", "reference" or "exported"."""
        return self._evaluator.engine.name

    @property
    def device(self) -> str:
        """The device in use: "cpu" or "cuda:N"."""
        return self._evaluator.engine.device

    @property
    def precision(self) -> str:
        """The precision in which the networks run: "float64" or "float32"."""
        return self._evaluator.engine.precision

    def eval_descriptor(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        dtype: str = "native",
        *,
        charge_spin: ArrayLike | None = None,
        efield: ArrayLike | None = None,
        spin: ArrayLike | None = None,
    ) -> Array:
        """Return the descriptor of each atom, for a model that dprun can lift. It needs torch.

        `dtype` is "fp32", "fp64", or "native" for the precision of the networks. The other
        arguments are those of `DeepPot.eval`.

        Returns:
            The descriptors, [frames, atoms, size]. The row of an atom of type -1 is zero.

        Raises:
            DprunError: The model cannot be lifted or has several terms, or an argument is bad.
        """
        insights = self._insights_of_one_term("eval_descriptor", dtype)
        request = self._request(
            coords, cells, atom_types, mixed_type, fparam, aparam, charge_spin, spin, efield
        )
        return np.asarray(insights.descriptors(request), dtype=_DTYPES[dtype])

    def eval_fitting_last_layer(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        dtype: str = "native",
        *,
        charge_spin: ArrayLike | None = None,
        spin: ArrayLike | None = None,
    ) -> Array:
        """Return the last hidden layer of each atom's fitting net, [frames, atoms, width].

        The arguments and the errors are those of `eval_descriptor`.
        """
        insights = self._insights_of_one_term("eval_fitting_last_layer", dtype)
        request = self._request(
            coords, cells, atom_types, mixed_type, fparam, aparam, charge_spin, spin
        )
        return np.asarray(insights.last_hidden_layers(request), dtype=_DTYPES[dtype])

    def eval_embedding(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        dtype: str = "fp32",
        *,
        charge_spin: ArrayLike | None = None,
        spin: ArrayLike | None = None,
    ) -> tuple[Array, Array, Array]:
        """Return features of atoms and of frames. The arguments are those of `eval_descriptor`.

        Returns:
            The results of `eval_descriptor` and of `eval_fitting_last_layer`, and the sum of the
            latter over those atoms of each frame that the model does not exclude, [frames, width].
        """
        insights = self._insights_of_one_term("eval_embedding", dtype)
        request = self._request(
            coords, cells, atom_types, mixed_type, fparam, aparam, charge_spin, spin
        )
        of_atoms = insights.last_hidden_layers(request)
        (term,) = self._lifted("eval_embedding").terms
        scales = np.array([*(fitting.scale for fitting in term.fittings), 0])
        counts = (scales[request.types] != 0).reshape(*of_atoms.shape[:2], 1)
        as_type = _DTYPES[dtype]
        return (
            np.asarray(insights.descriptors(request), dtype=as_type),
            np.asarray(of_atoms, dtype=as_type),
            np.asarray((of_atoms * counts).sum(axis=1), dtype=as_type),
        )

    def _insights_of_one_term(self, purpose: str, dtype: str) -> "Insights":
        if dtype not in tuple(_DTYPES):
            raise InputError(f"dtype must be one of {', '.join(_DTYPES)}, got {dtype!r}")
        if len(self._lifted(purpose).terms) > 1:
            raise DprunError("a linear combination of models has no one descriptor or fitting net")
        return self._insights(purpose)

    def _request(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        mixed_type: bool = False,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        charge_spin: ArrayLike | None = None,
        spin: ArrayLike | None = None,
        efield: ArrayLike | None = None,
    ) -> Request:
        """Check the arguments of `eval`, and return them as an engine takes them."""
        if np.ndim(mixed_type):  # DeePMD-kit 2 has efield at its place.
            hint = "Give efield by its name" if self.has_efield else "The model takes no efield"
            raise InputError(f"mixed_type must be True or False. {hint}")
        n_types = self.get_ntypes() if spin is None else self._evaluator.info.n_types
        positions, types = atom_arrays(coords, atom_types, n_types=n_types, mixed_type=mixed_type)
        n_frames, n_atoms = types.shape
        frames = equal_frames(cells, n_frames, n_atoms)
        parameters = self._evaluator.parameters(
            n_frames,
            n_atoms,
            fparam=fparam,
            aparam=aparam,
            charge_spin=charge_spin,
            spin=spin,
            efield=efield,
        )
        return Request(
            positions=positions.reshape(n_frames * n_atoms, 3),
            types=types.reshape(-1),
            frames=frames,
            **parameters,
        )

    def _insights(self, purpose: str) -> "Insights":
        """Return the model as torch modules, which `purpose` needs."""
        model = self._lifted(purpose)
        import_extra("torch", purpose)
        from .engines.reference.insights import Insights

        evaluator = self._evaluator
        return Insights(model, self.precision, evaluator.options.threads, evaluator.warn_of)

    def eval_typeebd(self) -> Array:
        """Return the type embedding.

        Returns:
            A row for each type, and one more for empty slots if the model has it.

        Raises:
            DprunError: The model has no type embedding that dprun can find.
        """
        from .formats.facts import type_embedding

        stored = type_embedding(self._evaluator.unchanged_file())
        if stored is not None:
            return stored
        model = self._evaluator.source.description
        parts = [] if model is None else _type_embeddings(model)
        if not any(part.size for part in parts):
            raise DprunError(f"dprun finds no type embedding in {self._evaluator.path}")
        return np.pad(np.hstack(parts), ((0, 1), (0, 0)))

    def _lifted(self, purpose: str) -> Description:
        """Return the model's description, also if it runs as exported."""
        evaluator = self._evaluator
        try:
            return evaluator.source.description or evaluator.unchanged_file().lift()
        except CannotLiftError as error:
            raise DprunError(f"{purpose} needs a model that dprun can lift, but {error}") from None

    def _with_description(self, description: Description) -> "DeepEval":
        """Return a model with the same options, whose description has been made from this one's."""
        changed = object.__new__(DeepEval)
        vars(changed).update(vars(self), _evaluator=self._evaluator.with_description(description))
        return changed

    def _types_from(self, elements: Sequence[str], types: ArrayLike) -> Array:
        """Turn indices into `elements` into this model's types, unless either names no elements."""
        type_map = self.get_type_map()
        if not type_map or not len(elements):
            if len(elements) > 1 and all(element.isalpha() for element in elements):
                raise InputError(
                    f"the model names no elements, so it cannot tell {', '.join(elements)} apart"
                )
            return np.asarray(types)
        indices = type_array(types, len(elements))
        check_elements((elements[index] for index in np.unique(indices) if index >= 0), type_map)
        model_types = [type_map.index(name) if name in type_map else -1 for name in elements]
        renumbered: Array = np.array([*model_types, -1])[indices]  # The index -1 stays -1.
        return renumbered

    def get_rcut(self) -> float:
        """Return the cutoff radius in Å."""
        return self._evaluator.info.cutoffs[0]

    def get_ntypes(self) -> int:
        """Return the number of atom types, with those that `get_ntypes_spin` counts."""
        return self._evaluator.info.n_types + self.get_ntypes_spin()

    def get_type_map(self) -> list[str]:
        """Return the element of each type, or an empty list if the file names none."""
        return list(self._evaluator.info.type_map)

    def get_dim_fparam(self) -> int:
        """Return the number of frame parameters."""
        return self._evaluator.info.n_fparam

    def get_dim_aparam(self) -> int:
        """Return the number of parameters for each atom."""
        return self._evaluator.info.n_aparam

    def get_sel_type(self) -> list[int]:
        """Return the types that have an output. For an energy the list is empty, and means all."""
        info = self._evaluator.info
        if info.kind in WITH_ENERGY:
            return []
        return [kind for kind in range(info.n_types) if kind not in info.silent_types]

    def get_ntypes_spin(self) -> int:
        """Return the number of types that a `.pb` spin model has for its virtual atoms."""
        spins = self._evaluator.info.spins
        if spins is None or not spins.may_be_listed:
            return 0
        return sum(kind >= 0 for kind in spins.virtual_types)

    def has_default_fparam(self) -> bool:
        """Return whether `fparam` may be left out."""
        return self._evaluator.info.default_fparam is not None

    def has_chg_spin_ebd(self) -> bool:
        """Return whether the model takes `charge_spin`."""
        return self._evaluator.info.n_charge_spin > 0

    def has_default_chg_spin(self) -> bool:
        """Return whether `charge_spin` may be left out."""
        return self._evaluator.info.default_charge_spin is not None

    def get_use_spin(self) -> list[bool]:
        """Return whether the spin of each type counts. The list is empty but for a spin model."""
        spins = self._evaluator.info.spins
        return [] if spins is None else [scale != 0 for scale in spins.scales]

    @property
    def use_spin(self) -> list[bool]:
        """What `get_use_spin` returns."""
        return self.get_use_spin()

    @property
    def has_spin(self) -> bool:
        """Whether the model takes `spin`."""
        return self._evaluator.info.spins is not None

    @property
    def has_efield(self) -> bool:
        """Whether the model takes `efield`."""
        return self._evaluator.info.takes_efield

    @property
    def has_hessian(self) -> bool:
        """Whether `eval` also returns the Hessian: for a checkpoint that has `hessian_mode`."""
        is_checkpoint = self._evaluator.file.format is Format.CHECKPOINT
        return is_checkpoint and bool(self._options_of_head().get("hessian_mode"))

    def get_descriptor_type(self) -> str | None:
        """Return the descriptor's name in the training input, or None if that names none."""
        name: str | None = self._options_of_head().get("descriptor", {}).get("type")
        return name

    def get_model_def_script(self) -> dict[str, Any]:
        """Return the model's section of its training input, which is empty if the file has none."""
        from .formats.facts import training_input

        return training_input(self._evaluator.unchanged_file())

    def _options_of_head(self) -> dict[str, Any]:
        """Return the part of the training input that is about the head in use."""
        file = self._evaluator.file
        if file.format is Format.CHECKPOINT:
            return file.checkpoint.options_of(file.head)
        return self.get_model_def_script()

    def get_observed_types(self) -> dict[str, Any]:
        """Return the elements that the model met in training, and their number.

        Raises:
            DprunError: The file does not record them.
        """
        observed = self._options_of_head().get("info", {}).get("observed_type")
        if observed is None:
            raise DprunError(f"{self._evaluator.path} does not record the types that it has met")
        return {"type_num": len(observed), "observed_type": observed}

    def get_model_size(self) -> dict[str, int]:
        """Return the numbers of weights: under "descriptor", "fitting-net" and "total".

        Raises:
            DprunError: dprun cannot lift the model.
        """
        model = self._lifted("get_model_size")
        descriptor = _count_weights(model.descriptors)
        fitting = _count_weights(network for term in model.terms for network in term.networks)
        return {"descriptor": descriptor, "fitting-net": fitting, "total": descriptor + fitting}


# help() and editors then show the arguments of __init__ for the classes.
update_wrapper(DeepEval.__new__, DeepEval.__init__, assigned=())


def _type_embeddings(model: Description) -> list[Array]:
    """Return the embeddings that a description keeps apart from its other weights."""
    first = model.descriptors[0]
    if len(model.descriptors) == 1 and isinstance(first, Dpa3Descriptor | Dpa4Descriptor):
        return [first.embedding]
    return [term.type_features for term in model.terms]


def _count_weights(parts: Iterable[object]) -> int:
    def count(part: object) -> int:
        if isinstance(part, Dpa4Descriptor):  # Its weights are bare matrices.
            return sum(array.size for array in parts_in(part, np.ndarray)) - part.hidden.size
        return sum(layer.size for layer in parts_in(part, Layer))

    return sum(map(count, parts))
