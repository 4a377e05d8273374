"""Tables that are not delimited text. A library reads each."""

import json
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from encogpy.formats.faults import Unreadable
from encogpy.model.data import cells

WORKBOOKS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odfpy"}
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


@contextmanager
def _through(package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unreadable(f"its reader is not installed. Run `pip install {package}`") from error
    except (UnicodeError, MemoryError, Unreadable):
        raise
    except Exception as error:  # These libraries fail on damage in too many ways to list.
        detail = str(error).partition("\n")[0] or type(error).__name__
        raise Unreadable(f"it is damaged, or not what its name says ({detail})") from error


def _pandas(reader: str, file: Any, **options: Any) -> Any:
    import pandas

    return getattr(pandas, reader)(file, **options)


def _json(file: Any) -> Any:
    """Not by read_json, which takes numbers for dates if their column is named like one."""
    import pandas

    content = json.load(file)
    is_wrapped = isinstance(content, dict) and "data" in content and content.keys() <= _WRAPPERS and len(content) > 1
    return (
        pandas.DataFrame(content["data"], columns=content.get("columns")) if is_wrapped else pandas.DataFrame(content)
    )


def _json_lines(file: Any) -> Any:
    import pandas

    return pandas.DataFrame([json.loads(line) for line in file if line.strip()])


def _arff(file: Any) -> Any:
    import pandas
    from scipy.io import arff

    frame = pandas.DataFrame(arff.loadarff(file)[0])
    for name in frame.columns[frame.dtypes == "O"]:
        frame[name] = frame[name].str.decode("ascii").replace("?", None).astype("category")
    return frame


class Format(NamedTuple):
    package: str
    read: Callable[[Any], Any]
    is_text: bool = False


FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), Format("pyarrow", partial(_pandas, "read_parquet"))),
    **dict.fromkeys((".feather", ".arrow"), Format("pyarrow", partial(_pandas, "read_feather"))),
    **dict.fromkeys((".jsonl", ".ndjson"), Format("pandas", _json_lines, is_text=True)),
    ".json": Format("pandas", _json, is_text=True),
    ".dta": Format("pandas", partial(_pandas, "read_stata")),
    ".arff": Format("scipy", _arff, is_text=True),
}


def read_frame(kind: Format, file: Any) -> Any:
    """An index that has a name is a column."""
    with _through(kind.package):
        frame = kind.read(file)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def only_member(file: Any) -> Any:
    """Open the one file in a zip archive."""
    with _through("zipfile"):
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise Unreadable(f"it holds {len(names)} files, not one. Unpack the table first")
        return archive.open(names[0])


class Sheet(NamedTuple):
    """Text with tabs. In `as_shown`, if there is that, the cells formatted as percentages are 100 times as large."""

    text: str
    as_shown: str | None
    notes: tuple[str, ...]


def read_sheet(path: Path, name: str | None) -> Sheet:
    """A sheet has titles and dirty cells as a CSV file has, so it is turned into one."""
    import pandas

    package = WORKBOOKS[path.suffix.lower()]
    with path.open("rb") as file, _through(package), pandas.ExcelFile(file) as book, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles, which are not read
        names = [str(own) for own in book.sheet_names]
        if name not in (None, *names):
            raise Unreadable(f"it has no sheet {name!r}, only: {', '.join(names)}")
        frame = pandas.read_excel(book, name or names[0], header=None, dtype=object, keep_default_na=False)
        rows = book.book[name or names[0]].iter_rows() if package == "openpyxl" else ()
        percentages = [
            (cell.row - 1, cell.column - 1)
            for row in rows
            for cell in row
            if type(cell.value) in (int, float) and "%" in cell.number_format.replace('"%"', "").replace("\\%", "")
        ]
    shown = frame.to_numpy(object, copy=True)
    for place in percentages:
        shown[place] = float(f"{100 * shown[place]:.15g}")
    notes = (f"Read the sheet {names[0]!r}. Choose another with --sheet.",) * (len(names) > 1 and name is None)
    return Sheet(_as_text(frame), _as_text(pandas.DataFrame(shown)) if percentages else None, notes)


def _as_text(frame: Any) -> str:
    def written(value: object) -> object:
        if isinstance(value, str):
            return " ".join(value.splitlines())
        # A workbook's own number must not pass for one with grouped thousands.
        return f"{value}0" if isinstance(value, float) and cells.reads_two_ways(str(value)) else value

    return str(
        frame.map(lambda value: str(written(value)), na_action="ignore").to_csv(
            header=False, index=False, sep="\t", lineterminator="\n"
        )
    )
