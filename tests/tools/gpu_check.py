"""Checks the CUDA code on the GPU at hand. It needs only numpy, and checks more if there is torch.

`make gpu-test` runs it on a GPU, and the tests run its parts on the stand-in.
"""

import sys
import time
import traceback
import warnings
from dataclasses import astuple, replace
from functools import partial
from importlib.util import find_spec
from itertools import product

import numpy as np
from dprun import DeepPot, DprunError, DprunWarning, neighbor_list
from dprun._base import devices
from dprun._base.arrays import to_numpy
from dprun.engines.interface import Domain
from dprun.engines.native import gpus
from dprun.engines.native.engine import open_cuda, open_native
from dprun.formats.serialised.lift import lift_serialised
from dprun.neighbours.halo import Halo
from support import gpu_arrays
from support.cases import DPA3, DPA4, FIXTURES, cases
from support.models import KINDS, Maker
from support.neighbours import pairs_by_brute_force, random_frame
from support.requests import crystal, quantities
from support.tolerances import assert_agree

PRECISIONS = ("float64", "float32")
# A step runs kernel by kernel, is then recorded as a graph, and is then replayed.
STEPS = 3


def engines_for(tree, precision, **options):
    """Return the fused engine of a serialised model on the first GPU, and its judge on the CPU."""
    model = lift_serialised(tree)
    on_gpu = open_cuda(model, precision=precision, **options)
    return on_gpu, open_native(model, precision="float64", threads=1)


def check_request(on_gpu, judge, request, for_the_judge=None):
    """Compare an engine with its judge, and require the same bits from each way to run a step."""
    first, *later = [quantities(on_gpu.evaluate(request)) for _ in range(STEPS)]
    assert_agree(first, quantities(judge.evaluate(for_the_judge or request)), on_gpu.precision)
    for again, name in product(later, first):
        assert np.array_equal(again[name], first[name]), f"{name} changes from step to step"


def check_kind(kind, precision, repeat):
    """Check one kind of model on a frame, with a seed, and on a domain with a list and without."""
    on_gpu, judge = engines_for(KINDS[kind](Maker()), precision)
    frame = crystal(repeat)
    n_atoms = len(frame.types)
    check_request(on_gpu, judge, frame)
    seed = np.random.default_rng(0).uniform(-1, 1, (n_atoms, 1))
    check_request(on_gpu, judge, replace(frame, seed=seed))

    halo = Halo(judge.info.cutoffs[0])
    halo.update(frame.positions, frame.frames.cells[0], frame.frames.pbc[0])
    with_ghosts = replace(
        frame, positions=halo.positions, types=frame.types[halo.owners], frames=None
    )
    listed = replace(with_ghosts, domain=Domain(n_local=n_atoms, neighbours=halo.neighbours))
    check_request(on_gpu, judge, listed)
    check_request(on_gpu, judge, replace(with_ghosts, domain=Domain(n_local=n_atoms)), listed)


def check_many_chunks(precision, repeat, chunk_rows):
    """Check a structure whose chunks run side by side on several streams, also when it is timed."""
    on_gpu, judge = engines_for(KINDS["se_a"](Maker()), precision, chunk_rows=chunk_rows)
    request = crystal(repeat)
    check_request(on_gpu, judge, request)
    timed = on_gpu.evaluate(replace(request, is_timed=True))
    assert np.array_equal(timed.forces, on_gpu.evaluate(request).forces)
    assert min(astuple(timed.phases)) > 0


