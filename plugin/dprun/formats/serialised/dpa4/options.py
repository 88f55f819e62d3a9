"""The options of a DPA-4 descriptor. An absent one has the value that DeePMD-kit then takes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ...._base.errors import CannotLiftError
from ....description.dpa4.atoms import EPSILON
from ....description.dpa4.descriptor import Bridge
from ....description.networks import Activation
from ...trees import Tree
from ..activations import lift_activation
from ..fields import Fields

FIXED_OPTIONS: Tree = {
    "atten_f_mix": False,
    "atten_o_proj": False,
    "atten_v_proj": False,
    "block_attn_res": "none",
    "edge_cartesian": False,
    "eps": EPSILON,
    "extra_node_l": 0,
    "full_attn_res": "none",
    "glu_activation": True,
    "layer_scale": False,
    "message_node_s2": False,
    "mlp_bias": False,
    "node_cartesian": "none",
    "node_wise_s2": False,
    "node_wise_so3": False,
    "so2_attn_res": "none",
    "so2_norm": False,
}
"""The options of which dprun runs only one value."""

# The grids and loops that these options ask for have no arrays whose size would limit them.
_HIGHEST_DEGREE = 8
_MOST_REPEATS = 64


class ProductOptions(NamedTuple):
    """Which matrices a product on a grid has around it."""

    n_branches: int
    """If not 0, it has so many branches and a router."""
    is_mlp: bool
    """Whether it otherwise has matrices that double its width."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """All that decides which arrays a descriptor has, and their shapes."""

    n_types: int
    rcut: float
    envelope_terms: tuple[int, int]
    """For the radial basis, and for the edges."""
    bridge: Bridge | None
    activation: Activation
    channels: int
    has_charge_spin: bool
    default_charge_spin: tuple[float, ...] | None
    use_spin: tuple[bool, ...] | None
    n_radial: int
    is_gaussian: bool
    radial_widths: tuple[int, ...]
    has_edge_norms: bool
    has_seed: bool
    degrees: tuple[int, ...]
    """The top degree of each block."""
    orders: tuple[int, ...]
    """The top order of each block."""
    top_frame: int
    norms: tuple[bool, ...]
    """Whether there is one before and after a convolution, and before and after a feed-forward."""
    n_foci: int
    focus_width: int
    n_heads: int
    n_edge_layers: int
    mixer_rank: int
    """It is 0 if there is no mixer."""
    cross: ProductOptions | None
    n_feed_forwards: int
    feed_forward_width: int
    feed_forward: ProductOptions
    is_on_sphere: bool
    readout: str
    n_readouts: int

    @classmethod
    def of(cls, config: Tree, n_types: int) -> Self:
        """Read the options, and refuse by name any that dprun does not run."""
        with Fields(config, "DPA-4 descriptor") as fields:
            for name, value in FIXED_OPTIONS.items():
                fields.expect(name, value)
            fields.expect("precision", "float32", "float64", "default", "single", "double")
            fields.ignore("type ntypes type_map sel seed trainable random_gamma use_amp")
            fields.ignore("exclude_types s2_grid_resolution")
            channels = _count(fields, "channels", 64, most=math.inf)
            degrees, orders = _schedules(fields)
            is_on_sphere = _is_on_sphere(fields)
            cross, feed_forward = _products(fields)
            default_charge_spin = fields.take("default_chg_spin", None)
            use_spin = fields.take("use_spin", None)
            if use_spin is not None and len(use_spin) != n_types:
                raise _refusal("use_spin", use_spin)
            envelope_terms = _list(fields, "env_exp", [7, 5])
            if not all(0 < terms <= _MOST_REPEATS for terms in envelope_terms):
                raise _refusal("env_exp", envelope_terms)
            automatic_width = 32 * math.ceil(channels / 12)
            return cls(
                n_types=n_types,
                rcut=float(fields.take("rcut", 6.0)),
                envelope_terms=(int(envelope_terms[0]), int(envelope_terms[1])),
                bridge=_bridge(fields),
                activation=lift_activation(fields.take("activation_function", "silu")),
                channels=channels,
                has_charge_spin=bool(fields.take("add_chg_spin_ebd", False)),
                default_charge_spin=default_charge_spin and tuple(map(float, default_charge_spin)),
                use_spin=None if use_spin is None else tuple(map(bool, use_spin)),
                n_radial=_count(fields, "n_radial", 16, most=math.inf),
                is_gaussian=_choice(fields, "basis_type", "bessel", "gaussian") == "gaussian",
                radial_widths=tuple(
                    int(width) or channels for width in _given(fields, "radial_mlp", [0])
                ),
                has_edge_norms=_choice(fields, "edge_norm", True, False),
                has_seed=bool(fields.take("use_env_seed", True)),
                degrees=degrees,
                orders=orders,
                top_frame=_count(fields, "kmax", 1, least=0, most=degrees[0]),
                norms=tuple(map(bool, _list(fields, "sandwich_norm", [False, True, True, False]))),
                n_foci=_count(fields, "n_focus", 1),
                focus_width=int(fields.take("focus_dim", 0)) or channels,
                n_heads=_count(fields, "n_atten_head", 1),
                n_edge_layers=_edge_layers(fields),
                mixer_rank=_mixer_rank(fields),
                cross=cross if fields.take("message_node_so3", False) else None,
                n_feed_forwards=_count(fields, "ffn_blocks", 1),
                feed_forward_width=int(fields.take("ffn_neurons", 0)) or automatic_width,
                feed_forward=feed_forward,
                is_on_sphere=is_on_sphere,
                readout=_choice(fields, "so3_readout", "none", "glu", "mlp"),
                n_readouts=_count(fields, "readout_layers", 1),
            )


def _refusal(name: str, value: Any) -> CannotLiftError:
    return CannotLiftError(f"its DPA-4 descriptor has {name} = {value!r:.60}")


def _given(fields: Fields, name: str, default: Any) -> Any:
    """Take an option for which None stands for the default."""
    value = fields.take(name, None)
    return default if value is None else value


def _count(
    fields: Fields, name: str, default: int, *, least: int = 1, most: float = _MOST_REPEATS
) -> int:
    value = fields.take(name, default)
    if not isinstance(value, int) or not least <= value <= most:
        raise _refusal(name, value)
    return value


def _choice(fields: Fields, name: str, *allowed: Any) -> Any:
    """Take an option that has one of some values. The first is the default."""
    value = fields.take(name, allowed[0])
    value = value.lower() if isinstance(value, str) else value
    if value not in allowed:
        raise _refusal(name, value)
    return value


def _list(fields: Fields, name: str, default: list[Any]) -> list[Any]:
    """Take an option that is a list as long as its default."""
    values = _given(fields, name, default)
    if not isinstance(values, list | tuple) or len(values) != len(default):
        raise _refusal(name, values)
    return list(values)


def _repeated(fields: Fields, name: str, default: Any, length: int) -> list[Any]:
    """Take an option that is a list, or one value for all its places."""
    values = _given(fields, name, default)
    return values if isinstance(values, list) else [values] * length


def _schedules(fields: Fields) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the top degree and the top order of each block."""
    uniform = [fields.take("lmax", 3)] * _count(fields, "n_blocks", 3)
    degrees = list(_given(fields, "l_schedule", uniform))
    is_falling = degrees == sorted(degrees, reverse=True)
    if not (degrees and is_falling and 1 <= degrees[-1] <= degrees[0] <= _HIGHEST_DEGREE):
        raise _refusal("lmax or l_schedule", degrees)

    mmax = fields.take("mmax", 1)
    capped = degrees if mmax is None else [min(mmax, degree) for degree in degrees]
    orders = _list(fields, "m_schedule", capped)
    if not all(0 <= order <= degree for order, degree in zip(orders, degrees, strict=True)):
        raise _refusal("mmax or m_schedule", orders)
    return tuple(map(int, degrees)), tuple(map(int, orders))


