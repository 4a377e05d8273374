"""Parts of a model as the bytes of small HDF5 files, which pickles hold. They have a model file's groups."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import h5py
from numpy.typing import NDArray

from encogpy.errors import ModelFileError
from encogpy.formats.hdf5 import encoder_group, model_file, network_group
from encogpy.formats.hdf5.io import explained, get_array, get_group, new_file, put_array, require_self_contained
from encogpy.nn.encoders.encoder import Encoder
from encogpy.nn.preprocessor import Preprocessor
from encogpy.nn.topology import Topology
from encogpy.support.faults import Unreadable
from encogpy.tables.encoding import Encoding

# HDF5 takes milliseconds even for a tiny file, and the networks that a program pickles have few shapes.
_CACHED_SHAPES = 32


def image_of(write: Callable[[Any], list[str]]) -> bytes:
    """Return the bytes of a file that `write` fills. It returns the features that a reader needs."""
    image = io.BytesIO()
    with new_file(image) as file:
        model_file.mark(file, write(file))
    return image.getvalue()


@contextmanager
def opened(image: bytes) -> Iterator[tuple[Any, set[str]]]:
    """Yield the file and the features that it requires. Whatever is wrong with it is a `ModelFileError`."""
    with explained("the pickle", ModelFileError), h5py.File(io.BytesIO(image), "r") as file:
        require_self_contained(file)
        yield file, model_file.features_of(file)


@lru_cache(_CACHED_SHAPES)
def topology_image(topology: Topology) -> bytes:
    """Return the `network` group, without weights."""
    return image_of(lambda file: network_group.write_topology(file.create_group("network"), topology))


@lru_cache(_CACHED_SHAPES)
def topology_in(image: bytes) -> Topology:
    """Read what `topology_image` returned."""
    with opened(image) as (file, features):
        return network_group.read_topology(get_group(file, "network"), features)


def encoder_image(encoder: Encoder) -> bytes:
    """Return a `network` group that has only the encoder."""
    return image_of(lambda file: [encoder_group.write_encoder(file.create_group("network"), encoder)])


def encoder_in(image: bytes, inputs: int) -> Encoder:
    """Read what `encoder_image` returned, for an encoder of so many columns."""
    with opened(image) as (file, features):
        if (encoder := encoder_group.read_encoder(get_group(file, "network"), features, inputs)) is None:
            raise Unreadable("it has no encoder")
        return encoder


def encoding_image(encoding: Encoding) -> bytes:
    """Return the `encoding` or `scaling` group."""
    return image_of(lambda file: model_file.write_preprocessor(file, encoding))


def encoding_in(image: bytes) -> Preprocessor:
    """Read what `encoding_image` returned."""
    with opened(image) as (file, features):
        if (encoding := model_file.read_preprocessor(file, features)) is None:
            raise Unreadable("it has no encoding")
        return encoding


def arrays_image(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return a file of these arrays of numbers, each with its name and its type."""

    def write(file: Any) -> list[str]:
        for name, values in arrays.items():
            put_array(file, name, values)
        return []

    return image_of(write)


def arrays_in(image: bytes) -> dict[str, NDArray[Any]]:
    """Read what `arrays_image` returned."""
    with opened(image) as (file, _):
        return {name: get_array(file, name, "biuf") for name in file}
