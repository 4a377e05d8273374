"""Pictures of a model: learning curves, predictions against the truth, and what its columns do."""

import importlib.util
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.support.arrays import Floats
from encogpy.support.paths import PathLike
from encogpy.support.text import escaped
from encogpy.tabular.insight.importance import Importance
from encogpy.tabular.insight.scores import Predictions
from encogpy.training.results import FitResult

_Panel: TypeAlias = Callable[[Any], None]

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_MOST_POINTS = 5000
_MOST_TARGETS = 8
_MOST_NAMED_CLASSES = 25
_MOST_CURVES = 20
_MOST_BARS = 20
# Users' names are text, even with dollar signs in them, and even if a matplotlibrc asks for TeX.
_PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
_STYLE = _PLAIN_TEXT | {"axes.spines.top": False, "axes.spines.right": False}


def require_plottable(path: PathLike | None) -> None:
    """Fail before long work if a picture is asked for and could not be written."""
    if path is None:
        return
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
    """Draw the predictions against the truth, with any learning curves and importance."""
    panels: list[_Panel] = [partial(_curves, results[:_MOST_CURVES])] if results else []
    if predictions.classifies:
        panels.append(partial(_confusion, predictions, title))
    else:
        targets = range(min(len(predictions.names), _MOST_TARGETS))
        panels += [partial(_against_actual, predictions, target, title) for target in targets]
    if predictions.has_two_classes and predictions.curve().has_both_classes:
        panels.append(partial(_precision_and_recall, predictions))
    draw_panels(path, panels + ([partial(_importance, importance)] if importance else []))


def draw_importance(path: PathLike, importance: Importance) -> None:
    """Draw a bar for each of the most important columns."""
    draw_panels(path, [partial(_importance, importance)])


def draw_dependence(path: PathLike, columns: Sequence[tuple[str, NDArray[Any]]]) -> None:
    """Draw each output against the first of the `columns`."""
    (name, values), *outputs = columns

    def panel(output: str, means: Floats, axis: Any) -> None:
        if any(isinstance(value, str) for value in values.tolist()):
            labels = [shortened(str(value), 24) for value in values[:_MOST_BARS]]
            axis.plot(means[:_MOST_BARS], range(len(labels)), "o")
            axis.set_yticks(range(len(labels)), labels)
            axis.set(xlabel=f"mean of {shortened(output, 30)}", ylabel=shortened(name, 30))
        else:
            axis.plot(values, means, marker=".")
            axis.set(xlabel=shortened(name, 30), ylabel=f"mean of {shortened(output, 30)}")
            axis.tick_params("x", labelrotation=45 * (values.dtype.kind == "M"))
        axis.set_title("Partial dependence")

    draw_panels(path, [partial(panel, output, means) for output, means in outputs[:_MOST_TARGETS]])


def draw_explanation(path: PathLike, names: Sequence[str], base: float, values: Floats, output: str) -> None:
    """Bars for one row, and for more a dot for each."""
    largest = np.argsort(-np.abs(values).sum(axis=0), kind="stable")[:_MOST_BARS]
    shown = values[:_MOST_POINTS, largest]
    places = np.arange(len(largest))

    def panel(axis: Any) -> None:
        if len(shown) == 1:
            axis.barh(places, shown[0], color=np.where(shown[0] < 0, "tab:orange", "tab:blue"))
        else:
            axis.scatter(shown, places + np.random.default_rng(0).uniform(-0.25, 0.25, shown.shape), s=5, alpha=0.4)
        axis.axvline(0, color="grey", linewidth=0.8)
        axis.set_yticks(places, [shortened(names[index], 24) for index in largest])
        axis.invert_yaxis()
        axis.set(title="Shapley values", xlabel=f"added to {shortened(output, 24)}, from {base:.4g}")

    draw_panels(path, [panel])


def draw_panels(path: PathLike, panels: Sequence[_Panel], *, is_wide: bool = False) -> None:
    """Write a picture. Each panel is a function that draws on one of matplotlib's axes."""
    import matplotlib
    from matplotlib.figure import Figure

    across = 1 if is_wide else min(len(panels), 3)
    down = -(-len(panels) // across)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(10, 3.5 * down) if is_wide else (5 * across, 4.4 * down), layout="constrained")
        for number, panel in enumerate(panels, start=1):
            panel(figure.add_subplot(down, across, number))
        with replacing(path, DataError) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110)


