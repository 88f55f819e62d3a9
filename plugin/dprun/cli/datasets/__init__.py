"""Reads frames from DeePMD-kit's systems (npy, raw, HDF5) and from files of structures."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import click

from ..._base.errors import DprunError, InputError
from ..._base.signals import heed_ctrl_c
from ..._base.text import plain
from ...description.info import Spins
from .cuts import CutShortError
from .elements import Naming
from .formats import DEEPMD, format_of, structures_in_file
from .notices import warn_once
from .sample import Sample
from .systems import samples_in_data_set
from .trees import data_files

__all__ = ["Reader", "Sample", "data_files", "warn_once"]


class Reader:
    """Reads frames for a model, and says how many it has read from where.

    Args:
        model_elements: The model's type map, which is empty if it names no elements.
        type_map: The value of `--type-map`.
        input_format: The value of `--format`.
        labels: The names of the labels to read besides those of an energy model.
        spins: Those of a spin model, whose data sets may list virtual atoms.
    """

    def __init__(
        self,
        model_elements: Sequence[str] = (),
        type_map: Sequence[str] = (),
        input_format: str | None = None,
        labels: Sequence[str] = (),
        spins: Spins | None = None,
    ) -> None:
        self._spins = spins if spins is not None and spins.may_be_listed else None
        self._labels = labels
        self._model_elements = list(model_elements)
        self._type_map = list(type_map)
        self._input_format = input_format

    def all_frames(self, path: Path) -> Iterator[Sample]:
        """Yield the frames of a file or a folder, one by one."""
        file_format = format_of(path, self._input_format)
        counts: Counter[str] = Counter()
        for sample in self._samples(path, file_format):
            counts[sample.system] += 1
            yield sample
        for system, count in counts.items():
            _say(f"read {_frames(count)} from {system} ({file_format})")
        if len(counts) > 1:
            _say(f"read {_frames(counts.total())} in all from {len(counts)} systems in {path}")

    def frames_among_many(self, path: Path, *, named_as: Path) -> Iterator[Sample]:
        """Yield the frames of one of many files, with no word of it. A warning names `named_as`."""
        return self._samples(path, format_of(path, self._input_format), named_as)

    def first_frame(self, path: Path) -> Sample:
        """Return the first frame of a file or a folder, without the atoms that pad it."""
        file_format = format_of(path, self._input_format)
        with closing(self._samples(path, file_format)) as samples:
            sample = next(samples).without_padding()
        if not len(sample.types):
            raise InputError(f"the first frame of {path} has no atoms")
        _say(f"read 1 frame from {sample.system} ({file_format}), the first")
        return sample

    def _samples(
        self, path: Path, file_format: str, named_as: Path | None = None
    ) -> Generator[Sample, None, None]:
        """Yield the frames, and raise an error that names the file if one is bad or none comes."""
        naming = Naming(
            named_as or path, given=self._type_map, of_model=self._model_elements, spins=self._spins
        )
        if file_format == DEEPMD:
            samples = samples_in_data_set(path, naming, self._labels)
        else:
            samples = map(naming.sample_of, structures_in_file(path, file_format))
        count = 0
        try:
            for sample in samples:
                heed_ctrl_c()
                yield naming.for_the_model(sample.with_labels(self._labels))
                count += 1
        except DprunError:
            raise
        except CutShortError as error:
            if not count:
                raise InputError(f"{path} is cut short, and has no whole frame: {error}") from None
            warn_once(f"{path} is cut short after {_frames(count)}: {error}. The rest is left out")
        except Exception as error:  # Parsers answer bad input with any kind of error.
            cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
            raise InputError(f"cannot read frame {count} of {path}: {cause}") from error
        if not count:
            raise InputError(f"{path} holds no frames in the format {file_format}")


def _frames(count: int) -> str:
    return "1 frame" if count == 1 else f"{count} frames"


def _say(text: str) -> None:
    click.echo(f"dprun: {plain(text)}", err=True)
