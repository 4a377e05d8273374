"""Pictures of a model: learning curves, predictions against the truth, and what its columns do."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats
from encogpy.tabular.insight.canvas import Canvas, Panel, draw_panels, legend_below, plain_ticks, shortened
from encogpy.tabular.insight.importance import Importance
from encogpy.tabular.insight.scores import Predictions
from encogpy.training.results import FitResult

_MOST_POINTS = 5000
_MOST_TARGETS = 8
_MOST_NAMED_CLASSES = 25
_MOST_CURVES = 20
_MOST_BARS = 20
# Values are skewed if half of them are under this share of the largest, unless they are so few.
_CROWDED, _FEW_VALUES = 0.12, 10


def draw(
    canvas: Canvas,
    predictions: Predictions,
    title: str,
    results: Sequence[FitResult] = (),
    importance: Importance | None = None,
) -> None:
    """Draw the predictions against the truth, with any learning curves and importance."""
    targets = range(min(len(predictions.names), _MOST_TARGETS))
    panels: list[Panel]
    if predictions.are_amounts:
        panels = [partial(against_actual, predictions, target, title) for target in targets]
    else:
        panels = [partial(confusion, predictions, title)] if predictions.classifies else []
        pairs = [predictions] if predictions.classifies else list(map(predictions.of_label, targets))
        pairs = [pair for pair in pairs if pair.has_two_classes and pair.curve().has_both_classes]
        panels += [partial(_precision_and_recall, pair) for pair in pairs]
    panels += [partial(_curves, results[:_MOST_CURVES])] if results else []
    draw_panels(canvas, panels + ([partial(importance_bars, importance)] if importance else []))


def dependence_panels(columns: Sequence[tuple[str, NDArray[Any]]], shares: Mapping[str, float]) -> list[Panel]:
    """Each output against the first of the `columns`. Of many labels, those with the greatest `shares` are shown."""
    (name, values), *outputs = columns

    def panel(output: str, means: Floats, axis: Any) -> None:
        title = "Partial dependence"
        if any(isinstance(value, str) for value in values.tolist()):
            rows = np.argsort([-shares.get(str(value), 0) for value in values], kind="stable")[:_MOST_BARS]
            rows = np.sort(rows) if len(values) <= _MOST_BARS else rows
            axis.plot(means[rows], range(len(rows)), "o")
            axis.set_yticks(range(len(rows)), [shortened(str(value), 24) or "(missing)" for value in values[rows]])
            axis.invert_yaxis()
            axis.set(xlabel=f"mean of {shortened(output, 30)}", ylabel=shortened(name, 30))
            if len(rows) < len(values):
                title += f", the {len(rows)} commonest of {max(len(shares), len(values)):,}"
        else:
            axis.plot(values, means, marker=".")
            axis.set(xlabel=shortened(name, 30), ylabel=f"mean of {shortened(output, 30)}")
            axis.tick_params("x", labelrotation=45 * (values.dtype.kind == "M"))
        axis.set_title(title)

    return [partial(panel, output, means) for output, means in outputs[:_MOST_TARGETS]]


def explanation(names: Sequence[str], base: float, values: Floats, inputs: Floats, output: str, axis: Any) -> None:
    """Bars for one row. For more, a dot for each is coloured by its `inputs`, which are NaN for labels."""
    largest = np.argsort(-np.abs(values).sum(axis=0), kind="stable")[:_MOST_BARS]
    shown, inputs, places = values[:_MOST_POINTS, largest], inputs[:_MOST_POINTS, largest], np.arange(len(largest))
    if len(shown) == 1:
        effect_bars(shown[0], axis)
    else:
        heights = places + np.random.default_rng(0).uniform(-0.25, 0.25, shown.shape)
        known = ~np.isnan(inputs)
        axis.scatter(shown[~known], heights[~known], s=6, color="grey", alpha=0.5, linewidths=0)
        if known.any():
            ranks = np.column_stack(list(map(_ranks_of, inputs.T)))[known]
            dots = axis.scatter(
                shown[known], heights[known], s=6, c=ranks, cmap="coolwarm", vmin=0, vmax=1, linewidths=0
            )
            bar = axis.figure.colorbar(dots, ax=axis, aspect=40, label="the column's value (grey: a label, or missing)")
            bar.set_ticks([0, 1], labels=["low", "high"])
    name_effects([shortened(names[index], 24) for index in largest], axis)
    axis.set(title="Shapley values", xlabel=f"added to {shortened(output, 24)}, from {base:.4g}")


def effect_bars(effects: Floats, axis: Any) -> None:
    """A bar for each column's effect on one row, coloured by its sign."""
    axis.barh(range(len(effects)), effects, color=np.where(effects < 0, "tab:orange", "tab:blue"))