def _precision_and_recall(predictions: Predictions, axis: Any) -> None:
    curve = predictions.curve()
    scores = predictions.scores()
    axis.step(curve.hits / curve.hits[-1], curve.precision)
    axis.axhline(curve.precision[-1], color="grey", linewidth=0.8, label="by chance")
    axis.plot(scores["recall"], scores["precision"], "ko", label="default labels")
    label = f"threshold {np.median(predictions.threshold):.2g}"
    axis.plot(scores["recall_at_threshold"], scores["precision_at_threshold"], "k^", label=label)
    title = f"Precision and recall of {shortened(predictions.names[predictions.positive], 20)}"
    axis.set(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axis.legend(frameon=False)


def shortened(name: str, length: int) -> str:
    """A user's name on one line, with at most this many characters."""
    name = escaped(" ".join(name.split()))
    return name if len(name) <= length else name[: length - 1] + "…"


def _curves(results: Sequence[FitResult], axis: Any) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    series = (("loss", "training, with the penalty", "tab:blue"), ("validation_loss", "held out", "tab:orange"))
    for index, result in enumerate(result for result in results if result.iterations):
        steps = np.arange(1, result.iterations + 1)
        for name, label, colour in series[: 1 if result.validation_loss is None else 2]:
            axis.plot(steps, result.history[name], color=colour, linewidth=1, alpha=0.7, label=None if index else label)
        if result.validation_loss is None:
            continue
        held_out = result.history["validation_loss"]
        kept = np.argmin(np.abs(held_out - result.validation_loss))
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


def _importance(importance: Importance, axis: Any) -> None:
    names = [shortened(name, 24) for name in importance.names[:_MOST_BARS]]
    places = range(len(names))
    axis.barh(places, importance.rises[:_MOST_BARS], xerr=importance.spreads[:_MOST_BARS], error_kw={"linewidth": 0.8})
    axis.set_yticks(places, names)
    axis.invert_yaxis()
    top = f", the top {len(names)} of {len(importance.names):,}" if len(importance.names) > len(names) else ""
    axis.set(title=f"Importance{top}", xlabel="rise of the loss when shuffled")


def _against_actual(predictions: Predictions, target: int, title: str, axis: Any) -> None:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(predictions.truth[:, target])))[:_MOST_POINTS]
    actual = predictions.truth[rows, target]
    predicted = predictions.outputs[rows, target]
    ends = [end(np.append(actual, predicted)) for end in (np.min, np.max)] if len(rows) else []
    axis.plot(ends, ends, color="grey", linewidth=0.8)
    axis.scatter(actual, predicted, s=16 if len(rows) < 500 else 5, alpha=0.6 if len(rows) < 500 else 0.3, linewidths=0)
    axis.set(title=f"{shortened(predictions.names[target], 30)}, {title}", xlabel="actual", ylabel="predicted")


def _confusion(predictions: Predictions, title: str, axis: Any) -> None:
    count = len(predictions.names)
    cells = predictions.truth * count + predictions.outputs.argmax(axis=1)
    matrix = np.bincount(cells, minlength=count * count).reshape(count, count)
    # Shaded by the share of each actual class, so that a rare one's errors show.
    proportions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axis.imshow(proportions, cmap="Blues", vmin=0, vmax=1)
    axis.set(title=f"Confusion matrix, {title}", xlabel="predicted", ylabel="actual")
    if count > _MOST_NAMED_CLASSES:
        return
    names = [shortened(name, 16) for name in predictions.names]
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if count * max(map(len, names)) > 36 else {}
    axis.set_xticks(range(count), names, **slanted)
    axis.set_yticks(range(count), names)
    for row, column in zip(*np.nonzero(matrix), strict=True):
        colour = "white" if proportions[row, column] > 0.6 else "black"
        size = min(11, 80 / count)
        axis.text(column, row, matrix[row, column], ha="center", va="center", color=colour, fontsize=size)
