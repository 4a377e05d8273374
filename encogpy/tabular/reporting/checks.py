"""The sections of a report that set predictions beside the truth: lift, calibration, and errors by segment."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.columns.column import NUMBER, Column
from encogpy.tables.columns.date import DateColumn
from encogpy.tables.table import Table
from encogpy.tabular.insight import plots
from encogpy.tabular.insight.canvas import legend_below, shortened
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.report import short
from encogpy.tabular.reporting.page import Grid, Picture, Section
from encogpy.tabular.reporting.wording import MOST_TARGETS, percent, quoted

_DECILES = 10
_NUMBER_SEGMENTS, _LABEL_SEGMENTS = 5, 7
# A smaller segment's figures would be noise, and might tell of one person.
_LEAST_ROWS = 5


class Outcome(NamedTuple):
    """A number for each row, and its prediction. For a share it is 0 or 1. Rows that lack it have the weight 0."""

    name: str
    actual: Floats
    predicted: Floats
    weights: Floats
    is_share: bool

    def text_of(self, value: float) -> str:
        return percent(value) if self.is_share else short(value)

    def means_in(self, rows: Integers) -> tuple[float, float]:
        """The actual one and the predicted."""
        shares = self.weights[rows] / self.weights[rows].sum()
        return float(shares @ self.actual[rows]), float(shares @ self.predicted[rows])

    def deciles(self) -> list[Integers]:
        """Rows in groups of equal size, the highest predictions first. Ties fall in no order of the table's."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.weights))
        return np.array_split(rows[np.argsort(-self.predicted[rows], kind="stable")], min(_DECILES, len(rows)))


def outcomes_of(predictions: Predictions, target: str) -> list[Outcome]:
    """The first targets, the positive one of two classes, or of more classes whether the answer is right."""
    outputs, truth, weights = predictions.outputs, predictions.truth, predictions.relative_weights
    if predictions.has_two_classes:
        positive = predictions.positive
        name = f"{target} = {predictions.names[positive]}"
        return [Outcome(name, 1.0 * (truth == positive), outputs[:, positive], weights, is_share=True)]
    if predictions.classifies:
        is_right = 1.0 * (outputs.argmax(axis=1) == truth)
        return [Outcome("the answer is right", is_right, outputs.max(axis=1), weights, is_share=True)]
    found = (
        Outcome(name, np.nan_to_num(actual), predicted, weights * ~np.isnan(actual), predictions.is_multilabel)
        for name, actual, predicted in zip(predictions.names[:MOST_TARGETS], truth.T, outputs.T, strict=False)
    )
    return [outcome for outcome in found if outcome.weights.any()]


