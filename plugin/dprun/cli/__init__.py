"""The `dprun` command."""

from typing import Any

import click

from .. import __version__
from .._errors import DprunError
from .lammps import lammps


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (DprunError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="dprun")
def main() -> None:
    """Tools around DeePMD-kit model files."""


main.add_command(lammps)
