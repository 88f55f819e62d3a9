"""dprun convert: writes any model that dprun can lift as a `.dp` file."""

from pathlib import Path

import click

from .._base.errors import DprunError
from .common import MODEL, OUTPUT
from .structure_options import StructureCommand, split_names


class _Command(StructureCommand):
    list_option = "--elements"


@click.command(cls=_Command)
@click.argument("model", type=MODEL)
@click.argument("output", type=OUTPUT)
@click.option("--head", "--model-branch", help="The head of a multi-task model.")
@click.option(
    "--elements",
    multiple=True,
    callback=split_names,
    help="The elements to keep, in this order, such as O,H.",
)
def convert(model: Path, output: Path, head: str | None, elements: list[str]) -> None:
    """Write MODEL as a .dp file, which dprun and DeePMD-kit both read.

    OUTPUT appears only if it gives the results of MODEL when it is read back.
    """
    from .._base.options import Options
    from .._saving.checked import save_checked
    from ..engines.choice import examine
    from ..engines.evaluator import open_file

    file = open_file(model, head)
    source = examine(file, Options(engine="fused", device="cpu", precision="model", threads=1))
    if source.description is None:
        raise DprunError(f"{file.path} cannot be converted: {source.lift_problem}")
    save_checked(source.description, output, elements=elements or None, source=file.path)