def _as_percentages(*sides: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    for side in sides:
        side.set_major_formatter(PercentFormatter(1))


def _lift_bars(outcome: Outcome, means: Floats, overall: float, axis: Any) -> None:
    places = np.arange(1, len(means) + 1)
    axis.bar(places, means[:, 0], label="actual")
    axis.plot(places, means[:, 1], "o", color="tab:orange", label="predicted")
    axis.axhline(overall, color="grey", linewidth=0.8, label="all rows")
    axis.set(xticks=places, xlabel="decile, highest predictions first", title=shortened(outcome.name, 40))
    _as_percentages(*[axis.yaxis] * outcome.is_share)
    legend_below(axis)


def lift_section(outcomes: Sequence[Outcome]) -> Section:
    """How much of the outcome lies in the rows that the model ranks first."""
    paragraphs = ["The rows are sorted by their predictions and cut into ten equal groups, the highest first."]
    exhibits: list[Grid | Picture] = []
    for outcome in outcomes:
        groups = outcome.deciles()
        means, masses = np.array([*map(outcome.means_in, groups)]), [outcome.weights[rows].sum() for rows in groups]
        overall = float(np.average(means[:, 0], weights=masses))
        header = ["Decile", "Rows", "Predicted", "Actual"]
        rows = [
            [str(number), f"{len(group):,}", outcome.text_of(predicted), outcome.text_of(actual)]
            for number, (group, (actual, predicted)) in enumerate(zip(groups, means, strict=True), start=1)
        ]
        # Ratios mean nothing for values of both signs.
        if outcome.actual.min() >= 0 < overall:
            reached = np.cumsum(means[:, 0] * masses) / (overall * sum(masses))
            header += ["Lift", "Total so far"]
            for row, lift, share in zip(rows, means[:, 0] / overall, reached, strict=True):
                row += [f"{lift:.2f}", percent(share)]
            what = f"the share of rows where {quoted(outcome.name)}" if outcome.is_share else quoted(outcome.name)
            paragraphs.append(
                f"In the first group, {what} is {outcome.text_of(means[0, 0])}, which is {means[0, 0] / overall:.1f} "
                f"times that of all rows. That group has {percent(reached[0])} of the total."
            )
        picture = Picture(f"Lift of {outcome.name}", partial(_lift_bars, outcome, means, overall), (4.8, 3.8))
        exhibits += [picture, Grid(header, rows)]
    return Section("Lift by decile", paragraphs, exhibits)


def _reliability(outcome: Outcome, axis: Any) -> None:
    groups = outcome.deciles()
    actual, predicted = np.array([*map(outcome.means_in, groups)]).T
    noise = 2 * np.sqrt(predicted * (1 - predicted) / [len(rows) for rows in groups])
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    axis.plot(ends, ends, color="grey", linewidth=0.8)
    axis.fill_between(predicted, (predicted - noise).clip(0), (predicted + noise).clip(0, 1), color="grey", alpha=0.15)
    axis.plot(predicted, actual, "o")
    axis.set(xlabel="predicted chance", ylabel="how often it happened", title=shortened(outcome.name, 40))
    _as_percentages(axis.xaxis, axis.yaxis)


def calibration_section(predictions: Predictions, outcomes: Sequence[Outcome]) -> Section:
    """Whether the predictions can be taken at face value."""
    if predictions.are_amounts:
        text = "Each dot is a row. The nearer it lies to the line, the better its prediction."
        pictures = [
            Picture(f"Predicted against actual {name}", partial(plots.against_actual, predictions, place, "by row"))
            for place, name in enumerate(predictions.names[:MOST_TARGETS])
        ]
    else:
        text = "Each dot is a tenth of the rows. If the chances are true, nearly all dots lie in the grey band."
        pictures = [Picture(f"Calibration of {each.name}", partial(_reliability, each)) for each in outcomes]
    if predictions.classifies:
        pictures.append(
            Picture("Actual and predicted classes", partial(plots.confusion, predictions, "likeliest answers"))
        )
    totals = []
    for outcome in outcomes:
        actual, predicted = map(outcome.text_of, outcome.means_in(np.arange(len(outcome.actual))))
        totals.append(f"For {quoted(outcome.name)}, the mean prediction is {predicted}, and the truth {actual}.")
    return Section("Calibration: can the numbers be taken at face value?", [text, " ".join(totals)], pictures)


def _segments(table: Table, column: Column) -> Iterator[tuple[str, Integers]]:
    """Ranges of a number or a date with about as many rows each, or the commonest labels."""
    index = table.find(column.name)
    if column.kind != NUMBER and not isinstance(column, DateColumn):
        codes, texts = labels = table.labels(index)
        commonest = np.argsort(-labels.counts(), kind="stable")[:_LABEL_SEGMENTS]
        commonest = commonest[labels.counts()[commonest] >= _LEAST_ROWS]
        yield from ((shortened(texts[code], 28) or "(missing)", np.flatnonzero(codes == code)) for code in commonest)
        yield "(others)", np.flatnonzero(~np.isin(codes, commonest))
        return
    values = column.read(table, index, [])
    present = np.flatnonzero(~np.isnan(values))
    order = present[np.argsort(values[present], kind="stable")]
    firsts = np.unique(values[order])
    if len(firsts) > _LABEL_SEGMENTS:
        firsts = values[order[np.arange(_NUMBER_SEGMENTS) * len(order) // _NUMBER_SEGMENTS]]
    cuts = np.searchsorted(values[order], firsts)
    for start, stop in pairwise(np.unique([*cuts, len(order)]).tolist()):
        ends = values[order[[start, stop - 1]]].tolist()
        texts = [short(end) if column.kind == NUMBER else str(np.datetime64(int(end), "D")) for end in ends]
        yield " to ".join(dict.fromkeys(texts)), order[start:stop]
    yield "(missing)", np.flatnonzero(np.isnan(values))


def segment_section(outcome: Outcome, table: Table, columns: Sequence[Column]) -> Section:
    """The outcome has a row for each of the table's."""
    grids = []
    for column in columns:
        rows = []
        for name, members in _segments(table, column):
            if len(members := members[outcome.weights[members] > 0]) >= _LEAST_ROWS:
                error = np.average(
                    np.abs(outcome.actual - outcome.predicted)[members], weights=outcome.weights[members]
                )
                actual, predicted = outcome.means_in(members)
                rows.append((name, f"{len(members):,}", *map(outcome.text_of, (predicted, actual, float(error)))))
        if len(rows) > 1:
            grids.append(Grid(("", "Rows", "Predicted", "Actual", "Error"), rows, shortened(column.name, 40)))
    text = (
        f"These are means of {quoted(outcome.name)} within the columns that matter most. Where the predicted and the "
        "actual mean differ, the model is biased for that segment. The error is the average miss of a single row."
    )
    return Section("Errors by segment", [text if grids else "No column divides these rows into segments."], grids)
