"""The data files of Encog (.egb), FANN (.data) and Proben1 (.dt)."""

import struct
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.formats.encog_fann.text import is_whole, lines_of, real_numbers, require_count, required, whole_numbers
from encogpy.formats.export.graph import rounded
from encogpy.nn.dataset import Dataset
from encogpy.support.arrays import row_blocks
from encogpy.support.faults import Unreadable, Unwritable
from encogpy.support.paths import PathLike

Arrays: TypeAlias = dict[str, NDArray[Any]]

_EGB_HEADER = struct.Struct("<8sdd")
_EGB_MAGIC = b"ENCOG-00"
_PROBEN_KEYS = (("bool_in", "real_in"), ("bool_out", "real_out"))
PROBEN_PARTS = ("training_examples", "validation_examples", "test_examples")


def read_egb(path: PathLike) -> Arrays:
    """Return the arrays of Encog's binary data, mapped and not yet read."""
    with Path(path).open("rb") as file:
        header = file.read(_EGB_HEADER.size)
        size = Path(path).stat().st_size - _EGB_HEADER.size
        if len(header) < _EGB_HEADER.size or not header.startswith(b"ENCOG-"):
            raise Unreadable("it does not start as Encog's binary data does, so it is something else or is cut short")
        magic, inputs, outputs = _EGB_HEADER.unpack(header)
        if magic != _EGB_MAGIC:
            raise Unreadable(f"its format is {magic.decode('latin-1')!r}, and only ENCOG-00 can be read")
        if not (inputs.is_integer() and outputs.is_integer() and inputs > 0 and outputs >= 0):
            raise Unreadable(f"it declares {inputs:g} inputs and {outputs:g} outputs")
        inputs, width = int(inputs), int(inputs) + int(outputs) + 1
        if size < 8 * width or size % (8 * width):
            raise Unreadable(
                f"it declares {inputs:g} inputs and {outputs:g} outputs, and its {size:,} bytes are not a whole number "
                "of such rows, so it is empty, cut short or damaged"
            )
        rows = np.memmap(file, "<f8", "c", _EGB_HEADER.size, (size // (8 * width), width))
    return {"x": rows[:, :inputs], "y": rows[:, inputs:-1], "sample_weight": rows[:, -1]}


def egb_blocks(data: Dataset) -> Iterator[bytes]:
    """Yield Encog's binary data piece by piece. Row weights become its significance."""
    x, y = data.x, data.y.reshape(len(data), -1)
    significance = np.ones(len(data)) if data.sample_weight is None else data.sample_weight
    yield _EGB_HEADER.pack(_EGB_MAGIC, x.shape[1], y.shape[1])
    for rows in row_blocks(0, len(data), x.shape[1] + y.shape[1]):
        yield np.column_stack([x[rows], y[rows], significance[rows]]).astype("<f8").tobytes()


def _words(lines: Iterator[str]) -> Iterator[str]:
    return chain.from_iterable(map(str.split, lines))


def _rows(words: Iterator[str], rows: int, inputs: int, outputs: int) -> Arrays:
    if not (rows and inputs):
        raise Unreadable(f"it declares {rows:,} rows of {inputs:,} inputs")
    values = real_numbers(words, "a row")
    require_count(len(values), rows * (inputs + outputs), f"numbers ({rows:,} rows of {inputs:,} + {outputs:,})")
    table = values.reshape(rows, -1)
    return {"x": table[:, :inputs], "y": table[:, inputs:]}


def starts_as_fann_data(path: PathLike) -> bool:
    """Tables are often named .data too."""
    try:
        with Path(path).open("rb") as file:
            words = file.read(4096).decode("utf-8-sig", "replace").split()[:3]
    except OSError:
        return False
    return len(words) == 3 and all(map(is_whole, words))


def read_fann_data(path: PathLike) -> Arrays:
    """Return the arrays of FANN's training data."""
    words = _words(lines_of(path))
    header = list(islice(words, 3))
    if len(header) < 3 or not all(map(is_whole, header)):
        raise Unreadable(
            "it does not start with the counts of rows, inputs and outputs, as FANN's training data does. "
            "If it is a table, use read_table"
        )
    return _rows(words, *map(int, header))


def fann_data_blocks(data: Dataset) -> Iterator[bytes]:
    """Yield FANN's training data piece by piece."""
    if data.sample_weight is not None and np.any(data.sample_weight != 1):
        raise Unwritable("FANN's training data has no row weights (sample_weight, or Encog's significance)")
    x, y = data.x, data.y.reshape(len(data), -1)
    yield f"{len(data)} {x.shape[1]} {y.shape[1]}\n".encode()
    for rows in row_blocks(0, len(data), 8 * (x.shape[1] + y.shape[1])):
        sides = [side[rows].astype(np.float64) for side in (x, y)]
        for side in sides:
            rounded(side, np.float32)
        lines = chain.from_iterable(zip(*(side.tolist() for side in sides), strict=True))
        yield "".join(" ".join(repr(value).removesuffix(".0") for value in line) + "\n" for line in lines).encode()


def proben_header(lines: Iterator[str]) -> dict[str, int]:
    """Take a Proben1 file's counts of columns and of rows from its first lines."""
    keys = (*chain.from_iterable(_PROBEN_KEYS), *PROBEN_PARTS)
    entries = {key.strip(): value for key, _, value in (line.partition("=") for line in islice(lines, len(keys)))}
    return {key: whole_numbers([required(entries, key)], key)[0] for key in keys}


def read_proben(path: PathLike) -> Arrays:
    """Return the arrays of a Proben1 file, with its three parts in turn."""
    lines = lines_of(path)
    header = proben_header(lines)
    return _rows(_words(lines), *(sum(header[key] for key in keys) for keys in (PROBEN_PARTS, *_PROBEN_KEYS)))
