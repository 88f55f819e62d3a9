"""The parts that the commands share: options, the progress bar and the printing of results."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click

from .._base.errors import DprunError
from .._base.text import plain

T = TypeVar("T")
Command = Callable[..., None]
Verdict = tuple[bool | None, str]
"""Whether something is well, or None if that does not apply, and what was found."""

MODEL = click.Path(path_type=Path)  # The reader has better messages for a bad path than click.
EXISTING = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
NOT_NEGATIVE = click.FloatRange(min=0)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")

_NAME_WIDTH = 22


def engine_options(command: Command) -> Command:
    """Give a command the options that it passes on to `DeepPot`."""
    options = [
        click.option("--engine", help="auto, fused, reference or exported."),
        click.option("--device", help="auto, cpu, cuda or cuda:N."),
        click.option("--precision", help="model, float64 or float32."),
        click.option("--threads", type=int, help="CPU threads."),
        click.option("--head", "--model-branch", help="The head of a multi-task model."),
    ]
    for option in reversed(options):  # Decorators apply from the bottom up.
        command = option(command)
    return command


def gpu_verdict(device: str) -> Verdict:
    """Report on the GPU for a device option, and on the libraries that the fused engine needs.

    A problem is a fault only where `auto` would try the GPU, and so would warn of it.
    """
    from ..engines.native.gpus import describe_gpu, may_have_a_gpu

    is_expected = True
    try:
        is_expected = may_have_a_gpu()
        return True, describe_gpu(device)
    except DprunError as error:
        problem = str(error).removeprefix(f"the device is {device}, but ")
        return False if is_expected else None, problem


def progress(frames: Iterable[T]) -> Iterator[T]:
    """Pass frames through, and count them on the terminal if there is one."""
    if not sys.stderr.isatty():
        return iter(frames)
    from tqdm import tqdm

    return iter(tqdm(frames, unit=" frames", leave=False))


def show(facts: dict[str, Any], as_json: bool) -> None:
    """Print named values, as JSON or with a line for each."""
    if as_json:
        click.echo(json.dumps(facts, indent=1))
        return
    width = max([_NAME_WIDTH, *(len(name) + 2 for name in facts)])
    for name, value in facts.items():
        title = name.replace("_", " ")
        click.echo(f"{title:{width}}{plain(_as_text(value))}")


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return "-" if value in (None, "") else str(value)


def show_verdicts(verdicts: dict[str, Verdict], as_json: bool, bad: str, neither: str) -> None:
    """Print the verdicts and exit, with the status 1 if any is bad.

    `bad` and `neither` are the words for a verdict of False and of None.
    """
    words = {True: "ok", False: bad, None: neither}
    facts: dict[str, Any] = {}
    for name, (is_well, detail) in verdicts.items():
        if as_json:
            facts[name] = {"ok": is_well, "detail": detail}
        else:
            facts[name] = f"{words[is_well]}: {detail}"
    show(facts, as_json)
    any_is_bad = any(is_well is False for is_well, _ in verdicts.values())
    sys.exit(1 if any_is_bad else 0)
