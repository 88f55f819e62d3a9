"""The laws that dipoles, polarizabilities, spins and long-range energies must obey."""

import numpy as np
import pytest
from dprun import DP, DeepEval
from kind_cases import fixture, frame_of, results_of, with_spins
from scipy.spatial.transform import Rotation
from support.physics import DIFFERENCE_STEP, LEAST_SLOPE, Physics, small_crystal
from support.structures import alloy, only, sheared
from support.tolerances import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")
TURN = -Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()  # This mirrors too.
TENSORS = [
    *("tf_dipole", "tf_dipole_hybrid", "pt_dipole", "pt_dipole_dpa2"),
    *("tf_polar", "tf_polar_attention", "pt_polar", "pt_polar_dpa3"),
]
SCALARS = ["tf_dos", "pt_dos", "pt_property", "pt_population"]
SPINS = ["tf_spin", "pt_spin", "pt_spin_attention", "pt_spin_dpa2", "pt_spin_dpa4"]


def opened(names):
    """Return a fixture with each of some models on each engine."""
    ways = [(name, engine) for name in names for engine in ("fused", "reference")]

    @pytest.fixture(scope="module", params=ways, ids="-".join)
    def model(request):
        name, engine = request.param
        return DeepEval(fixture(name), engine=engine)

    return model


tensor_model = opened(TENSORS)
scalar_model = opened(SCALARS)
spin_model = opened(SPINS)


def frame_for(model, atoms=None):
    atoms = small_crystal() if atoms is None else atoms
    inputs = {}
    if model.get_dim_fparam():
        inputs["fparam"] = [1.5]
    if model.get_dim_aparam():
        inputs["aparam"] = [1.5]
    return frame_of(with_spins(atoms) if model.has_spin else atoms, **inputs)


def deformed(frame, matrix):
    return frame | {"coord": frame["coord"] @ matrix, "cell": frame["cell"] @ matrix}


def slopes(function, shape=(3, 3)):
    """Return the central differences of a function of an array, [its values, *shape], around 0."""
    changes = DIFFERENCE_STEP * np.eye(np.prod(shape)).reshape(-1, *shape)
    rises = np.array([np.ravel(function(change) - function(-change)) for change in changes])
    found = (rises / (2 * DIFFERENCE_STEP)).T.reshape(-1, *shape)
    assert np.abs(found).max() > LEAST_SLOPE
    return found


def slopes_by(name, model, frame, result):
    """Return the slopes of a result by the positions or the spins of the first three atoms."""

    def after(change):
        changed = frame[name] + np.pad(change, ((0, len(frame[name]) - 3), (0, 0)))
        return results_of(model, frame | {name: changed}, derivatives=False)[result]

    return slopes(after)


def slopes_by_strain(model, frame, result):
    """Element [a, b] is for a strain that moves each atom along a, by its own b."""

    def after(strain):
        return results_of(model, deformed(frame, np.eye(3) + strain.T), derivatives=False)[result]

    return slopes(after)


# ---- Tensors and scalars ----


def test_tensors_rotate(tensor_model):
    frame = frame_for(tensor_model)
    before = results_of(tensor_model, frame, derivatives=False)["atom_values"]
    after = results_of(tensor_model, deformed(frame, TURN), derivatives=False)["atom_values"]
    want = before @ TURN if before.shape[1] == 3 else TURN.T @ before.reshape(-1, 3, 3) @ TURN
    assert np.abs(want.reshape(before.shape) - before).max() > LEAST_SLOPE
    assert_agree({"values": after}, {"values": want}, "rounding", len(before))


def test_the_derivatives_of_tensors(tensor_model):
    frame = frame_for(tensor_model)
    got = results_of(tensor_model, frame)
    want = {
        "forces": -slopes_by("coord", tensor_model, frame, "total"),
        "virial": -slopes_by_strain(tensor_model, frame, "total"),
    }
    assert_agree(got | {"forces": got["forces"][:, :3]}, want, "differences", 1)
    sums = {"total": got["atom_values"].sum(axis=0), "virial": got["atom_virial"].sum(axis=1)}
    assert_agree(got, sums, "rounding", 1)


def assert_same_in_a_shuffled_supercell(model):
    before = results_of(model, frame_for(model), derivatives=False)["atom_values"]
    larger = small_crystal().repeat((2, 1, 1))
    larger.translate([101.3, -57.1, 0.9])
    order = np.random.default_rng(0).permutation(len(larger))
    after = results_of(model, frame_for(model, larger[order]), derivatives=False)
    assert_agree(after, {"atom_values": np.tile(before, (2, 1))[order]}, "rounding", len(larger))