def check_fixture(case, engine, precision="model", frames=None):
    """Compare an engine on the GPU with stored results."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "an atom has")
        pot = DeepPot(case.path, engine=engine, device="cuda", precision=precision, **case.options)
        case.check(pot, precision, frames)
    assert (pot.engine, pot.device) == (engine, "cuda:0")


def check_arrays(pot, upload, download, stream):
    """Check that a library's arrays give the same bits as numpy's, on a stream of their own."""
    request = crystal((2, 2, 1))
    arguments = (request.frames.cells, request.types, True)
    rng = np.random.default_rng(0)
    with stream:
        for dtype in (*PRECISIONS, *PRECISIONS):
            coords = rng.normal(request.positions, 0.02).astype(dtype)
            on_gpu = upload(coords)
            got = pot.eval(on_gpu, *arguments)
            for array, expected in zip(got, pot.eval(coords, *arguments), strict=True):
                assert type(array) is type(on_gpu)
                assert np.array_equal(download(array), expected)


def check_arrays_of(library):
    """Check the arrays of "torch", or of "cupy". Where that is missing, our own stand in for it."""
    pot = DeepPot(FIXTURES / "pt_two_sided" / "model.pth", engine="fused", device="cuda")
    if library == "torch":
        import torch

        upload = partial(torch.tensor, device="cuda")
        check_arrays(pot, upload, to_numpy, torch.cuda.stream(torch.cuda.Stream()))
        return
    if devices.emulated_gpus() or not find_spec("cupy"):
        sys.modules["cupy"] = gpu_arrays
    import cupy

    check_arrays(pot, cupy.asarray, cupy.ndarray.get, cupy.cuda.Stream(non_blocking=True))


def check_list(seed, dtype, device, judge=pairs_by_brute_force):
    """Compare `neighbor_list` with a judge, on a random frame."""
    import torch

    positions, cell, pbc, cutoff = random_frame(seed)
    positions = torch.tensor(positions, dtype=dtype, device=device)
    i, j, shifts = neighbor_list(positions, cell, pbc, cutoff)
    found = set(map(tuple, torch.column_stack([i, j, shifts]).tolist()))
    assert len(found) == len(i)
    assert i.device == positions.device
    assert (i.diff() >= 0).all()

    blur = 1e-5 if dtype == torch.float32 else 0  # Within this of the cutoff, either will do.
    allowed = judge(to_numpy(positions.double()), cell, pbc, cutoff + blur)
    required = {pair for pair, distance in allowed.items() if distance < cutoff - blur}
    assert required <= found <= allowed.keys()


def check_lists(device):
    import torch

    for seed, dtype in product(range(50), (torch.float32, torch.float64)):
        check_list(seed, dtype, device)


def fused_checks():
    """Yield the name and the function of each check of the fused engine for local models."""
    is_emulated = devices.emulated_gpus() > 0
    # The stand-in is slow, so it gets fewer atoms, in smaller chunks.
    large = {"repeat": (4, 3, 3), "chunk_rows": 16}
    if not is_emulated:
        large = {"repeat": (30, 30, 28), "chunk_rows": None}
    for precision in PRECISIONS:
        yield f"many chunks in {precision}", partial(check_many_chunks, precision, **large)
    yield "arrays on the GPU", partial(check_arrays_of, "cupy")
    for kind, precision in product(KINDS, PRECISIONS):
        yield f"{kind} in {precision}", partial(check_kind, kind, precision, (3, 2, 2))
    for case in cases("se_e2_a local", ".pth", shared=False):
        yield f"stored results of {case}", partial(check_fixture, case, "fused")


def torch_checks():
    """Yield those of the engines of torch, if it is installed and finds the GPU."""
    try:
        device = devices.open_gpu("cuda", by_local_rank=False).torch_name
    except DprunError as error:
        print(f"not checked: the engines of torch, since {error}")
        return
    yield "neighbour lists in torch", partial(check_lists, device)
    if device != "cpu":
        yield "torch's tensors on the GPU", partial(check_arrays_of, "torch")
    chosen = [case for case in cases("dpa", ".pt", shared=False) if case.path in (DPA3, DPA4)]
    for case, engine in product(chosen, ("fused", "reference")):
        yield f"the {engine} engine on {case}", partial(check_fixture, case, engine)


def passes(name, check):
    """Run a check, and report on it. A failure does not keep the later ones from running."""
    start = time.perf_counter()
    try:
        check()
    except Exception:
        print(f"FAILED: {name}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"ok: {name} ({time.perf_counter() - start:.1f} s)", flush=True)
    return True


def main():
    """Run all checks, and return the exit status or an error's message."""
    warnings.simplefilter("error", DprunWarning)
    try:
        print(gpus.describe_gpu("cuda"), flush=True)
    except DprunError as error:
        return str(error)
    outcomes = [passes(*check) for checks in (fused_checks(), torch_checks()) for check in checks]
    print(f"{sum(outcomes)} of {len(outcomes)} checks pass")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
