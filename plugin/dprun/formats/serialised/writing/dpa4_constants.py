"""The arrays that DeePMD-kit reads from a DPA-4 file besides the weights. The options fix them all.

Most are indices into the components of a feature. An atom has those by degree. An edge has *runs*
of them, each with all the degrees of one order, for the orders 0, -1, 1, -2, 2 and so on.
"""

import numpy as np

from ...._base.arrays import Array
from ....description.dpa4.harmonics import degrees_of_components
from ...trees import Tree
from ..dpa4.descriptor import VERSIONS
from ..dpa4.options import Options


def constants(options: Options, weight_names: list[str], precision: str) -> Tree:
    """Return the arrays by name, for a descriptor that has weights of these names."""
    degrees = np.array(degrees_of_components(options.degrees[0]))[1:]
    signs = np.array([1.0, 1.0, -1.0])
    arrays = {
        "version_tensor": np.array(VERSIONS[0]),
        "mean": np.zeros(0, precision),
        "stddev": np.zeros(0, precision),
        "wigner_calc.l1_perm": np.array([1, 2, 0]),
        "wigner_calc.l1_sign_outer": np.outer(signs, signs),
    }
    if options.has_seed:
        arrays["gie.non_scalar_row_index"] = 1 + np.arange(len(degrees))
        arrays["gie.zonal_m0_col_index_for_row"] = degrees * (degrees + 1)
        arrays["gie.radial_slot_index_for_row"] = degrees - 1

    readout_degree = 0 if options.readout == "none" else options.degrees[-1]
    for name in weight_names:
        module = name.rpartition(".")[0].removesuffix(".gate_linear")
        if name.startswith("blocks."):
            block = int(name.split(".")[1])
            degree = options.degrees[block]
            order = options.orders[block]
        else:
            degree = readout_degree
            order = 0
        of_module = _of_module(module, options, degree, order, precision)
        arrays |= {f"{module}.{key}": array for key, array in of_module.items()}
        if module.endswith("so3_linear_1") and degree == 0:
            arrays[f"{module.removesuffix('so3_linear_1')}act.expand_index"] = np.zeros(0, np.int64)
    return arrays


def _of_module(module: str, options: Options, degree: int, order: int, precision: str) -> Tree:
    """Return the constants of one module, whose kind its name tells."""
    kind = module.rstrip(".0123456789").rpartition(".")[2]
    degrees = np.array(degrees_of_components(degree))
    runs = _runs(degree, order)
    match kind:
        case "pre_so2_norm" | "post_so2_norm" | "pre_ffn_norms" | "post_ffn_norms":
            weights = 1 / ((2 * degrees + 1) * (degree + 1) * options.channels)
            return {"expand_index": degrees, "balance_weight": weights.astype(precision)}
        case "pre_focus_mix" | "post_focus_mix" | "so3_linear_":
            return {"expand_index": degrees}
        case "so2_linears":
            none = np.zeros(0, np.int64)
            return {
                "m0_idx": runs[0],
                "neg_indices": np.concatenate([none, *runs[1::2]]),
                "pos_indices": np.concatenate([none, *runs[2::2]]),
            }
        case "non_linearities":
            run_degrees = [np.arange(degree + 1 - len(run), degree + 1) for run in runs]
            return {"expand_index": np.concatenate(run_degrees)[1:] - 1}
        case "radial_degree_mixer":
            return _of_mixer(runs)
    return {}


def _runs(degree: int, order: int) -> list[Array]:
    """Return the indices of the components in each run."""
    lengths = [degree + 1 - (place + 1) // 2 for place in range(2 * order + 1)]
    return np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])


def _of_mixer(runs: list[Array]) -> Tree:
    """Return which entry of a mixer goes to which place in a square matrix over the components."""
    n_components = sum(map(len, runs))
    entries = []
    places = []
    first_entry = 0
    for place, run in enumerate(runs):
        entries.append(first_entry + np.arange(len(run) ** 2))
        places.append(np.add.outer(run, n_components * run).ravel())
        if place % 2 == 0:  # The orders -m and m have the same entries.
            first_entry += len(run) ** 2
    return {
        "kernel_compact_index": np.concatenate(entries),
        "kernel_dense_index": np.concatenate(places),
    }
