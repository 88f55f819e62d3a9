"""The fused CPU engine with threads of its own, and among those of its callers."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from dprun import DeepPot
from support.cases import ATTENTION, DPA2
from support.models import KINDS, Maker
from support.structures import EXAMPLE, alloy, evaluate
from support.tolerances import assert_agree


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.threaded
def test_same_bits_every_time(threads, pot):
    atoms = alloy(4)
    fresh = DeepPot(EXAMPLE, threads=threads)
    assert f"{threads} thread" in repr(fresh)
    first = evaluate(fresh, atoms)
    assert_agree(first, evaluate(pot, atoms), "rounding")

    used = DeepPot(EXAMPLE, threads=threads)
    evaluate(used, alloy(3, elements=["Au"]))
    for again in (fresh, used, fresh, used):
        np.testing.assert_equal(evaluate(again, atoms), first)


def test_python_runs_during_an_evaluation(model_file, monkeypatch):
    """With the GIL held, the other thread could not tick between the engine's start and end."""
    pot = DeepPot(model_file(Maker().model(fitting={"neuron": (700, 700)})))
    engine = pot._evaluator.engine
    untimed_evaluate = engine.evaluate
    start_and_end = []

    def timed_evaluate(request):
        start_and_end.append(time.perf_counter())
        result = untimed_evaluate(request)
        start_and_end.append(time.perf_counter())
        return result

    monkeypatch.setattr(engine, "evaluate", timed_evaluate)
    worker = threading.Thread(target=evaluate, args=(pot, alloy(12)))
    worker.start()
    ticks = []
    while worker.is_alive():
        ticks.append(time.perf_counter())
        time.sleep(1e-3)
    start, end = start_and_end
    assert any(0.25 < (tick - start) / (end - start) < 0.75 for tick in ticks)


@pytest.mark.threaded
@pytest.mark.parametrize("kind", KINDS)
def test_threads_within_and_around_an_engine(kind, model_file):
    """Several callers share one model and have one each, and some atoms are below the tables."""
    path = model_file(KINDS[kind](Maker()))
    atoms = alloy(3)
    atoms.positions[::9] = atoms.positions[1::9] + 0.12

    def open_model():
        return DeepPot(path, threads=4)

    want = evaluate(open_model(), atoms)
    shared = open_model()
    with ThreadPoolExecutor(4) as pool:
        openings = [pool.submit(open_model) for _ in range(2)]
        pots = [shared, shared, *(opening.result() for opening in openings)]
        for got in pool.map(lambda pot: evaluate(pot, atoms), 2 * pots):
            np.testing.assert_equal(got, want)


@pytest.mark.threaded
@pytest.mark.parametrize("path", [ATTENTION, DPA2], ids=["attention", "messages"])
@pytest.mark.filterwarnings("ignore:an atom has:dprun.DprunWarning")
def test_threads_share_the_stages_and_tables_of_a_plan(path):
    atoms = alloy(3)
    want = evaluate(DeepPot(path, engine="fused", threads=1), atoms)
    assert_agree(evaluate(DeepPot(path, engine="fused", threads=4), atoms), want, "rounding")


WITH_NO_ROOM_FOR_STACKS = """
import resource, sys, dprun, numpy as np
pot = dprun.DeepPot(sys.argv[1], threads=500)
positions = 2.7 * np.indices((20, 20, 20)).reshape(3, -1).T
pot.eval(positions[:2], None, [0, 0])
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
try:
    pot.eval(positions, None, [0] * len(positions))
except dprun.DprunError as error:
    print(error)
pot.eval(positions[:2], None, [0, 0])
"""


def test_threads_that_cannot_start_are_named_and_the_model_stays_usable():
    command = [sys.executable, "-c", WITH_NO_ROOM_FOR_STACKS, EXAMPLE]
    assert "threads could start. Use fewer" in subprocess.check_output(command, text=True)
