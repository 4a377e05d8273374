"""What a file holds, as far as is needed to decide whether another may take its place."""

import re
import zipfile
from enum import Enum
from pathlib import Path

import h5py

FORMAT = "encogpy"
_MODEL_GROUPS = {"network", "mixture", "encoding", "scaling", "calibration", "provenance", "trainer", "forecaster"}
_DATA_ARRAYS = {"x", "y", "sample_weight", "encoded_for", "allow_gaps"}
FANN_DATA_SUFFIXES = (".data", ".train", ".test")
_HEAD_BYTES = 1 << 16
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_MODEL_STARTS = (
    rb"(//.*\n|\s)*encog *, *\w+ *,[^,\n]*,[^,\n]*, *\d+ *, *\d",
    rb"\s*FANN_(FLO|FIX)_",
    rb"/\*\s+\* .* neurons, from encogpy ",  # C
    rb"\x08.\x12\x07encogpy",  # ONNX begins with its version and its producer.
)
_FANN_DATA_START = rb"\s*\d+\s+\d+\s+\d+\s"


class Content(Enum):
    """What a file holds. The values are for messages."""

    MODEL = "a model"
    DATA_SET = "a data set"
    FOREIGN_ARRAYS = "arrays of its own"
    OTHER = "something else"


def content_of(path: Path, suffix: str) -> Content:
    """The bytes decide. Only FANN's data, which starts as a table may, needs the `suffix` that it goes by."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(_BYTE_ORDER_MARK)
    if h5py.is_hdf5(path):
        return _content_of_hdf5(path)
    if head.startswith(b"PK\x03\x04"):
        return _content_of_archive(path)
    if any(re.match(start, head) for start in _MODEL_STARTS):
        return Content.MODEL
    if head.startswith(b"ENCOG-00") or (suffix in FANN_DATA_SUFFIXES and re.match(_FANN_DATA_START, head)):
        return Content.DATA_SET
    return Content.OTHER


def _content_of_arrays(names: set[str]) -> Content:
    return Content.DATA_SET if {"x", "y"} <= names <= _DATA_ARRAYS else Content.FOREIGN_ARRAYS


def _content_of_hdf5(path: Path) -> Content:
    """A model to which someone has added arrays is no longer just a model."""
    with path.open("rb") as stream:
        try:
            with h5py.File(stream, "r") as file:
                names, attributes = set(file), file.attrs
                is_marked = "format" in attributes and attributes.get_id("format").dtype.kind == "S"
                if is_marked and attributes["format"] == FORMAT.encode() and names <= _MODEL_GROUPS:
                    return Content.MODEL
        except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError):
            return Content.FOREIGN_ARRAYS  # It may be damaged, or another program may be writing it.
    return _content_of_arrays(names)


def _content_of_archive(path: Path) -> Content:
    try:
        with zipfile.ZipFile(path) as archive:
            return _content_of_arrays({name.removesuffix(".npy") for name in archive.namelist()})
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return Content.FOREIGN_ARRAYS
