"""The ways in which the engines compute a DPA model: kernels, blocks, chunks and the GPU's list."""

import subprocess
import sys

import numpy as np
import pytest
from dprun import DeepPot, _native
from dprun.engines.dpa import program as dpa
from dprun.engines.plans import program as plans
from dprun.engines.plans.compiler import executable
from support.cases import ATTENTION, DPA2, DPA3, DPA4, cases
from support.engines import engines_for
from support.structures import alloy, evaluate
from support.tolerances import assert_agree

pytestmark = pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")

CASES = cases("dpa", ".pt .pb", shared=False)
for_each_model = pytest.mark.parametrize(
    "path", [ATTENTION, DPA2, DPA3, DPA4], ids=lambda path: path.parent.name
)


def program_of(pot):
    return pot._evaluator.engine.program


def crystal_with_holes():
    """Return 90 atoms that differ in their numbers of neighbours."""
    return alloy(3)[::-1][:90]


def record_results(monkeypatch, owner, method_name):
    """Return a list to which each call of an object's method adds its result."""
    method = getattr(owner, method_name)
    results = []

    def recording(*arguments):
        results.append(method(*arguments))
        return results[-1]

    monkeypatch.setattr(owner, method_name, recording)
    return results


def test_the_cpu_needs_no_torch():
    script = """if True:
        import sys
        sys.modules["torch"] = None
        from dprun import DeepPot
        for path in sys.argv[1:]:
            pot = DeepPot(path)
            pot.eval([[0, 0, 0], [2, 0, 0]], None, [0, 1])
            print(pot.engine)
    """
    with_code = [case.path for case in cases("dpa", ".pth") if case.has_code][:1]
    paths = [ATTENTION, DPA2, DPA3, DPA4, *with_code]
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert output.split() == ["fused"] * len(paths)


@for_each_model
def test_the_reference_engine_in_chunks(path, monkeypatch):
    atoms = crystal_with_holes()

    def evaluate_in_chunks(size):
        pot = DeepPot(path, engine="reference")
        program_of(pot).patch_size = size
        chunk_energies = record_results(monkeypatch, program_of(pot), "outputs")
        results = evaluate(pot, atoms)
        assert max(len(energies) for energies in chunk_energies) == size
        return results

    assert_agree(evaluate_in_chunks(25), evaluate_in_chunks(len(atoms)), "rounding")


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.sanitized
def test_the_kernels_of_each_instruction_set(case, monkeypatch):
    for isa in _native.instruction_sets().split():
        monkeypatch.setenv("DPRUN_ISA", isa)
        case.check(DeepPot(case.path, engine="fused"), frames=("skewed", "overflow"))
        # The crushed frame is so ill-conditioned that even the plain modules miss it in float32.
        in_float32 = DeepPot(case.path, engine="fused", precision="float32")
        assert in_float32.precision == "float32"
        case.check(in_float32, "float32", frames=("skewed", "cluster"))


@pytest.mark.parametrize(
    ("case", "engine"),
    [(case, engine) for case in CASES for engine in engines_for(case.path, device="cuda")],
    ids=str,
)
def test_the_plain_modules_on_the_device_list(case, engine, emulated_gpu):
    pot = DeepPot(case.path, engine=engine)
    assert (pot.engine, pot.device) == (engine, "cuda:0")
    case.check(pot, frames=("skewed", "cluster"))


@for_each_model
@pytest.mark.sanitized
def test_threads_patches_and_recomputing_change_nothing(path, monkeypatch):
    atoms = crystal_with_holes()
    want = evaluate(DeepPot(path, engine="fused"), atoms)

    monkeypatch.setattr(plans.PlanProgram, "patch_size", 50)
    monkeypatch.setattr(plans, "_SMALL_PATCH_VALUES", 0)
    monkeypatch.setattr(executable, "_RUN_BYTES", 0)
    first = evaluate(DeepPot(path, engine="fused", threads=3), atoms)
    assert_agree(first, want, "rounding")
    np.testing.assert_equal(evaluate(DeepPot(path, engine="fused", threads=3), atoms), first)


@for_each_model
def test_blocks_and_recomputing_on_a_gpu_change_nothing(path, emulated_gpu, monkeypatch):
    atoms = crystal_with_holes()
    want = evaluate(DeepPot(path, engine="reference", device="cpu"), atoms)

    pot = DeepPot(path, engine="fused")
    program = pot._evaluator.engine.on_list.program
    atom_bytes = program._atom_bytes(20, 12)
    monkeypatch.setattr(dpa, "_BLOCK_BYTES", 20 * atom_bytes)
    monkeypatch.setattr(dpa, "_GRAPH_BYTES", 400 * atom_bytes)
    blocks_by_patch = record_results(monkeypatch, program, "_blocks")
    assert_agree(evaluate(pot, atoms), want, "rounding")

    blocks = blocks_by_patch[0]
    assert len(blocks) > 1
    if path != ATTENTION:  # It passes no messages, so it keeps no graphs.
        assert {block.keeps_graphs for block in blocks} == {True, False}