def _is_on_sphere(fields: Fields) -> bool:
    """Tell whether the feed-forwards of the blocks have their grid over the sphere alone."""
    is_on_sphere = not fields.take("ffn_so3_grid", False)
    on_edges, in_feed_forwards = _list(fields, "s2_activation", [False, True])
    if on_edges or (is_on_sphere and not in_feed_forwards):
        raise _refusal("s2_activation", [on_edges, in_feed_forwards])
    rules = _repeated(fields, "lebedev_quadrature", True, 2)
    if is_on_sphere and not rules[1]:  # The other rule is not exact.
        raise _refusal("lebedev_quadrature", rules)
    return is_on_sphere


def _products(fields: Fields) -> tuple[ProductOptions, ProductOptions]:
    """Return the options of the cross products, and those of the blocks' feed-forwards."""
    branches = _repeated(fields, "grid_branch", 0, 3)
    mlps = _repeated(fields, "grid_mlp", False, 3)
    _on_edges, cross, feed_forward = (
        ProductOptions(int(count), bool(is_mlp))
        for count, is_mlp in zip(branches, mlps, strict=True)
    )
    return cross, feed_forward


def _bridge(fields: Fields) -> Bridge | None:
    inner = fields.take("inner_clamp_r_inner", None)
    outer = fields.take("inner_clamp_r_outer", None)
    return None if inner is None or outer is None else Bridge(float(inner), float(outer))


def _edge_layers(fields: Fields) -> int:
    by_older_name = fields.take("so2_layers", None)
    if by_older_name is None:
        return _count(fields, "mixing_layers", 4)
    fields.ignore("mixing_layers")
    return _count(fields, "so2_layers", default=by_older_name)


def _mixer_rank(fields: Fields) -> int:
    if _choice(fields, "radial_so2_mode", "degree_channel", "none") == "none":
        fields.ignore("radial_so2_rank")
        return 0
    return _count(fields, "radial_so2_rank", 1)
