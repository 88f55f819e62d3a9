"""Lifts a model in DeePMD-kit's serialised form, with the behaviour of its PyTorch backend."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import CannotLiftError
from ..model.description import (
    ACTIVATIONS,
    GELU_CUBIC,
    NO_PARAMETERS,
    Activation,
    Description,
    Fitting,
    Layer,
    Network,
    Parameters,
    SeA,
)
from ..model.info import Array, Selection
from .common import not_an_energy_model, statistics, weights
from .fields import Fields

Tree = dict[str, Any]


def check_kind(tree: Tree) -> None:
    """Refuses a model that no engine will run."""
    if "spin" in tree.get("type", "") or tree.get("spin"):
        raise not_an_energy_model("spin")
    kind = tree.get("fitting", {}).get("type", "ener")
    if "ener" not in kind:
        raise not_an_energy_model(kind)


def lift_serialised(tree: Tree) -> Description:
    check_kind(tree)
    with Fields(tree, "model") as model:
        model.expect("type", "standard")
        model.expect("@version", 1, 2)
        model.ignore("@class rcond preset_out_bias out_std")
        type_map = tuple(map(str, model.take("type_map") or ()))
        descriptor = _descriptor(model.take("descriptor"), model.take("pair_exclude_types", []))
        fitting = model.take("fitting")
        out_bias = model.take("out_bias", None)
        excluded = model.take("atom_exclude_types", [])

    interface = np.asarray(fitting["@variables"]["bias_atom_e"] if out_bias is None else out_bias)
    offsets = np.zeros(descriptor.n_types) if out_bias is None else out_bias.ravel()
    with Fields(fitting, "fitting net") as fields:
        fparam, aparam = _parameters(fields, "fparam"), _parameters(fields, "aparam")
        default_fparam = fields.take("default_fparam", None)
        fittings = _fittings(fields)
    return Description(
        type_map=type_map,
        descriptor=descriptor,
        fittings=tuple(
            replace(fit, scale=0.0, offset=0.0)
            if a in excluded
            else replace(fit, offset=fit.offset + float(offset))
            for a, (fit, offset) in enumerate(zip(fittings, offsets, strict=True))
        ),
        interface_precision="float32" if interface.dtype == np.float32 else "float64",
        fparam=fparam,
        aparam=aparam,
        default_fparam=tuple(default_fparam) if default_fparam and fparam.size else None,
    )


def _descriptor(tree: Tree, hidden_pairs: list[list[int]]) -> SeA:
    with Fields(tree, "descriptor") as fields:
        fields.expect("type", "se_e2_a", "se_a")
        fields.expect("compress", None, False)
        fields.expect("@version", 1, 2)
        fields.expect("spin", None)
        fields.ignore("@class resnet_dt set_davg_zero activation_function precision")
        fields.ignore("type_map trainable")
        with Fields(fields.take("env_mat", {}), "descriptor") as environment:
            environment.expect("use_exp_switch", False)
            environment.ignore("rcut rcut_smth protection")

        sel = tuple(map(int, fields.take("sel")))
        n = len(sel)
        rcut, rcut_smth = float(fields.take("rcut")), float(fields.take("rcut_smth"))
        mean, std = statistics(fields.take("davg"), fields.take("dstd"), n)
        networks = _networks(fields.take("embeddings"))
        one_side = fields.take("type_one_side")
        return SeA(
            selection=Selection(rcut, sel, nearest_overall_first=True),
            rcut_smth=rcut_smth,
            switch_width=rcut - rcut_smth,
            protection=float(fields.take("env_protection", 0.0)),
            mean=mean,
            std=std,
            embeddings=tuple(
                tuple(networks[b if one_side else a + b * n] for b in range(n)) for a in range(n)
            ),
            muted=_pair_table(fields.take("exclude_types", []), n),
            hidden=_pair_table(hidden_pairs, n),
            normaliser=sum(sel),
            channels=int(fields.take("neuron")[-1]),
            axis=int(fields.take("axis_neuron")),
        )


def _pair_table(pairs: list[list[int]], n_types: int) -> Array:
    table = np.zeros((n_types, n_types), dtype=bool)
    for a, b in pairs:
        table[a, b] = table[b, a] = True
    return table


def _parameters(fields: Fields, name: str) -> Parameters:
    mean, inverse_std = fields.take(f"{name}_avg", None), fields.take(f"{name}_inv_std", None)
    return Parameters(mean, inverse_std) if fields.take(f"numb_{name}") else NO_PARAMETERS


def _fittings(fields: Fields) -> list[Fitting]:
    fields.expect("type", "ener")
    fields.expect("@version", 1, 2, 3, 4)
    fields.expect("var_name", "energy")
    fields.expect("dim_out", 1)
    fields.expect("spin", None)
    for name in ("mixed_types", "tot_ener_zero", "use_aparam_as_mask"):
        fields.expect(name, False)
    fields.ignore("@class ntypes dim_descrpt neuron resnet_dt activation_function precision rcond")
    fields.ignore("type_map trainable layer_name dim_case_embd")

    networks = _networks(fields.take("nets"))
    if (case := fields.take("case_embd", None)) is not None:
        networks = [_with_fixed_inputs(network, case) for network in networks if network]
    biases = fields.take("bias_atom_e").ravel()
    excluded = fields.take("exclude_types", [])
    # Once any type has an atom_ener, so have the types beyond the end of that list.
    atom_ener = fields.take("atom_ener", None) or []
    vacuum = [energy is not None for energy in atom_ener]
    vacuum += [any(vacuum)] * len(networks)
    return [
        Fitting(network or (), 0.0, 0.0, False)
        if a in excluded
        else Fitting(network or (), 1.0, float(bias), vacuum[a])
        for a, (network, bias) in enumerate(zip(networks, biases, strict=True))
    ]


def _with_fixed_inputs(network: Network, values: Array) -> Network:
    """Moves the last inputs, which always have these values, into the first bias."""
    first, count = network[0], len(values)
    if first.skip:
        raise CannotLiftError("its fitting net has dim_case_embd and a skip on the first layer")
    bias = first.bias + values @ first.weight[-count:]
    return (replace(first, weight=first.weight[:-count], bias=bias), *network[1:])


def _networks(tree: Tree) -> list[Network | None]:
    with Fields(tree, "collection of networks") as fields:
        fields.expect("@version", 1)
        fields.ignore("@class ndim ntypes network_type")
        return [network and _network(network) for network in fields.take("networks")]


def _network(tree: Tree) -> Network:
    with Fields(tree, "network") as fields:
        fields.expect("@version", 1, 2)
        fields.ignore("@class in_dim out_dim neuron activation_function resnet_dt bias bias_out")
        fields.ignore("precision trainable")
        return tuple(_layer(layer) for layer in fields.take("layers"))


def _layer(tree: Tree) -> Layer:
    with Fields(tree, "layer") as fields:
        fields.expect("@version", 1, 2)
        fields.expect("precision", "default", "float64", "double", "float32", "single")
        fields.ignore("@class bias use_timestep trainable")
        weight, bias = weights(fields.take("w")), fields.take("b")
        inputs, outputs = weight.shape
        timestep = fields.take("idt")
        return Layer(
            weight=weight,
            bias=np.zeros(outputs) if bias is None else bias.ravel(),
            activation=_activation(fields.take("activation_function")),
            timestep=None if timestep is None else timestep.ravel(),
            skip=bool(fields.take("resnet")) and outputs in (inputs, 2 * inputs),
        )


def _activation(text: str | None) -> Activation:
    name, _, threshold = (text or "none").lower().partition(":")
    name = {"none": "linear", "gelu_tf": "gelu", "custom_silu": "silut"}.get(name, name)
    if name not in ACTIVATIONS or (threshold and name != "silut"):
        raise CannotLiftError(f"it has activation_function = {text!r}")
    if name == "silut":
        return Activation(name, float(threshold or 3))
    return Activation(name, GELU_CUBIC if name == "gelu" else 0.0)
