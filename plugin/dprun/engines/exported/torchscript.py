"""Runs the code in a frozen `.pth`, through its `forward_lower`."""

import io
import pickle
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..._base.errors import DprunError
from ...description.checks import require
from ...description.info import ENERGY, ModelInfo, Output, Spins
from ...formats.archive import rewrite
from ...formats.kinds import output_named
from ...formats.pytorch.torchscript import SPIN_CLASS, require_no_modifier
from ..programs.patch import Patch
from ..programs.program import PatchResult
from ..programs.torch_program import TorchProgram
from . import MESSAGE_WIDTH
from .torch_ops import TORCHSCRIPT_NAMESPACE, communication
from .training_input import USUAL_CHANNELS, TrainingInput

# The arguments of `forward_lower` that dprun can supply, or may leave out.
_KNOWN_ARGUMENTS = {
    "self",
    "extended_coord",
    "extended_atype",
    "nlist",
    "mapping",
    "fparam",
    "aparam",
    "charge_spin",
    "do_atomic_virial",
    "comm_dict",
}
# The number by which TorchScript knows the type float32.
_FLOAT32 = 6

_DEVICE_IN_CODE = re.compile(rb'torch\.device\("(cpu|cuda(:\d+)?)"\)')
# A pickled text is the letter X, its length in four bytes, and then its characters.
_DEVICE_IN_PICKLE = re.compile(
    rb"X\x03\0\0\0cpu|X\x04\0\0\0cuda|X\x06\0\0\0cuda:\d|X\x07\0\0\0cuda:\d\d"
)


def for_device(device: str, name: str, content: bytes) -> bytes:
    """Edit an entry of a `.pth`, so that it calls dprun's ops and names no other device."""
    if name.endswith(".py"):
        content = content.replace(b"ops.deepmd.", f"ops.{TORCHSCRIPT_NAMESPACE}.".encode())
        return _DEVICE_IN_CODE.sub(f'torch.device("{device}")'.encode(), content)
    if name.endswith(("/data.pkl", "/constants.pkl")):
        pickled = pickle.BINUNICODE + len(device).to_bytes(4, "little") + device.encode()
        return _DEVICE_IN_PICKLE.sub(lambda _: pickled, content)
    return content


def _load_module(path: Path, device: str) -> Any:
    """Load a `.pth` for a device, from an edited copy in memory."""
    edited = io.BytesIO()
    rewrite(path, edited, partial(for_device, device))
    edited.seek(0)
    with warnings.catch_warnings(action="ignore"):  # torch is retiring TorchScript.
        return torch.jit.load(edited, map_location=device).eval()


