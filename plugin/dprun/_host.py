"""The model reader that a host program starts through dprun_read.

    python -m dprun._host FILE [OPTION VALUE]...

It writes the hand-over, or else an error message, to a descriptor that the host has opened.
native/src/reader_process.cpp is the other side.
"""

import os
import sys

from ._errors import DprunError

_RESULT_DESCRIPTOR = 3
_REFUSED = 3


def handover(path: str, given: dict[str, str]) -> bytes:
    from ._options import resolve_options
    from .engines.choice import choose
    from .engines.handover import fused_handover
    from .formats import ModelFile

    head = given.pop("head", None)
    options = resolve_options(given, default_threads=1)
    choice = choose(ModelFile(path), options, head)
    if choice.engine != "fused":
        raise DprunError(f"the {choice.engine} engine does not run under LAMMPS")
    return fused_handover(choice.description, choice.precision, options.threads)


def main(path: str, *words: str) -> int:
    # This process does no arithmetic that would repay starting numpy's threads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with os.fdopen(_RESULT_DESCRIPTOR, "wb") as result:
        try:
            result.write(handover(path, dict(zip(words[::2], words[1::2], strict=True))))
        except DprunError as error:
            result.write(str(error).encode(errors="surrogateescape"))
            return _REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
