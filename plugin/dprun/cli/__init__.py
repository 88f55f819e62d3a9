"""The `dprun` command. Each of its subcommands is in a file of the same name.

A command imports numpy, ASE and the engines only when it runs, so that `--help` answers at once.
"""

import warnings
from typing import Any

import click

from .. import __version__
from .._base.errors import DprunError
from .._base.signals import remembering_ctrl_c
from .._base.text import plain, plain_lines
from .bench import bench
from .check import check
from .clients.c_library import c_library
from .clients.ipi import ipi
from .clients.lammps import lammps
from .clients.run import run
from .convert import convert
from .doctor import doctor
from .errors.test import test
from .eval import eval_command
from .info import info
from .learning.model_devi import model_devi
from .learning.plot_devi import plot_devi
from .learning.select import select
from .models import models
from .relax import relax


class _Commands(click.Group):
    """A group of commands that reports a bad file or option as a message, not a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with remembering_ctrl_c():
                return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly on this one, as after `| head`.
            raise
        except (DprunError, OSError) as error:
            raise click.ClickException(plain_lines(error)) from None


def _format_warning(message: Warning | str, *_: object, **__: object) -> str:
    """Show a warning without the line of source that raised it."""
    return f"Warning: {plain(message)}\n"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dprun")
def main() -> None:
    """Tools around DeePMD-kit model files."""
    warnings.formatwarning = _format_warning


_ON_MODELS = (info, check, bench, eval_command, relax, test, model_devi, select, ipi, convert)
for command in (*_ON_MODELS, models, plot_devi, doctor, lammps, run, c_library):
    main.add_command(command)
