"""The options of every command that reads structures: `--type-map` and `--format`."""

import re
from pathlib import Path

import click

from .common import Command

_SYMBOL = re.compile(r"[A-Z][a-z]?")


class StructureCommand(click.Command):
    """A command that takes `--type-map O H`, as dpdata does, besides `--type-map O,H`."""

    list_option = "--type-map"

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            follows_a_symbol = words[-2:-1] == [self.list_option] and _SYMBOL.fullmatch(words[-1])
            if follows_a_symbol and _SYMBOL.fullmatch(word):
                words.append(self.list_option)
            words.append(word)
        return super().parse_args(ctx, words)


def structure_options(command: Command) -> Command:
    """Give a command the arguments `type_map` and `input_format`, which a `Reader` takes."""
    type_map = click.option(
        "--type-map",
        multiple=True,
        metavar="ELEMENTS",
        callback=split_names,
        help="The element of each numbered atom type in order, such as O,H.",
    )
    input_format = click.option(
        "--format",
        "input_format",
        help="deepmd, or ASE's name for the format of the structures, such as lammps-data.",
    )
    return type_map(input_format(command))


def check_has_structure(
    structure: Path | None, type_map: list[str], input_format: str | None
) -> None:
    """Refuse these options where there is nothing to read."""
    if structure is None and (type_map or input_format):
        raise click.UsageError("--type-map and --format need a STRUCTURE")


def split_names(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """Return the names in the values of an option, which commas or spaces separate."""
    names = [name for value in values for name in re.split(r"\s*,\s*|\s+", value.strip())]
    if not all(names):
        raise click.BadParameter(f"it must name an element for each type, got {','.join(values)!r}")
    return names
