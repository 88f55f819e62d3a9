"""Reads the weights of DPA-4 out of a `.pt2` that `dp --pt freeze` has compiled for a CPU.

Such a file has no serialised model. Its weights have lost their names, and lie in its library in
the order in which the model first uses them. Its C++ source lists their shapes. The compiler writes
the shortest vectors into that source as numbers, and of those only two can be found again. Nothing
in the file is run.
"""

import io
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Array
from ..._base.errors import CannotLiftError
from ..archive import Archive
from ..serialised.dpa4.arrays import build_descriptor
from ..serialised.dpa4.descriptor import VERSIONS
from ..serialised.dpa4.fitting import FITTING_TYPES
from ..serialised.dpa4.options import Options
from ..trees import Tree
from .compiled_numbers import modulations_in
from .dpa4 import descriptor_config, dpa4_tree, with_short_bridging

_CONSTANT = re.compile(
    r'\]\.name = "_(?P<kind>param|tensor)_constant(?P<number>\d+)";\s*'
    r"\S+\.dtype = cached_torch_dtype_(?P<dtype>\w+);\s*"
    r"\S+\.device_type = cached_torch_device_type_cpu;\s*"
    r"\S+\.offset = 0;\s*"
    r"\S+\.data_size = (?P<size>\d+);\s*"
    r"\S+\.from_folded = false;\s*"
    r"\S+\.type = .*\s*"
    r"\S+\.shape = \{(?P<shape>[\d, ]*)\};\s*"
    r"\S+\.stride = \{(?P<stride>[\d, ]*)\};"
)
_STRENGTH_NAMES = ("film_scale_strength_log", "film_shift_strength_log")


class _Constants(NamedTuple):
    parameters: dict[int, Array]
    """The trained arrays, by their place in the order of use."""
    buffers: list[Array]
    """The other arrays."""


def compiled_dpa4_tree(path: Path, options: Tree) -> Tree:
    """Return the serialised form of a file's model, whose training input is `options`."""
    options = with_short_bridging(options)
    fitting = options.get("fitting_net", {})
    fitting_type = fitting.get("type", FITTING_TYPES[0])
    inlined = [
        name for name in ("numb_fparam", "numb_aparam", "dim_case_embd") if fitting.get(name)
    ]
    if inlined or fitting_type not in FITTING_TYPES:
        raise _lost(f"the weights that go with {inlined[0] if inlined else fitting_type}")
    if options.get("spin"):
        raise _lost("the weights that go with spin")
    n_types = len(options["type_map"])
    descriptor = Options.of(descriptor_config(options), n_types)

    with Archive(path) as archive:
        source = _part(archive, ".wrapper.cpp").decode()
        constants = _read_constants(source, library=_part(archive, ".wrapper.so"))
        strengths = _seed_strengths(_part(archive, ".kernel.cpp").decode(), descriptor.has_seed)
    arrays = _named_parameters(constants.parameters, strengths, descriptor)
    arrays["fitting_net.bias_atom_e"] = _only_buffer(constants.buffers, (n_types, 1))
    arrays["out_bias"] = _only_buffer(constants.buffers, (1, n_types, 1))
    arrays["out_std"] = np.ones((1, n_types, 1))
    arrays["descriptor.version_tensor"] = np.array(VERSIONS[0])
    return dpa4_tree(options, arrays, backend="pt")


def _lost(what: str) -> CannotLiftError:
    return CannotLiftError(f"{what} cannot be found in its compiled code; use its checkpoint (.pt)")


def _part(archive: Archive, ending: str) -> bytes:
    names = [name for name in archive.namelist() if name.endswith(ending)]
    if len(names) != 1:
        raise _lost("its weights")
    return archive.content(names[0])


def _read_constants(source: str, library: bytes) -> _Constants:
    """Return the arrays that the source lists. They lie one after another in the library."""
    blob = _blob(library)
    constants = _Constants({}, [])
    offset = 0
    for entry in _CONSTANT.finditer(source):
        shape, strides = (
            [int(n) for n in re.findall(r"\d+", entry[key])] for key in ("shape", "stride")
        )
        dtype = np.dtype(entry["dtype"])
        array = np.ndarray(shape, dtype, blob, offset, [dtype.itemsize * step for step in strides])
        offset += int(entry["size"])
        if entry["kind"] == "param":
            constants.parameters[int(entry["number"])] = array
        else:
            constants.buffers.append(array)
    if offset != len(blob):
        raise _lost("its weights")
    return constants


def _blob(library: bytes) -> bytes:
    """Return the bytes of all constants, which two symbols of the library enclose."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    try:
        file = ELFFile(io.BytesIO(library))
        symbols = file.get_section_by_name(".dynsym")
        assert isinstance(symbols, SymbolTableSection)
        start, end = (
            (symbols.get_symbol_by_name(f"_binary_constants_bin_{name}") or [])[0]["st_value"]
            for name in ("start", "end")
        )
        (offset,) = file.address_offsets(start, end - start)
    except (ELFError, AssertionError, IndexError):
        raise _lost("its weights") from None
    return library[offset : offset + end - start]


def _seed_strengths(kernels: str, has_seed: bool) -> dict[str, float]:
    if not has_seed:
        return {}
    found = modulations_in(kernels)
    if len(found) != 1:
        raise _lost(" and ".join(_STRENGTH_NAMES))
    return dict(zip(_STRENGTH_NAMES, found.pop(), strict=True))


def _named_parameters(
    parameters: dict[int, Array], strengths: dict[str, float], options: Options
) -> Tree:
    """Give each trained array the name that a checkpoint has for it. All must be accounted for."""
    left = dict(parameters)
    arrays: Tree = {}

    def take(name: str, shape: tuple[int, ...]) -> Array:
        if name in strengths:
            array = np.array([math.log(strengths[name])], parameters[0].dtype)
        else:
            array = left.pop(len(arrays), np.zeros(0))
        if array.shape != shape:
            raise _lost(name)
        arrays[f"descriptor.{name}"] = array
        return array

    no_pairs = np.zeros((options.n_types, options.n_types), bool)
    build_descriptor(options, take, hidden=no_pairs, is_of_pytorch=True)

    # Each hidden layer of the fitting net has a matrix and a bias, and the last only a matrix.
    parts = [
        f"hidden_layers.{index}.linear.{part}"
        for index in range(len(left) // 2)
        for part in ("matrix", "bias")
    ]
    for part in [*parts, "output_layer.matrix"]:
        array = left.pop(len(arrays), np.zeros(()))
        if array.ndim != (1 if part.endswith("bias") else 2):
            raise _lost("the weights of its fitting net")
        arrays[f"fitting_net.filter_layers.networks.0.{part}"] = array
    return arrays


def _only_buffer(buffers: list[Array], shape: tuple[int, ...]) -> Array:
    fitting = [array for array in buffers if array.shape == shape and array.dtype.kind == "f"]
    if len(fitting) != 1:
        raise _lost("its energy bias")
    return fitting[0]