class TorchScriptProgram(TorchProgram):
    """The code of a `.pth`, loaded for the device that torch knows by the name `device`."""

    needs_first_atom = True

    def __init__(self, path: Path, device: str) -> None:
        super().__init__(device)
        require_no_modifier(path)
        module = _load_module(path, device)
        spins = None
        if module.original_name == SPIN_CLASS:  # Only the energy model inside it is run.
            spins = Spins.of_doubled_types(module.virtual_scale_mask.tolist())
            module = module.backbone_model
        self._module = module
        for parameter in module.parameters():
            parameter.requires_grad_(False)
            require(parameter.isfinite().all(), "a weight is NaN or inf")
        arguments = {argument.name for argument in module.forward_lower.schema.arguments}
        if unknown := arguments - _KNOWN_ARGUMENTS:
            raise DprunError(f"its forward_lower takes {min(unknown)}, which dprun cannot supply")

        training_input = TrainingInput(self._ask("get_model_def_script", absent=""))
        self.width = module.get_nnei()
        sel = [self.width] if self._ask("mixed_types", absent=True) else module.get_sel()
        self.selections = training_input.selections(module.get_rcut(), sel)
        self.size_patches(sum(sel) * USUAL_CHANNELS)
        self.can_exchange = "comm_dict" in arguments
        self.info = self._model_info(training_input, spins)
        self.takes_seed = self.info.outputs[0] != ENERGY

    def _ask(self, method: str, *, absent: Any) -> Any:
        """Call a method that only later releases have, or return `absent` if the file lacks it."""
        return getattr(self._module, method)() if hasattr(self._module, method) else absent

    def _output(self) -> Output:
        names = self._ask("model_output_type", absent=["energy"])
        width = self._ask("get_numb_dos", absent=0) or self._ask("get_task_dim", absent=1)
        return output_named(names, width, is_intensive=self._ask("get_intensive", absent=False))

    def _model_info(self, training_input: TrainingInput, spins: Spins | None) -> ModelInfo:
        module = self._module
        output = self._output()
        silent_types = set() if output == ENERGY else training_input.excluded_types
        has_float32_interface = getattr(module, "global_pt_float_precision", None) == _FLOAT32
        charge_spin = self._ask("get_default_chg_spin", absent=None)
        passes_messages = self._ask("has_message_passing", absent=training_input.may_pass_messages)
        return ModelInfo(
            n_types=self._ask("get_ntypes", absent=len(module.get_type_map())),
            type_map=tuple(module.get_type_map()),
            cutoffs=(module.get_rcut(),),
            interface_precision="float32" if has_float32_interface else "float64",
            network_precision=self._network_precision(),
            n_fparam=module.get_dim_fparam(),
            n_aparam=module.get_dim_aparam(),
            n_charge_spin=self._ask("get_dim_chg_spin", absent=0),
            default_fparam=self._default_fparam(),
            default_charge_spin=None if charge_spin is None else tuple(charge_spin.tolist()),
            message_width=MESSAGE_WIDTH if passes_messages else 0,
            outputs=(output,),
            silent_types=tuple(sorted(silent_types)),
            spins=spins,
        )

    def _network_precision(self) -> str:
        """Return "float32" if the model has matrices and none of them is in float64."""
        parameters = self._module.named_parameters()
        dtypes = {parameter.dtype for name, parameter in parameters if name.endswith(".matrix")}
        return "float32" if dtypes and torch.float64 not in dtypes else "float64"

    def _default_fparam(self) -> tuple[float, ...] | None:
        if self._ask("has_default_fparam", absent=False):
            for name, buffer in self._module.named_buffers():
                if name.endswith(".default_fparam_tensor"):
                    return tuple(buffer.tolist())
        return None

    def _inputs(self, patch: Patch) -> dict[str, Any]:
        """Return the arguments of `forward_lower` for a patch, as one frame."""
        dtype = getattr(torch, self.info.interface_precision)
        inputs = {
            "extended_coord": patch.positions.to(dtype)[None].detach().requires_grad_(),
            "extended_atype": patch.types[None],
            "nlist": patch.nearest.atoms[None],
        }
        if patch.mapping is not None:
            inputs["mapping"] = patch.mapping[None]
        for name, values in patch.parameters_as_one_frame().items():
            if values is not None:
                inputs[name] = values.to(dtype)
        return inputs

    def run(self, patch: Patch) -> PatchResult:
        inputs = self._inputs(patch)
        with (
            communication(patch) as border_inputs,
            # With the optimiser on, a model that has atom_ener fails from its second call.
            torch.jit.optimized_execution(should_optimize=False),  # type: ignore[attr-defined]
        ):
            if border_inputs:
                inputs["comm_dict"] = border_inputs
            outputs = self.guarded(self._module.forward_lower, **inputs)
            if self.info.outputs[0] != ENERGY:
                return self._differentiated(outputs, inputs["extended_coord"], patch)
        return PatchResult(outputs["atom_energy"].detach(), outputs["extended_force"].detach())

    def _differentiated(self, outputs: dict[str, Any], positions: Any, patch: Patch) -> PatchResult:
        """Return an output that is no energy, with the derivatives that autograd takes of it."""
        output = self.info.outputs[0]
        keys = {"polarizability": "polar", "dos": "atom_dos", "property": f"atom_{output.label}"}
        values = outputs[keys.get(output.name, output.name)].reshape(patch.n_centres, -1)
        if patch.values_only:
            return PatchResult(values.detach())
        total = values.sum() if patch.seed is None else (values * patch.seed).sum()
        (gradient,) = self.guarded(torch.autograd.grad, total, positions)
        return PatchResult(values.detach(), -gradient)