def name_effects(names: Sequence[str], axis: Any) -> None:
    """List the columns from the top down, and mark where an effect is 0."""
    axis.axvline(0, color="grey", linewidth=0.8)
    axis.set_yticks(range(len(names)), names)
    axis.invert_yaxis()


def _ranks_of(values: Floats) -> Floats:
    """From 0 to 1, among the distinct values."""
    distinct = np.unique(values[~np.isnan(values)])
    return np.asarray(np.searchsorted(distinct, values) / max(len(distinct) - 1, 1))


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
    legend_below(axis)


def _curves(results: Sequence[FitResult], axis: Any) -> None:
    from matplotlib.ticker import MaxNLocator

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
        plain_ticks(axis.yaxis)
        legend_below(axis)


def importance_bars(importance: Importance, axis: Any) -> None:
    names = [shortened(name, 24) for name in importance.names[:_MOST_BARS]]
    places = range(len(names))
    axis.barh(places, importance.rises[:_MOST_BARS], xerr=importance.spreads[:_MOST_BARS], error_kw={"linewidth": 0.8})
    axis.set_yticks(places, names)
    axis.invert_yaxis()
    top = f", the top {len(names)} of {len(importance.names):,}" if len(importance.names) > len(names) else ""
    axis.set(title=f"Importance{top}", xlabel="rise of the loss when shuffled")


def against_actual(predictions: Predictions, target: int, title: str, axis: Any) -> None:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(predictions.truth[:, target])))[:_MOST_POINTS]
    actual = predictions.truth[rows, target]
    predicted = predictions.outputs[rows, target]
    ends = [end(np.append(actual, predicted)) for end in (np.min, np.max)] if len(rows) else []
    axis.plot(ends, ends, color="grey", linewidth=0.8)
    axis.scatter(
        actual,
        predicted,
        s=16 if len(rows) < 500 else 5,
        alpha=0.6 if len(rows) < 500 else 0.3,
        linewidths=0,
        rasterized=len(rows) > 500,
    )
    if len(rows) and _is_skewed(actual):
        _spread_out(axis, np.append(actual, predicted))
    axis.set(title=f"{shortened(predictions.names[target], 30)}, {title}", xlabel="actual", ylabel="predicted")


def _is_skewed(values: Floats) -> bool:
    sizes = np.abs(values)
    return bool(np.median(sizes) < _CROWDED * sizes.max() and len(np.unique(values)) > _FEW_VALUES)


def _spread_out(axis: Any, values: Floats) -> None:
    """Logarithmic axes, which are linear around 0 if some values are not above it."""
    small = 10 ** np.floor(np.log10(np.quantile(np.abs(values[values != 0]), 0.1)))
    for set_scale in (axis.set_xscale, axis.set_yscale):
        set_scale("log") if values.min() > 0 else set_scale("symlog", linthresh=small)
    axis.autoscale_view()
    for side in (axis.xaxis, axis.yaxis):
        plain_ticks(side)


def confusion(predictions: Predictions, title: str, axis: Any) -> None:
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
