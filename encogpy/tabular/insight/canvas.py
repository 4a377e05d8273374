"""Where pictures go: a file, the user's own axes, a figure of pyplot's, or a report."""

import importlib.util
import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.support.paths import PathLike
from encogpy.support.rounding import ceil_div
from encogpy.support.text import escaped


class Axes(Protocol):
    """One of matplotlib's, which need not be installed."""

    def set_title(self, label: str) -> Any: ...


# A function that draws on one of matplotlib's axes.
Panel: TypeAlias = Callable[[Any], None]
Canvas: TypeAlias = PathLike | Axes | Sequence[Axes] | bool

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# Users' names are text, even with dollar signs in them, and even if a matplotlibrc asks for TeX.
_PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
_STYLE = _PLAIN_TEXT | {"axes.spines.top": False, "axes.spines.right": False}
# The browser sets the text, so it has every script.
_IN_A_PAGE = {"svg.fonttype": "none", "svg.hashsalt": "encogpy", "svg.image_inline": True}


def _axes_in(canvas: Any) -> list[Any]:
    return list(np.ravel(np.array(canvas, dtype=object)))


def require_plottable(canvas: Canvas | None) -> None:
    """Fail before long work if a picture is asked for and could not be drawn."""
    if canvas is None or canvas is False:
        return
    is_file = isinstance(canvas, str | os.PathLike)
    if isinstance(canvas, str | os.PathLike) and Path(canvas).suffix.lower() not in _SUFFIXES:
        raise OptionError(f"{canvas} is not named as a picture. Its suffix must be one of: {', '.join(_SUFFIXES)}.")
    if not (is_file or canvas is True or {hasattr(axis, "set_title") for axis in _axes_in(canvas)} == {True}):
        raise OptionError(
            f"plot takes a file's name, one or several of matplotlib's axes, or True, not {canvas!r:.40}."
        )
    if importlib.util.find_spec("matplotlib") is None:
        raise OptionError("Pictures need matplotlib. Run `pip install matplotlib`.")
    if isinstance(canvas, str | os.PathLike):
        require_writable(canvas, DataError)


@contextmanager
def _styled(**settings: Any) -> Iterator[None]:
    import matplotlib

    with matplotlib.rc_context(_STYLE | settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _figure_of(panels: Sequence[Panel], new_figure: Callable[..., Any], across: int, size: tuple[float, float]) -> Any:
    down = ceil_div(len(panels), across)
    figure = new_figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    for number, panel in enumerate(panels, start=1):
        panel(figure.add_subplot(down, across, number))
    return figure


def draw_panels(canvas: Canvas, panels: Sequence[Panel], *, is_wide: bool = False) -> None:
    """The user's axes get the first panels, as many as there are."""
    if canvas is False or not panels:
        return
    from matplotlib.figure import Figure

    layout = (1, (10, 3.5)) if is_wide else (min(len(panels), 3), (5, 4.4))
    with _styled():
        if isinstance(canvas, str | os.PathLike):
            with replacing(canvas, DataError) as file:
                _figure_of(panels, Figure, *layout).savefig(file, format=Path(canvas).suffix[1:].lower(), dpi=110)
        elif canvas is True:
            from matplotlib import pyplot

            _figure_of(panels, pyplot.figure, *layout)
        else:
            for panel, axis in zip(panels, _axes_in(canvas), strict=False):
                panel(axis)
                # These were made before our style held.
                for text in axis.findobj(lambda artist: hasattr(artist, "set_parse_math")):
                    text.set_parse_math(False)


def as_svg(panel: Panel, size: tuple[float, float]) -> bytes:
    """A picture of so many inches, for a page."""
    from matplotlib.figure import Figure

    with _styled(**_IN_A_PAGE):
        undated = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _figure_of([panel], Figure, 1, size).savefig(file := io.BytesIO(), format="svg", dpi=150, metadata=undated)
    return file.getvalue()


def legend_below(axis: Any) -> None:
    """Under the axis and its label, where it hides nothing."""
    from matplotlib.transforms import offset_copy

    below = offset_copy(axis.transAxes, axis.figure, y=-34, units="points")
    axis.legend(
        frameon=False,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=3,
        fontsize=9,
        columnspacing=1,
    )


def plain_ticks(side: Any) -> None:
    """Write the ticks of a logarithmic axis as ordinary numbers, and add some if it spans little."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    if side.get_scale() == "log":
        low, high = side.get_view_interval()
        side.set_major_locator(
            LogLocator(subs=range(1, 10) if high < 5 * low else (1, 2, 5) if high < 300 * low else (1,))
        )
    side.set(major_formatter=FuncFormatter(lambda value, _: f"{value:,g}"), minor_formatter=NullFormatter())


def shortened(name: str, length: int) -> str:
    """A user's name on one line, with at most this many characters."""
    name = escaped(" ".join(name.split()))
    return name if len(name) <= length else name[: length - 1] + "…"
