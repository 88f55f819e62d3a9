"""Checkpoints that DeePMD-kit builds in the shapes of the published DPA-4 models."""

import json

import numpy as np
import pytest
from dprun import DP, DeepPot
from support.lammps_runs import style
from support.physics import Physics
from support.structures import alloy, evaluate, sheared
from support.tolerances import assert_agree

pytestmark = pytest.mark.long

ELEMENTS = ["Cu", "Au", "Si"]
MINI = {
    "rcut": 6.0,
    "channels": 32,
    "lmax": 2,
    "n_blocks": 2,
    "mixing_layers": 3,
    "message_node_so3": True,
    "ffn_so3_grid": True,
    "grid_branch": [0, 0, 1],
    "so3_readout": "mlp",
    "use_amp": False,
    "seed": 1,
}
SHAPES = {
    "Nano": MINI | {"lmax": 1, "radial_so2_mode": "none"},
    "Mini": MINI,
    "Neo": MINI | {"lmax": 3, "n_focus": 2},
    "Air": MINI | {"lmax": 3, "channels": 64, "n_blocks": 3, "mixing_layers": 4},
    "Plus": MINI | {"lmax": 4, "channels": 64, "n_blocks": 4, "mixing_layers": 4},
}
ATOMS = sheared(alloy((2, 1, 1), spacing=4.3, elements=ELEMENTS))


@pytest.fixture(scope="module")
def checkpoint(in_deepmd, tmp_path_factory):
    """Return a function that makes the checkpoint of a shape, once, with its results beside it."""
    made = {}

    def make(shape):
        if shape not in made:
            folder = tmp_path_factory.mktemp(shape)
            options = {"type": "dpa4", "type_map": ELEMENTS, "descriptor": SHAPES[shape]}
            (folder / "model.json").write_text(json.dumps(options | {"fitting_net": {"seed": 1}}))
            types = [ELEMENTS.index(symbol) for symbol in ATOMS.symbols]
            np.savez(folder / "frame", coord=ATOMS.positions, cell=ATOMS.cell.array, atype=types)
            in_deepmd("make_dpa4.py", folder)
            made[shape] = folder / "model.pt"
        return made[shape]

    return make


@pytest.mark.parametrize("shape", SHAPES)
def test_the_results_are_those_of_deepmd(shape, checkpoint):
    path = checkpoint(shape)
    want = dict(np.load(path.with_name("expected.npz")))
    assert np.abs(want["forces"]).max() > 1e-2
    for engine in ("fused", "reference"):
        assert_agree(evaluate(DeepPot(path, engine=engine), ATOMS), want, "float32")


@pytest.fixture(scope="module", params=["Nano", "Mini"])
def dp(request, checkpoint):
    return DP(checkpoint(request.param), precision="float64")


class TestPublishedShapes(Physics):
    pass


@pytest.mark.parametrize("shape", ["Nano", "Mini"])
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_ranks_agree(shape, ranks, checkpoint, lmp):
    path = checkpoint(shape)
    atoms = alloy(3, spacing=4.3, elements=ELEMENTS)
    got = lmp.evaluate(atoms, style(path, "precision float64"), ranks=ranks, elements=ELEMENTS)
    assert "fused engine" in lmp.output
    assert_agree(got, evaluate(DeepPot(path, precision="float64"), atoms), "rounding")
