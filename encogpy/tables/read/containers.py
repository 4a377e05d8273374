"""Tables that are not delimited text. A library reads each."""

import json
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from encogpy.support.faults import Unreadable, through_library
from encogpy.tables.read import limits
from encogpy.tables.read.columnar import read_feather, read_parquet
from encogpy.tables.read.text_source import TextSource

# What pandas writes around the rows of a JSON file, in two of its layouts.
_WRAPPERS = {"data", "columns", "index", "schema"}
REFUSED = {
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "a pickle, which can run any code when it is opened"),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "a file of R"),
    **{".sav": "a file of SPSS", ".sas7bdat": "a file of SAS", ".mat": "a file of MATLAB", ".npy": "a NumPy array"},
    **dict.fromkeys((".sqlite", ".db"), "a database"),
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar", ".zst"), "an archive other than zip, gzip, bzip2 and xz"),
    **dict.fromkeys((".xml", ".html", ".htm", ".pdf", ".docx"), "a document"),
}


def _read_stata(file: IO[bytes]) -> Any:
    """A DataFrame of a Stata file."""
    import pandas

    return pandas.read_stata(file)


def _frame_of(content: Any, names: Any = None) -> Any:
    """A DataFrame of rows or columns, each a list or a dict. pandas fills in every key and place that any has."""
    import pandas

    parts = content if isinstance(content, list) else []
    if isinstance(content, dict):
        parts = list(content.values())
    lengths = [len(part) if isinstance(part, (dict, list)) else 1 for part in parts]
    keys = set().union(*(part for part in parts if isinstance(part, dict)))
    across = max(len(keys), max(lengths, default=0), len(names or ()))
    rows, columns = (across, len(parts)) if isinstance(content, dict) else (len(parts), across)
    limits.require_size(rows, columns)
    limits.require_density(rows, columns, sum(lengths))
    limits.require_memory(limits.CELL_BYTES * rows * columns)
    return pandas.DataFrame(content, columns=names)


def _read_json(text: TextSource) -> Any:
    """A DataFrame of JSON. pandas' own reader takes numbers for dates if their column is named like one."""
    try:
        with text.opened() as file:
            content = json.load(file)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return _frame_of(_values_of_lines(text))  # Spark and MongoDB export JSON Lines under this suffix.
    is_wrapped = isinstance(content, dict) and "data" in content and content.keys() <= _WRAPPERS and len(content) > 1
    return _frame_of(content["data"], content.get("columns")) if is_wrapped else _frame_of(content)


def _values_of_lines(text: TextSource) -> list[Any]:
    """The JSON value on each line that is not empty."""
    values = []
    with text.opened() as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    values.append(json.loads(line))
            except json.JSONDecodeError as error:
                raise Unreadable(f"line {number} is not JSON ({error.msg}, at character {error.pos + 1})") from error
    return values


def _read_json_lines(text: TextSource) -> Any:
    """A DataFrame of JSON Lines, or of one array under that suffix."""
    with text.opened() as file:
        is_one_array = "".join(file.read(100).split()).startswith("[{")
    return _read_json(text) if is_one_array else _frame_of(_values_of_lines(text))


def _require_room_for_arff(file: IO[str]) -> None:
    """SciPy gives every cell the room of its column's longest label."""
    columns = row_bytes = 0
    for line in file:
        keyword = line.lstrip()[:10].lower()
        if keyword.startswith("@data"):
            break
        if keyword == "@attribute":
            limits.require_size(0, columns := columns + 1)
            row_bytes += max(8, *map(len, line.partition("{")[2].split(",")))
    limits.require_memory(2 * row_bytes * sum(1 for _ in file))


def _read_arff(text: TextSource) -> Any:
    """A DataFrame of Weka's format, whose nominal attributes become categories."""
    import pandas
    from scipy.io import arff

    with text.opened() as file:
        _require_room_for_arff(file)
    with text.opened() as file:
        frame = pandas.DataFrame(arff.loadarff(file)[0])
    for name in frame.columns[frame.dtypes == "O"]:
        frame[name] = frame[name].str.decode("ascii").replace("?", None).astype("category")
    return frame


class Format(NamedTuple):
    """A format, and the package that it needs. `read` takes a `TextSource` if it is text, and else an open file."""

    package: str
    read: Callable[[Any], Any]
    is_text: bool = False


FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), Format("pyarrow", read_parquet)),
    **dict.fromkeys((".feather", ".arrow"), Format("pyarrow", read_feather)),
    **dict.fromkeys((".jsonl", ".ndjson"), Format("pandas", _read_json_lines, is_text=True)),
    ".json": Format("pandas", _read_json, is_text=True),
    ".dta": Format("pandas", _read_stata),
    ".arff": Format("scipy", _read_arff, is_text=True),
}


def read_frame(kind: Format, file: Any) -> Any:
    """Read a file as a DataFrame, in which an index that has a name is a column.

    Raises
    ------
    Unreadable
        If the file is damaged or too large, or its package is not installed.
    """
    with through_library(kind.package):
        frame = kind.read(file)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame
