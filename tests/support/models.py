"""Writes models with random weights in DeePMD-kit's serialised form, to try any option."""

import json
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from dprun.description import networks

# These are all activations, and their other spellings in files.
ACTIVATIONS = [*networks.ACTIVATIONS, "gelu_tf", "silut:0.3"]

_RCUT = 4.6
_TYPE_EMBEDDING_WIDTH = 3


class Descriptor(NamedTuple):
    """A serialised descriptor, with the number of features that it gives the fitting net."""

    tree: dict
    width: int


class Maker:
    """Makes the parts of a model, all in one precision and with one activation.

    Where a method takes `**options`, they are put into the tree as they are. `neuron`, `sel` and
    `axis` mean what they do in a training input, and `timestep` is its `resnet_dt`.
    """

    def __init__(self, types=("Cu", "Au"), seed=0, precision="float64", activation="tanh"):
        self.types = list(types)
        self.precision = precision
        self.activation = activation
        self.rng = np.random.default_rng(seed)

    def _normal(self, *shape, scale):
        return (scale * self.rng.normal(size=shape)).astype(self.precision)

    def _layer(self, inputs, outputs, *, timestep=False, is_linear=False):
        return {
            "activation_function": "none" if is_linear else self.activation,
            "resnet": not is_linear,
            "precision": self.precision,
            "@variables": {
                "w": self._normal(inputs, outputs, scale=(inputs + outputs) ** -0.5),
                "b": self._normal(outputs, scale=0.5),
                "idt": 1 + self._normal(outputs, scale=0.1) if timestep else None,
            },
        }

    def _network(self, widths, *, timestep=False, gives_energy=False):
        layers = [
            self._layer(inputs, outputs, timestep=timestep) for inputs, outputs in pairwise(widths)
        ]
        # It is drawn even where it is unused, or each seed would stand for another model.
        energy_layer = self._layer(widths[-1], 1, is_linear=True)
        return {"layers": [*layers, energy_layer] if gives_energy else layers}

    def _networks(self, count, widths, **options):
        return {"networks": [self._network(widths, **options) for _ in range(count)]}

    def _environment(self, kind, sel, columns=4):
        """Return the entries that all descriptors have. Their statistics differ only by type."""
        n_types = len(self.types)
        mean = np.zeros((n_types, sum(sel), columns))
        mean[..., 0] = self.rng.uniform(0, 0.05, (n_types, 1))
        std = np.zeros_like(mean)
        std[..., 0] = self.rng.uniform(0.05, 0.1, (n_types, 1))
        std[..., 1:] = self.rng.uniform(0.03, 0.06, (n_types, 1, 1))
        return {
            "type": kind,
            "rcut": _RCUT,
            "rcut_smth": 1.0,
            "sel": list(sel),
            "@variables": {"davg": mean, "dstd": std},
        }

    def se_a(self, neuron=(4, 8), axis=3, sel=None, *, one_side=False, timestep=False, **options):
        n_types = len(self.types)
        n_networks = n_types if one_side else n_types**2
        embeddings = self._networks(n_networks, [1, *neuron], timestep=timestep)
        tree = self._environment("se_e2_a", sel or [40] * n_types) | {
            "neuron": list(neuron),
            "axis_neuron": axis,
            "type_one_side": one_side,
            "embeddings": embeddings,
        }
        return Descriptor(tree | options, width=neuron[-1] * axis)

    def se_r(self, neuron=(3, 6), sel=None, **options):
        n_types = len(self.types)
        tree = self._environment("se_r", sel or [40] * n_types, columns=1)
        tree["embeddings"] = self._networks(n_types, [1, *neuron])
        return Descriptor(tree | options, width=neuron[-1])

    def se_t(self, neuron=(2, 5), sel=None, **options):
        n_types = len(self.types)
        tree = self._environment("se_e3", sel or [14] * n_types)
        tree["embeddings"] = self._networks(n_types**2, [1, *neuron])
        tree["rcut"] = 3.5
        tree["@variables"]["dstd"] *= 2  # The energy grows as the fourth power of the rows.
        return Descriptor(tree | options, width=neuron[-1])

    def se_atten(
        self, neuron=(4, 8), axis=3, sel=60, *, mode="strip", smooth=True, one_side=False, **options
    ):
        """Return se_atten with no attention layers. `mode` is its `tebd_input_mode`."""
        pair_width = _TYPE_EMBEDDING_WIDTH if one_side else 2 * _TYPE_EMBEDDING_WIDTH
        is_stripped = mode == "strip"
        inputs = 1 if is_stripped else 1 + pair_width
        type_widths = [len(self.types), _TYPE_EMBEDDING_WIDTH]
        tree = self._environment("dpa1", [sel]) | {
            "axis_neuron": axis,
            "type_one_side": one_side,
            "tebd_input_mode": mode,
            "smooth_type_embedding": smooth,
            "concat_output_tebd": True,
            "type_embedding": {"embedding": self._network(type_widths)},
            "embeddings": self._networks(1, [inputs, *neuron]),
        }
        if is_stripped:
            tree["embeddings_strip"] = self._networks(1, [pair_width, *neuron])
        if not (is_stripped and smooth):  # The other forms are lifted only with a mean of zero.
            tree["@variables"]["davg"] *= 0
        return Descriptor(tree | options, width=neuron[-1] * axis + _TYPE_EMBEDDING_WIDTH)

    def hybrid(self, *descriptors):
        tree = {"type": "hybrid", "list": [descriptor.tree for descriptor in descriptors]}
        return Descriptor(tree, width=sum(descriptor.width for descriptor in descriptors))

    def _fitting(self, inputs, neuron=(7, 7), *, fparam=0, aparam=0, timestep=True, **options):
        """Return the fitting nets. `fparam` and `aparam` are the numbers of those parameters."""
        n_types = len(self.types)
        variables = {"bias_atom_e": self.rng.normal(size=(n_types, 1))}
        for name, size in (("fparam", fparam), ("aparam", aparam)):
            variables[f"{name}_avg"] = self.rng.normal(size=size) if size else None
            variables[f"{name}_inv_std"] = self.rng.uniform(0.5, 1, size) if size else None
        n_networks = 1 if options.get("mixed_types") else n_types
        widths = [inputs + fparam + aparam, *neuron]
        tree = {
            "type": "ener",
            "numb_fparam": fparam,
            "numb_aparam": aparam,
            "nets": self._networks(n_networks, widths, timestep=timestep, gives_energy=True),
            "@variables": variables,
        }
        return tree | options

    def model(self, descriptor=None, fitting=(), **options):
        """Return a model, by default with se_e2_a. `fitting` holds arguments of `_fitting`."""
        descriptor_tree, width = descriptor or self.se_a()
        fitting_options = {"mixed_types": descriptor_tree["type"] == "dpa1"} | dict(fitting)
        tree = {
            "type": "standard",
            "type_map": self.types,
            "descriptor": descriptor_tree,
            "fitting": self._fitting(width, **fitting_options),
            "@variables": {"out_bias": self.rng.normal(size=(1, len(self.types), 1))},
        }
        return tree | options

    def linear(self, weights, *models):
        """Return a weighted sum of models, which takes over the bias of the first."""
        parts = [dict(model) for model in models]
        biases = [part.pop("@variables", None) for part in parts]
        return {
            "type": "linear",
            "type_map": self.types,
            "models": parts,
            "@variables": biases[0],
            "weights": weights,
        }

    def with_pair_table(self, model, low=2.2, high=2.9, pieces=45):
        """Return a model that blends in a pair table, between the distances `low` and `high`.

        The table is a multiple of (rcut - r)^3 for each pair, so its pieces join smoothly.
        """
        n_types = len(self.types)
        start = 0.1
        step = 0.1
        to_cutoff = _RCUT - (start + step * np.arange(pieces))
        # These are the coefficients of (to_cutoff - step * t)^3, highest power of t first.
        coefficients = [
            np.full(pieces, -(step**3)),
            3 * step**2 * to_cutoff,
            -3 * step * to_cutoff**2,
            to_cutoff**3,
        ]
        strengths = self.rng.uniform(0.01, 0.02, (n_types, n_types, 1, 1))
        arrays = {
            "tab_info": np.array([start, step, pieces, n_types]),
            "tab_data": strengths * np.stack(coefficients, axis=1),
        }
        table = {
            "type": "pairtab",
            "type_map": self.types,
            "rcut": _RCUT,
            "sel": 60,
            "tab": {"@variables": arrays},
        }
        blend = {"type": "zbl", "sw_rmin": low, "sw_rmax": high, "smin_alpha": 0.1}
        return self.linear("mean", model, table) | blend


# A model of each kind that the fused engine runs, as a function of a Maker.
KINDS = {
    "se_a": lambda maker: maker.model(
        maker.se_a(neuron=(3, 6, 6, 5), axis=2, timestep=True, env_protection=0.05),
        fitting={"neuron": (10, 20, 3)},
    ),
    "se_r": lambda maker: maker.model(maker.se_r()),
    "se_e3": lambda maker: maker.model(maker.se_t()),
    "concatenated": lambda maker: maker.model(maker.se_atten(mode="concat", one_side=True)),
    "stripped": lambda maker: maker.model(
        maker.se_atten(smooth=False), fitting={"atom_ener": [1.0]}
    ),
    "smooth": lambda maker: maker.model(maker.se_atten()),
    "hybrid": lambda maker: maker.model(
        maker.hybrid(maker.se_atten(), maker.se_r(), maker.se_a()), fitting={"mixed_types": True}
    ),
    "linear": lambda maker: maker.linear(
        [0.3, -2], maker.model(maker.se_atten(rcut=4.0)), maker.model(maker.se_atten())
    ),
    "pair_table": lambda maker: maker.with_pair_table(maker.model(maker.se_atten())),
}


def with_heads(state, **aliases):
    """Return a multi-task checkpoint, with a head for each keyword and its list of aliases.

    The heads share all weights, but each adds its own index to the energy of every atom.
    """
    single = dict(state["model"])
    options = single.pop("_extra_state")["model_params"]
    multiple = {}
    for index, head in enumerate(aliases):
        for name, tensor in single.items():
            is_bias = name.endswith("out_bias")
            multiple[name.replace("Default", head)] = tensor + index if is_bias else tensor
    heads = {head: options | {"model_branch_alias": names} for head, names in aliases.items()}
    multiple["_extra_state"] = {"model_params": {"model_dict": heads}}
    return state | {"model": multiple}


def write(tree, path):
    """Write a `.dp` or a `.yaml` file, as the suffix says, and return its path."""
    if path.suffix == ".yaml":
        _write_yaml(tree, path)
    else:
        _write_hdf5(tree, path)
    return path


def _write_yaml(tree, path):
    import yaml

    def as_text(array):
        return {"@class": "np.ndarray", "dtype": array.dtype.name, "value": array.tolist()}

    path.write_text(yaml.safe_dump({"model": _replace_arrays(tree, as_text)}))


def _write_hdf5(tree, path):
    import h5py

    with h5py.File(path, "w") as file:

        def store(array):
            return file.create_dataset(f"variable_{len(file):04d}", data=array).name

        file.attrs["json"] = json.dumps({"model": _replace_arrays(tree, store)})


def _replace_arrays(tree, replace):
    """Return a copy of a tree, with `replace(array)` in the place of each array."""
    if isinstance(tree, dict):
        return {key: _replace_arrays(value, replace) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_replace_arrays(value, replace) for value in tree]
    return replace(tree) if isinstance(tree, np.ndarray) else tree
