"""Keeps a Ctrl-C from being lost, and lets a command finish its files before a signal ends it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR1, signal.SIGUSR2)
"""The signals with which batch queues and closed terminals end a job."""

_ctrl_c_has_come = False


def may_set_handlers() -> bool:
    """Tell whether this is the main thread, which alone may."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def remembering_ctrl_c() -> Iterator[None]:
    """End the block with a KeyboardInterrupt if a Ctrl-C comes, whatever becomes of the first one.

    Any library may drop that or put another error in its place. numpy may do so while it takes a
    text from an array. A Ctrl-C that the program handles or ignores is left to the program.
    """
    global _ctrl_c_has_come
    if not may_set_handlers() or signal.getsignal(signal.SIGINT) != signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _remember_and_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            heed_ctrl_c()
        finally:
            _ctrl_c_has_come = False


def heed_ctrl_c() -> None:
    """Raise a KeyboardInterrupt if `remembering_ctrl_c` has seen one.

    Call this in a long loop, and before what cannot be undone.
    """
    if _ctrl_c_has_come:
        raise KeyboardInterrupt


def _remember_and_interrupt(*_: object) -> None:
    global _ctrl_c_has_come
    _ctrl_c_has_come = True
    raise KeyboardInterrupt


@contextmanager
def noting_signals(on_signal: Callable[[], None]) -> Iterator[list[int]]:
    """Yield a list that gets the first signal that would end the process, Ctrl-C included.

    The block is told through `on_signal`, and can then finish its files. A second signal acts as
    usual.
    """
    received: list[int] = []
    usual: dict[int, signal._HANDLER] = {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        restore()
        received.append(number)
        on_signal()

    ending_handlers = (signal.SIG_DFL, signal.default_int_handler, _remember_and_interrupt)
    if may_set_handlers():
        for number in (signal.SIGINT, *ENDING_SIGNALS):
            if signal.getsignal(number) in ending_handlers:
                usual[number] = signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