def test_tensors_depend_only_on_the_surroundings(tensor_model):
    assert_same_in_a_shuffled_supercell(tensor_model)


def test_scalars_depend_only_on_the_surroundings(scalar_model):
    assert_same_in_a_shuffled_supercell(scalar_model)
    frame = frame_for(scalar_model)
    want = results_of(scalar_model, frame)
    assert_agree(results_of(scalar_model, deformed(frame, TURN)), want, "rounding", 1)


def test_an_intensive_property_is_a_mean():
    model = DeepEval(fixture("pt_property"))
    want = only(results_of(model, frame_of(small_crystal())), "total")
    assert_agree(results_of(model, frame_of(small_crystal().repeat(2))), want, "rounding", 1)


# ---- Spins ----


def test_spins_rotate_with_the_atoms(spin_model):
    frame = frame_for(spin_model)
    before = results_of(spin_model, frame)
    # DPA-4 tells a structure from its mirror image.
    turn = -TURN if "dpa4" in str(spin_model.model_file) else TURN
    after = results_of(spin_model, deformed(frame, turn) | {"spin": frame["spin"] @ turn})
    want = {name: before[name] @ turn for name in ("forces", "force_mag")}
    want |= {"energy": before["energy"], "virial": TURN.T @ before["virial"].reshape(3, 3) @ TURN}
    assert_agree(after, want, "rounding")


def test_the_derivatives_of_a_spin_model(spin_model):
    frame = frame_for(spin_model)
    got = results_of(spin_model, frame)
    want = {
        "forces": -slopes_by("coord", spin_model, frame, "energy"),
        "force_mag": -slopes_by("spin", spin_model, frame, "energy"),
        "virial": -slopes_by_strain(spin_model, frame, "energy"),
    }
    got |= {name: got[name][:3] for name in ("forces", "force_mag")}
    assert_agree(got, want, "differences", 1)


@pytest.mark.parametrize("name", SPINS[1:])
def test_forces_are_right_where_spins_are_zero(name):
    spin_model = DeepEval(fixture(name))
    frame = frame_for(spin_model)
    frame["spin"][:5] = 0
    want = {"forces": -slopes_by("coord", spin_model, frame, "energy")}
    assert_agree({"forces": results_of(spin_model, frame)["forces"][:3]}, want, "differences")


# ---- Energies ----


@pytest.mark.parametrize(
    "name", ["tf_dplr", "tf_local_frame", "tf_local_frame_radial", "tf_field", "tf_mask", "tf_dprc"]
)
def test_the_derivatives_of_an_energy(name):
    model = DeepEval(fixture(name))
    stored = np.load(fixture(name).with_name("expected.npz"))
    prefix = "skewed/" if "skewed/coord" in stored else "cluster/"
    inputs = ("coord", "cell", "atype", "aparam", "efield")
    frame = {key: stored[prefix + key] for key in inputs if prefix + key in stored}
    got = results_of(model, frame)

    def strained(strain):
        changed = frame | {"coord": frame["coord"] @ (np.eye(3) + strain.T)}
        if "cell" in frame:
            changed["cell"] = frame["cell"] @ (np.eye(3) + strain.T)
        return results_of(model, changed)["energy"]

    want = {"forces": -slopes_by("coord", model, frame, "energy"), "virial": -slopes(strained)}
    assert_agree(got | {"forces": got["forces"][:3]}, want, "differences", len(frame["atype"]))


def test_a_long_range_model_conserves_energy():
    Physics().test_energy_is_conserved(DP(fixture("tf_dplr")))


@pytest.mark.parametrize("name", ["tf_dipole", "tf_dplr"])
def test_born_charges_are_the_slopes_of_the_dipole(name):
    calculator = DP(fixture(name))

    def dipole_after(move):
        atoms = sheared(alloy())
        atoms.positions[:3] += move
        return calculator.get_dipole_moment(atoms)

    charges = calculator.get_property("born_effective_charges", sheared(alloy()))
    want = {"charges": slopes(dipole_after).transpose(1, 0, 2)}
    assert_agree({"charges": charges[:3]}, want, "differences", 3)
    assert np.abs(charges.sum(axis=0)).max() < 1e-9  # The structure is neutral.
