"""Pictures of a fit: learning curves, predictions against the truth, and the importance of columns."""

import importlib.util
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import PathLike, replacing, require_writable
from encogpy.tabular.insight.importance import Importance
from encogpy.tabular.insight.scores import Predictions
from encogpy.training.results import FitResult

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MOST_POINTS, _MOST_TARGETS, _MOST_NAMED_CLASSES, _MOST_CURVES, _MOST_BARS = 5000, 8, 25, 20, 20
# Users' names are text, even with dollar signs in them.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def require_plottable(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise OptionError(f"{path} is not named as a picture. Its suffix must be one of: {', '.join(_SUFFIXES)}.")
    if importlib.util.find_spec("matplotlib") is None:
        raise OptionError("Pictures need matplotlib. Run `pip install matplotlib`.")
    require_writable(path, DataError)


def draw(
    path: PathLike,
    predictions: Predictions,
    title: str,
    results: Sequence[FitResult] = (),
    importance: Importance | None = None,
) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    panels = (
        bool(results) + bool(importance) + (1 if predictions.classifies else min(len(predictions.names), _MOST_TARGETS))
    )
    across = min(panels, 3)
    down = -(-panels // across)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(5 * across, 4.4 * down), layout="constrained")
        axes = [figure.add_subplot(down, across, index + 1) for index in range(panels)]
        if results:
            _curves(axes.pop(0), results[:_MOST_CURVES])
        if importance:
            _importance(axes.pop(), importance)
        for target, axis in enumerate(axes):
            if predictions.classifies:
                _confusion(axis, predictions, title)
            else:
                _against_actual(axis, predictions, target, title)
        with replacing(path, DataError) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110)


def _short(name: str, length: int) -> str:
    name = " ".join(name.split())
    return name if len(name) <= length else name[: length - 1] + "…"


def _curves(axis: Any, results: Sequence[FitResult]) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    series = (("loss", "training, with the penalty", "tab:blue"), ("validation_loss", "held out", "tab:orange"))
    for index, result in enumerate(result for result in results if result.iterations):
        steps, held_out = np.arange(1, result.iterations + 1), result.history["validation_loss"]
        for name, label, colour in series:
            axis.plot(steps, result.history[name], color=colour, linewidth=1, alpha=0.7, label=None if index else label)
        kept = np.argmin(np.abs(held_out - (result.validation_loss or 0)))
        axis.plot(steps[kept], held_out[kept], "k.", label=None if index else "weights kept", zorder=3)
    axis.set(title="Learning curves", xlabel="iteration", ylabel="loss, in encoded units")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    if axis.lines:
        axis.set_yscale("log")
        low, high = axis.get_ylim()
        axis.yaxis.set_major_locator(
            LogLocator(subs=range(1, 10) if high < 5 * low else (1, 2, 5) if high < 300 * low else (1,))
        )
        axis.yaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_formatter=NullFormatter())
        axis.legend(frameon=False)


def _importance(axis: Any, importance: Importance) -> None:
    names = [_short(name, 24) for name in importance.names[:_MOST_BARS]]
    places = range(len(names))
    axis.barh(places, importance.rises[:_MOST_BARS], xerr=importance.spreads[:_MOST_BARS], error_kw={"linewidth": 0.8})
    axis.set_yticks(places, names)
    axis.invert_yaxis()
    top = f", the top {len(names)} of {len(importance.names):,}" if len(importance.names) > len(names) else ""
    axis.set(title=f"Importance{top}", xlabel="rise of the loss when shuffled")


def _against_actual(axis: Any, predictions: Predictions, target: int, title: str) -> None:
    rows = np.random.default_rng(0).permutation(len(predictions.truth))[:_MOST_POINTS]
    actual, predicted = predictions.truth[rows, target], predictions.outputs[rows, target]
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    axis.plot(ends, ends, color="grey", linewidth=0.8)
    axis.scatter(actual, predicted, s=16 if len(rows) < 500 else 5, alpha=0.6 if len(rows) < 500 else 0.3, linewidths=0)
    axis.set(title=f"{_short(predictions.names[target], 30)}, {title}", xlabel="actual", ylabel="predicted")


def _confusion(axis: Any, predictions: Predictions, title: str) -> None:
    count = len(predictions.names)
    cells = predictions.truth * count + predictions.outputs.argmax(axis=1)
    matrix = np.bincount(cells, minlength=count * count).reshape(count, count)
    # Shaded by the share of each actual class, so that a rare one's errors show.
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axis.set(title=f"Confusion matrix, {title}", xlabel="predicted", ylabel="actual")
    if count > _MOST_NAMED_CLASSES:
        return
    names = [_short(name, 16) for name in predictions.names]
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if count * max(map(len, names)) > 36 else {}
    axis.set_xticks(range(count), names, **slanted)
    axis.set_yticks(range(count), names)
    for row, column in zip(*np.nonzero(matrix), strict=True):
        colour, size = "white" if shares[row, column] > 0.6 else "black", min(11, 80 / count)
        axis.text(column, row, matrix[row, column], ha="center", va="center", color=colour, fontsize=size)
