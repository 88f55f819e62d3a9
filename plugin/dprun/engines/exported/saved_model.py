"""Runs a SavedModel, which DeePMD-kit's JAX backend writes, on TensorFlow."""

import logging
import math
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..._base.arrays import NUMPY, Array
from ..._base.errors import DprunError
from ...description.info import ENERGY, ModelInfo
from ...formats.kinds import output_named
from ..programs.patch import Patch
from ..programs.program import PatchResult, Program, no_derivatives
from . import MESSAGE_WIDTH
from .training_input import TrainingInput

_PATCH_SLOTS = 1 << 14
"""The slots in a patch."""

# The room for centres is a power of two below the first of these, and then a multiple of the other.
_MANY_CENTRES = 64
_CENTRES_STEP = 32


class SavedModelProgram(Program):
    """A `.savedmodel` folder, run on the CPU through its function `call_lower`.

    XLA compiles that function anew for each shape and keeps every result. So a patch is padded to
    a room for centres and a room for ghosts, which only ever grow.
    """

    space = NUMPY
    needs_first_atom = True

    def __init__(self, path: Path, threads: int) -> None:
        with suppress(RuntimeError):  # TensorFlow's threads are fixed once it has run anything.
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(1)
        with self.settings(threads):
            self._model = _load_quietly(path)

        training_input = TrainingInput(self._ask("get_model_def_script", default=""))
        rcut = self._ask("get_rcut")
        sel = self._ask("get_sel")
        self.width = sum(sel)
        if self._ask("mixed_types"):
            sel = [self.width]
        self.selections = training_input.selections(rcut, sel)
        self.patch_size = _PATCH_SLOTS // self.width + 1
        excluded = self._ask("get_pair_exclude_types", default=[])
        self.hidden_pairs = np.reshape(excluded, (-1, 2)).tolist()
        self.info = self._read_info(rcut, training_input)
        self._centre_room = 0
        self._ghost_room = 0

    def _read_info(self, rcut: float, training_input: TrainingInput) -> ModelInfo:
        type_map = tuple(name.decode() for name in self._ask("get_type_map"))
        passes_messages = self._ask("has_message_passing", default=training_input.may_pass_messages)
        option = training_input.fitting_option
        output = output_named(
            [name.decode() for name in self._ask("model_output_type")],
            width=option("numb_dos", 0) or option("task_dim", 1),
            is_intensive=option("intensive", False),
        )
        return ModelInfo(
            n_types=len(type_map),
            type_map=type_map,
            cutoffs=(rcut,),
            interface_precision="float64",
            network_precision=training_input.precision,
            n_fparam=self._ask("get_dim_fparam"),
            n_aparam=self._ask("get_dim_aparam"),
            n_charge_spin=self._ask("get_dim_chg_spin", default=0),
            default_fparam=tuple(self._ask("get_default_fparam", default=())) or None,
            default_charge_spin=tuple(self._ask("get_default_chg_spin", default=())) or None,
            message_width=MESSAGE_WIDTH if passes_messages else 0,
            outputs=(output,),
            silent_types=() if output == ENERGY else tuple(sorted(training_input.excluded_types)),
        )

    def _ask(self, method: str, default: Any = None) -> Any:
        """Return what a method of the model gives, as plain values, or a default if it has none."""
        if default is not None and not hasattr(self._model, method):
            return default
        return np.asarray(getattr(self._model, method)()).tolist()

    def settings(self, threads: int) -> AbstractContextManager[object]:
        on_cpu: AbstractContextManager[object] = tf.device("/CPU:0")
        return on_cpu

    def run(self, patch: Patch) -> PatchResult:
        n_ghosts = len(patch.types) - patch.n_centres
        self._make_room(patch.n_centres, n_ghosts)
        one_frame = [values[None] for values in self._padded_inputs(patch)]
        try:
            outputs = self._model.call_lower(*one_frame)
        except tf.errors.OpError as error:
            if "Cannot deserialize computation" in error.message:
                raise DprunError(
                    f"TensorFlow {tf.__version__} cannot read its code, as happens if it was saved "
                    "with a later release. Upgrade TensorFlow"
                ) from error
            raise DprunError(f"the model's own code fails: {error.message}") from error

        output = self.info.outputs[0]
        if output != ENERGY:
            if not patch.values_only:
                raise no_derivatives()
            values = outputs[output.label or output.name].numpy()
            return PatchResult(values.reshape(self._centre_room, output.width))
        forces = outputs["energy_derv_r"].numpy().reshape(-1, 3)
        on_centres = forces[: patch.n_centres]
        on_ghosts = forces[self._centre_room : self._centre_room + n_ghosts]
        return PatchResult(outputs["energy"].numpy(), np.concatenate([on_centres, on_ghosts]))

    def _make_room(self, n_centres: int, n_ghosts: int) -> None:
        """Let the padded shapes grow to hold a patch, in steps that make the next growth rare."""
        if n_centres < _MANY_CENTRES:
            rounded_up = 2 ** (n_centres - 1).bit_length()
        else:
            rounded_up = math.ceil(n_centres / _CENTRES_STEP) * _CENTRES_STEP
        self._centre_room = max(self._centre_room, rounded_up)
        if n_ghosts > self._ghost_room:
            self._ghost_room = n_ghosts + n_ghosts // 4

    def _padded_inputs(self, patch: Patch) -> list[Array]:
        """Return the arguments of `call_lower`, with lone atoms after both centres and ghosts."""
        n_centres = patch.n_centres

        def for_all_atoms(rows: Array) -> Array:
            centres = _padded(rows[:n_centres], self._centre_room)
            ghosts = _padded(rows[n_centres:], self._ghost_room)
            return np.concatenate([centres, ghosts])

        # The padding of the centres moves every ghost back.
        shift = self._centre_room - n_centres
        listed = patch.nearest.atoms
        neighbours = np.where(listed >= n_centres, listed + shift, listed)
        mapping = np.zeros_like(patch.types) if patch.mapping is None else patch.mapping
        fparam = np.zeros(0) if patch.fparam is None else patch.fparam[0]
        aparam = np.zeros((n_centres, 0)) if patch.aparam is None else patch.aparam
        inputs = [
            for_all_atoms(patch.positions),
            for_all_atoms(patch.types).astype(np.int32),
            _padded(neighbours, self._centre_room, filling=-1),
            for_all_atoms(mapping),
            fparam,
            _padded(aparam, self._centre_room),
        ]
        if patch.charge_spin is not None:
            inputs.append(patch.charge_spin[0])
        return inputs


def _load_quietly(path: Path) -> Any:
    """Load a SavedModel without the notes on gradients, which do not apply to stored forces."""

    def is_relevant(record: logging.LogRecord) -> bool:
        return "custom gradients" not in str(record.msg)

    logger = logging.getLogger("absl")
    logger.addFilter(is_relevant)
    try:
        return tf.saved_model.load(str(path))
    finally:
        logger.removeFilter(is_relevant)


def _padded(rows: Array, length: int, filling: int = 0) -> Array:
    """Append rows to an array until it has this length."""
    widths = [(0, 0)] * rows.ndim
    widths[0] = (0, length - len(rows))
    return np.pad(rows, widths, constant_values=filling)
