"""DeePMD-kit reads the files that dprun saves, and gives the numbers of their sources."""

import dprun.torch
import numpy as np
import pytest
from kinds.kind_cases import kind_cases
from saving.saved_cases import INEXPRESSIBLE, convert, precision_kept, shake
from support.cases import cases
from support.tolerances import assert_agree

pytestmark = [
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore::dprun.DprunWarning"),
]
LIFTED = cases("se_e2_a local dpa", ".pth .pt .pb .dp .yaml .pt2 .pte")
LIFTED += [case for case in kind_cases() if case.is_lifted]
SAVED = [case for case in LIFTED if case.path.parent.name not in INEXPRESSIBLE]
MOST_ATOMS = 200  # The array backend is slow.


def flat(frames):
    return {f"{name}/{key}": frame[key] for name, frame in frames.items() for key in frame}


@pytest.fixture(scope="module")
def results_of_deepmd(in_deepmd, tmp_path_factory):
    """Return the results for each saved case. One process gives all, since it is slow to start."""
    folder = tmp_path_factory.mktemp("saved")
    paths = {str(case): folder / f"{index}.dp" for index, case in enumerate(SAVED)}
    for case in SAVED:
        stored = case.frames()
        names = sorted(convert(case, paths[str(case)]), key=lambda name: len(stored[name]["atype"]))
        small = [name for name in names if len(stored[name]["atype"]) <= MOST_ATOMS]
        frames = {name: stored[name] for name in small or names[:1]}
        np.savez(paths[str(case)].with_suffix(".in.npz"), **flat(frames))
    in_deepmd("run_in_deepmd.py", *paths.values())
    return {name: np.load(path.with_suffix(".out.npz")) for name, path in paths.items()}


def test_the_stored_results(results_of_deepmd, subtests):
    for case in SAVED:
        frames = case.frames()
        tolerance = case.tolerance(precision_kept(case.path, **case.options))
        for key, values in results_of_deepmd[str(case)].items():
            name, quantity = key.split("/")
            if quantity not in frames[name]:
                quantity = "atom_energy"
            with subtests.test(case=str(case), key=key):
                want = {quantity: frames[name][quantity]}
                assert_agree({quantity: values}, want, tolerance, len(values))


def test_trained_weights(in_deepmd, tmp_path, subtests):
    """Their files have layers that no training input would give."""
    trained = [case for case in cases(shared=False) if case in SAVED]
    paths = [tmp_path / f"{index}.dp" for index in range(len(trained))]
    for case, path in zip(trained, paths, strict=True):
        dprun.torch.save(shake(dprun.torch.load(case.path)), path)
        np.savez(path.with_suffix(".in.npz"), **flat({"skewed": case.frames()["skewed"]}))
    in_deepmd("run_in_deepmd.py", *paths)

    for case, path in zip(trained, paths, strict=True):
        frame = case.frames()["skewed"]
        parameters = {name: frame[name] for name in ("fparam", "aparam") if name in frame}
        _, forces, _, energies, _ = dprun.DeepPot(path).eval(
            frame["coord"], frame["cell"], frame["atype"], atomic=True, **parameters
        )
        theirs = np.load(path.with_suffix(".out.npz"))
        got = {"atom_energy": theirs["skewed/atom_values"], "forces": theirs["skewed/forces"]}
        with subtests.test(case=str(case)):
            assert_agree(got, {"atom_energy": energies, "forces": forces}, case.tolerance())
