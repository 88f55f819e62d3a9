"""Model files with the results that DeePMD-kit gives for them.

They come from tests/fixtures, and from the larger collection that DPRUN_SHARED names or that lies
beside the repository, if there is one.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.structures import QUANTITIES, ROOT
from support.tolerances import assert_agree

FIXTURES = ROOT / "tests" / "fixtures"
SHARED = Path(os.environ.get("DPRUN_SHARED", ROOT.parent / "shared"))
# One file of each generation of DPA models.
ATTENTION = FIXTURES / "tf_attention" / "model.pb"
DPA2 = FIXTURES / "pt_dpa2" / "model.pt"
DPA3 = FIXTURES / "pt_dpa3" / "model.pt"
DPA4 = FIXTURES / "pt_dpa4" / "model.pt"
# DeePMD-kit's per-atom virial for these depends on the origin, so only its sum is compared.
MESSAGE_PASSING = ("dpa2", "dpa3", "dpa4")
PARAMETERS = ("fparam", "aparam", "charge_spin")


@dataclass
class Case:
    """One model file, with the facts in the case.json beside it."""

    path: Path
    facts: dict

    def __str__(self):
        return f"{self.path.parent.name}/{self.path.name}"

    @property
    def options(self):
        """The keywords that `DeepPot` needs to open the file."""
        if "head" in self.facts and self.is_a(".pt"):
            return {"head": self.facts["head"]}
        return {}

    @property
    def has_code(self):
        """False for the `.pth` files among the fixtures, which have only their weights."""
        return not (self.is_a(".pth") and self.path.is_relative_to(FIXTURES))

    def is_a(self, *suffixes):
        return self.path.suffix in suffixes

    def tolerance(self, precision="model"):
        """Return the row of the tolerances that holds when the model runs in a precision."""
        if self.facts.get("quantised"):
            return "quantised"
        if "float32" in (precision, self.facts["precision"], self.facts["interface_precision"]):
            return "float32"
        return "compressed" if self.facts["compressed"] else "float64"

    def frames(self):
        """Return the stored frames by name, each as a dict of its inputs and results."""
        stored = dict(np.load(self.path.parent / "expected.npz"))
        overrides = self.facts.get("other_expected", {}).get(self.path.name)
        if overrides:
            stored.update(np.load(self.path.parent / overrides))
        frames = {}
        for key, array in stored.items():
            frame_name, array_name = key.split("/")
            frames.setdefault(frame_name, {})[array_name] = array
        return frames

    def check(self, pot, precision="model", frames=None):
        """Compare a `DeepPot` with the stored results of the named frames, or of all."""
        stored = self.frames()
        names = list(stored) if frames is None else frames
        assert names, "there is no frame to compare"
        for name in names:
            self._check_frame(pot, stored[name], self.tolerance(precision))

    def _check_frame(self, pot, frame, tolerance):
        parameters = {name: frame[name] for name in PARAMETERS if name in frame}
        values = pot.eval(
            frame["coord"], frame.get("cell"), frame["atype"], atomic=True, **parameters
        )
        got = dict(zip(QUANTITIES, values, strict=True))
        want = {name: frame[name] for name in QUANTITIES if name in frame}
        if self.facts["descriptor"] in MESSAGE_PASSING and "atom_virial" in want:
            del want["atom_virial"]
            summed = {"virial": got["atom_virial"].sum(axis=1)}
            n_atoms = got["forces"].shape[1]
            assert_agree(summed, {"virial": want["virial"]}, tolerance, n_atoms)
        assert_agree(got, want, tolerance)


def cases(families=None, suffixes=None, *, shared=True):
    """Return the cases of some families and file suffixes, each given as words, or of all.

    They are plain energy models. With `shared=False` they are only those in tests/fixtures.
    """
    fact_files = sorted(FIXTURES.glob("*/case.json"))
    if shared:
        fact_files += sorted(SHARED.glob("*/*/case.json"))
    found = []
    for fact_file in fact_files:
        facts = json.loads(fact_file.read_text())
        if facts["descriptor"] == "dpa4":  # The larger collection counts it among the others.
            facts["family"] = "dpa"
        if facts["kind"] == "energy" and (families is None or facts["family"] in families.split()):
            found += [Case(fact_file.parent / name, facts) for name in facts["files"]]
    if suffixes is not None:
        found = [case for case in found if case.is_a(*suffixes.split())]
    # pytest would quietly skip a test that has no cases, and only the shared ones may be missing.
    assert found or shared, f"no fixture has the families {families} and the suffixes {suffixes}"
    return found


def long_if(condition, values):
    """Return values for `parametrize`, with those that meet a condition marked as long."""
    import pytest  # A GPU node may lack it.

    return [
        pytest.param(value, marks=pytest.mark.long) if condition(value) else value
        for value in values
    ]
