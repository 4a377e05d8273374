"""A report as plain data, and its HTML. The template escapes every text, and pictures are images, which run nothing."""

import base64
import importlib.util
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from encogpy._version import __version__
from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.support.paths import PathLike
from encogpy.support.text import escaped
from encogpy.tabular.insight.canvas import Panel, as_svg


class Grid(NamedTuple):
    """A table of texts. The columns `of_words` stand to the left, and those of numbers to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    of_words: Sequence[int] = (0,)


class Picture(NamedTuple):
    """Its `size` is in inches."""

    description: str
    panel: Panel
    size: tuple[float, float] = (4.8, 3.6)


class Section(NamedTuple):
    """Its `cautions` stand out from its `paragraphs`."""

    heading: str
    paragraphs: Sequence[str]
    exhibits: Sequence[Grid | Picture] = ()
    cautions: Sequence[str] = ()


def require_reportable(path: PathLike | None) -> None:
    """Fail before long work if a report is asked for and could not be written."""
    if path is None:
        return
    if not isinstance(path, str | Path) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"A report is written as HTML, so its name must end in .html, and {path!s:.80} does not.")
    if absent := [name for name in ("jinja2", "matplotlib") if importlib.util.find_spec(name) is None]:
        raise OptionError(f"A report needs the extra `report`. Run `pip install {' '.join(absent)}`.")
    require_writable(path, DataError)


def write_page(path: PathLike, title: str, headlines: Sequence[str], sections: Sequence[Section]) -> None:
    """Write the report, or leave any earlier file as it is."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=lambda value: escaped(str(value)))
    environment.filters["drawn"] = lambda picture: base64.b64encode(as_svg(picture.panel, picture.size)).decode()
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    page = template.render(title=title, headlines=headlines, sections=sections, version=__version__)
    with replacing(path, DataError) as file:
        file.write(page.encode(errors="backslashreplace"))
