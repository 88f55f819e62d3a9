"""`dprun relax` brings the structures of a file to their nearest minima."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._base.errors import DprunError, InputError
from .._base.files import check_output, naming_disk_errors
from .._base.signals import noting_signals
from .._base.text import plain
from .common import EXISTING, MODEL, OUTPUT, engine_options
from .structure_options import StructureCommand, structure_options

if TYPE_CHECKING:
    from ase import Atoms

    from .._relax.descent import Relaxed
    from .._relax.lockstep import Start
    from ..potential import DeepPot
    from .datasets import Sample

_KEYS = ("relax_index", "relax_converged", "relax_steps", "relax_fmax", "relax_error")


@click.command(cls=StructureCommand)
@click.argument("model", type=MODEL)
@click.argument("file", type=EXISTING)
@click.option(
    "-o", "--output", type=OUTPUT, required=True, help="An .xyz, .traj, .db or .json file."
)
@click.option("--cell", is_flag=True, help="Relax the periodic axes of the cells too.")
@click.option("--pressure", default=0.0, help="The pressure on those cells, in GPa.")
@click.option("--fmax", default=0.05, show_default=True, help="The force to get below, in eV/Å.")
@click.option("--steps", default=500, show_default=True, help="The most for one structure.")
@click.option("--optimizer", default="bfgs", show_default=True, help="bfgs, lbfgs or fire.")
@structure_options
@engine_options
def relax(
    *,
    model: Path,
    file: Path,
    output: Path,
    cell: bool,
    pressure: float,
    fmax: float,
    steps: int,
    optimizer: str,
    type_map: list[str],
    input_format: str | None,
    **options: Any,
) -> None:
    """Relax each structure of a file, with its constraints. An interruption loses no result."""
    from .._relax.descent import Settings
    from .._relax.lockstep import Lockstep
    from .._relax.report import Report
    from ..potential import DeepPot
    from .datasets import Reader, data_files
    from .datasets.writers import check_no_rows_are_lost, writer_for

    settings = Settings(cell=cell, pressure=pressure, fmax=fmax, steps=steps, optimizer=optimizer)
    write = writer_for(output)
    check_output(output, inputs=chain([model], data_files(file)))
    output = output.expanduser()
    check_no_rows_are_lost(output)
    pot = DeepPot(model, **options)
    samples = Reader(pot.get_type_map(), type_map, input_format).all_frames(file)

    errors: list[DprunError] = []
    with closing(Report(total=None, progress=True)) as report:
        lockstep = Lockstep(pot._evaluator, settings, on_end=report.add)
        with noting_signals(lockstep.stop) as signals, naming_disk_errors(output):
            starts = _until_an_error(_starts(pot, samples, file), errors)
            frames = map(_with_outcome, lockstep.outcomes(starts))
            first = next(frames, None)
            # Until there is something to put in its place, an old file stays.
            if first is not None:
                output.resolve().unlink(missing_ok=True)
                write(chain([first], frames), output)

    for line in report.lines():
        click.echo(plain(line))
    if errors:
        raise errors[0]
    if signals:
        kept = f"{output} has those" if report.n_ended else "nothing is written"
        click.echo(f"The run was interrupted after {report.n_ended} structures: {kept}", err=True)
        sys.exit(128 + signals[0])
    sys.exit(1 if report.n_failed else 0)


def _starts(pot: "DeepPot", samples: Iterable["Sample"], file: Path) -> Iterator["Start"]:
    from .datasets.evaluation import drop_results

    for index, padded in enumerate(samples):
        sample = padded.without_padding()
        try:
            atoms = sample.to_atoms()
        except InputError as error:
            raise InputError(f"frame {index} of {file}: {error}") from None
        drop_results(atoms, file)
        yield atoms, partial(sample.frame, pot)


def _until_an_error(starts: Iterable["Start"], errors: list[DprunError]) -> Iterator["Start"]:
    """Keep the error of a file that is bad halfway, so that the output is still closed whole."""
    try:
        yield from starts
    except DprunError as error:
        errors.append(error)


def _with_outcome(outcome: "Relaxed") -> "Atoms":
    """Return the atoms of an outcome, with the rest of it in their `info`."""
    from ase.calculators.singlepoint import SinglePointCalculator

    from .datasets.writers import CALCULATOR_NAME

    atoms = outcome.atoms
    atoms.calc = atoms.calc or SinglePointCalculator(atoms)
    atoms.calc.name = CALCULATOR_NAME
    for key in _KEYS:  # They may be from an earlier run.
        atoms.info.pop(key, None)
    atoms.info["relax_index"] = outcome.index
    atoms.info["relax_converged"] = outcome.converged
    atoms.info["relax_steps"] = outcome.steps
    if outcome.error is None:
        atoms.info["relax_fmax"] = outcome.fmax
    else:
        atoms.info["relax_error"] = outcome.error
    return atoms
