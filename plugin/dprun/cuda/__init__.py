"""The Triton kernels.

A program works on ATOMS atoms, and on EDGES of each one's neighbours at a time. On a GPU that is
one atom. The interpreter takes as long for an operation on many atoms as on one, so it is given
more.
"""

import os

from .._devices import emulated_gpus

if emulated_gpus():  # Triton reads this when a kernel is defined.
    os.environ["TRITON_INTERPRET"] = "1"
