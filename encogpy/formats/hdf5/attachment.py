"""A part of a file that belongs to its writer's caller. The format stores it, and knows nothing of its meaning."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from encogpy.formats.hdf5.io import get_array, get_group, get_texts, put_array, text

FEATURE = "attachment"


@dataclass(frozen=True)
class Attachment:
    """Plain data that a caller keeps in a file. Whoever reads it back must check it: files come from strangers.

    Parameters
    ----------
    record : mapping
        Anything that JSON can hold.
    arrays : mapping
        Arrays of numbers, by names that have no slash.
    """

    record: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)


def write_attachment(group: Any, attachment: Attachment) -> None:
    """Fill an empty HDF5 group with the attachment."""
    put_array(group, "record", text(json.dumps(dict(attachment.record)))[None])
    arrays = group.create_group("arrays")
    for name, values in attachment.arrays.items():
        put_array(arrays, name, values)


def read_attachment(group: Any) -> Attachment:
    """Return the attachment that `write_attachment` put in an HDF5 group."""
    record = dict(json.loads(get_texts(group, "record", 1)[0]))
    arrays = get_group(group, "arrays")
    return Attachment(record, {name: get_array(arrays, name, "biuf") for name in arrays})
