"""The structs that cross to a kernel. Each is declared once, in cl/, and the host reads its layout from there."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.runtime.programs import kernel_folder

# OpenCL fixes the size of each of these, and aligns it to that size, as NumPy does.
_SCALARS: dict[str, DTypeLike] = {"int": np.int32, "uint": np.uint32, "long": np.int64, "float": np.float32}
_COMMENT = re.compile(r"//.*")
_FIELD = re.compile(r"\s*(\w+)(?:\[(\d+)\])?\s*")


@functools.cache
def declared_struct(file: str, name: str, real: np.dtype[Any] | str = "float32") -> np.dtype[Any]:
    """Return the NumPy type of a `typedef struct` of scalars and of arrays of them.

    Parameters
    ----------
    file : str
        The path within cl/ of the file that declares it.
    name : str
        The struct's name.
    real : dtype
        What `real` stands for in the kernel.

    Raises
    ------
    ValueError
        If the file has no such struct, or a field is of a kind whose layout depends on the device.
    """
    source = _COMMENT.sub("", (kernel_folder() / file).read_text(encoding="utf-8"))
    if not (body := re.search(rf"typedef struct {{([^{{}}]*)}} {name};", source)):
        raise ValueError(f"cl/{file} declares no struct {name}.")
    scalars = {**_SCALARS, "real": real}
    fields: list[tuple[str, DTypeLike, tuple[int, ...]]] = []
    for declaration in body[1].split(";")[:-1]:
        scalar, names = declaration.split(maxsplit=1)
        for field in map(_FIELD.fullmatch, names.split(",")):
            if not field or scalar not in scalars:
                raise ValueError(f"The host cannot share '{declaration.strip()}' of {name} in cl/{file}.")
            fields.append((field[1], scalars[scalar], (int(field[2]),) if field[2] else ()))
    return np.dtype(fields, align=True)


def pack_structs(struct: np.dtype[Any], records: Iterable["Mapping[str, Any] | NamedTuple"]) -> NDArray[np.void]:
    """Return an array of structs, whose fields are matched by name.

    A record may say `source` for the field `from`, which is a keyword of Python.

    Raises
    ------
    ValueError
        If a record has other fields than the struct.
    """
    names, rows = struct.names or (), []
    for record in records:
        fields = dict(record if isinstance(record, Mapping) else record._asdict())
        if "from" in names and "source" in fields:
            fields["from"] = fields.pop("source")
        if unmatched := fields.keys() ^ names:
            raise ValueError(f"The host and the kernel differ on the fields {', '.join(sorted(unmatched))}.")
        rows.append(tuple(fields[name] for name in names))
    return np.array(rows, struct)
