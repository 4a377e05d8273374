"""The sections of a report that say what drives a model: importance, the main effects, and one row explained."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from encogpy.errors import DataError
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import exposures_of, gives_probabilities
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.text import TextColumn
from encogpy.tables.encoding import Encoding
from encogpy.tables.table import Table
from encogpy.tabular.insight import plots, questions
from encogpy.tabular.insight.canvas import Panel, shortened
from encogpy.tabular.insight.evaluation import column_names, output_names
from encogpy.tabular.insight.importance import Importance
from encogpy.tabular.report import short
from encogpy.tabular.reporting.page import Grid, Picture, Section
from encogpy.tabular.reporting.wording import in_a_list, percent, quoted

_MOST_BARS, _MOST_LABELS, _MOST_TERMS, _MOST_EFFECTS = 15, 12, 10, 8


def importance_section(found: Importance) -> Section:
    """Each column's share of all the rises."""
    rises = np.maximum(found.rises, 0)
    shares = rises[:_MOST_BARS] / (rises.sum() or 1)

    def bars(axis: Any) -> None:
        drawn = axis.barh(range(len(shares)), shares)
        axis.bar_label(drawn, [f"{share:.0%}" for share in shares], padding=3)
        axis.set_yticks(range(len(shares)), [shortened(name, 30) for name in found.names[:_MOST_BARS]])
        axis.set(xticks=[], xmargin=0.12)
        axis.spines["bottom"].set_visible(False)
        axis.invert_yaxis()

    leading = [name for name, share in zip(found.names[:3], shares, strict=False) if share >= 0.05]
    text = f"The model leans most on {in_a_list(leading)}." if leading else "No column stands out."
    method = (
        "A bar is a column's share of the accuracy that is lost when each column in turn is shuffled among the rows."
    )
    return Section(
        "What matters most", [f"{text} {method}"], [Picture("Importance", bars, (7, 0.6 + 0.3 * len(shares)))]
    )


def _titled(panel: Panel, title: str, axis: Any) -> None:
    panel(axis)
    axis.set_title(title)


def effects_section(
    model: Model, x: Floats, table: Table, columns: Sequence[Column], output: int, device: str | Device
) -> Section:
    """Partial dependence along each of these columns. A text shows its most telling terms instead."""
    exhibits: list[Grid | Picture] = []
    name = column_names(model)[output]
    for column in columns:
        title = shortened(column.name, 40)
        if isinstance(column, TextColumn):
            exhibits.append(_terms_grid(model, column, output))
            continue
        shares = questions.shares_of(column)
        commonest = set(sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_LABELS])
        labels = [label for label in shares if label in commonest] or None
        try:
            steps, *means = questions.dependence_columns(model, x, table, column.name, labels, device, None)
        except DataError:  # These rows have no value of it.
            continue
        (panel,) = plots.dependence_panels([steps, (name, dict(means)[name])], shares)
        title += f", the {len(commonest)} commonest" if len(shares) > len(commonest) else ""
        exhibits.append(Picture(f"The effect of {column.name}", partial(_titled, panel, title), (4.8, 3.3)))
    what = (
        f"the mean chance of {quoted(output_names(model)[output])}"
        if gives_probabilities(model)
        else f"the mean of {quoted(name)}"
    )
    text = (
        f"Each picture shows {what} that the model predicts, as one column changes and all else stays. These are "
        "patterns in the data, and need not be causes."
    )
    return Section("The main effects", [text], exhibits)


def _terms_grid(model: Model, column: TextColumn, output: int) -> Grid:
    """A text guesses the commonest classes first, and of two classes only that one."""
    encoding = model.encoding
    assert isinstance(encoding, Encoding)
    raising, lowering = column.telling_terms(_MOST_TERMS)
    if encoding.class_column and int(np.argmax(encoding.class_column.proportions)) != output:
        raising, lowering = lowering, raising
    rows = list(zip_longest(raising, lowering, fillvalue=""))
    return Grid(("Raise it", "Lower it"), rows, f"Words in {shortened(column.name, 40)}", (0, 1))


def row_section(model: Model, x: Floats, row: Table, output: int, device: str | Device) -> Section:
    """The Shapley values of a table's only row, which is encoded as `x`."""
    rows = questions.EncodedRows(x, exposures_of(model, row))
    chosen = output_names(model)[output]
    (_, (base,)), *effects = questions.explanation_columns(model, rows, chosen, None, device, None)
    effects.sort(key=lambda effect: -abs(effect[1][0]))
    names, values = [name for name, _ in effects], np.array([value for _, (value,) in effects])
    cells = [row.labels(index).texts[row.labels(index).codes[0]] for index in map(row.find, names[:_MOST_EFFECTS])]
    text_of = percent if gives_probabilities(model) else short

    def signed(value: float) -> str:
        return ("+" if value >= 0 else "-") + text_of(abs(value))

    shown = [
        (shortened(name, 30), shortened(cell, 60) or "(missing)", signed(value))
        for name, cell, value in zip(names, cells, values, strict=False)
    ]
    others = [(f"{len(names) - len(shown):,} others", "", signed(values[len(shown) :].sum()))] * (
        len(names) > len(shown)
    )
    lines = [("An average row", "", text_of(base)), *shown, *others, ("This row", "", text_of(base + values.sum()))]

    def bars(axis: Any) -> None:
        plots.effect_bars(values[: len(shown)], axis)
        plots.name_effects([name for name, _, _ in shown], axis)
        axis.set_xlabel("added to the prediction")

    what = f"chance of {quoted(chosen)}" if gives_probabilities(model) else quoted(chosen)
    text = (
        f"This is one of the rows with a high prediction. Its predicted {what} is {text_of(base + values.sum())}, "
        f"where an average row has {text_of(base)}. The difference is split among its columns."
    )
    picture = Picture("What each column adds", bars, (4.4, 1 + 0.3 * len(shown)))
    return Section("One row explained", [text], [Grid(("", "Value", "Effect"), lines, "", (0, 1)), picture])
