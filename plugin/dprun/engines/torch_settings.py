"""Settings of torch that hold for one call, and leave the user's own as they were."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_FIRST_PROCESS = os.getpid()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    # OpenMP's threads are gone in a forked child, and waiting for them would hang it.
    if os.getpid() != _FIRST_PROCESS:
        count = 1
    before = torch.get_num_threads()
    if count != before:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if count != before:
            torch.set_num_threads(before)
