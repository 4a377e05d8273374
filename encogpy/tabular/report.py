"""What `fit` and `cluster` decided and found, as text."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Integers
from encogpy.support.spelling import option, option_name
from encogpy.support.text import escaped
from encogpy.tables.columns.column import CATEGORY, IGNORED, Decision
from encogpy.tables.columns.number import YesNoColumn
from encogpy.tables.table import shown
from encogpy.tabular.insight.scores import AT_THRESHOLD, Predictions

# A table of thousands of columns would otherwise bury the few that are not plain numbers.
_MOST_PLAIN_LINES = 100
_MOST_CLUSTERS = _MOST_LABELS = 20
_MOST_CENTRE_COLUMNS = 8
# A longer name is cut, since every line of a table is padded to the longest.
_LONGEST_NAME = 200
_TRENDS = {1: "; the prediction never falls with it", -1: "; the prediction never rises with it"}


def aligned(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Return rows of cells as padded lines. `alignment` has a < or a > for each column."""
    rows = [[escaped(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)


def printable(name: str) -> str:
    """Return a name as it is, or quoted if it is empty, very long or has control codes."""
    if len(name) > _LONGEST_NAME:
        return shown(name)
    return name if name.isprintable() and name else repr(name)


def decisions_text(
    inputs: Sequence[Decision],
    targets: Sequence[Decision],
    directions: Mapping[str, int] | None = None,
    leaks: Collection[str] = (),
) -> str:
    """Return a table of how each column is used. `directions` are those of the monotonic inputs, by name."""
    rows, plain = [("column", "used as", "")], 0
    for decision in inputs:
        more = _TRENDS.get((directions or {}).get(decision.column.name, 0), "")
        more += "; it alone gives the target away" if decision.column.name in leaks else ""
        is_plain = decision.column.kind == "number" and "missing value" not in decision.remark and not more
        plain += is_plain
        if not is_plain or plain <= _MOST_PLAIN_LINES:
            rows.append((printable(decision.column.name), decision.column.kind, decision.remark + more))
    if plain > _MOST_PLAIN_LINES:
        rows.append((f"({plain - _MOST_PLAIN_LINES:,} more)", "number", ""))
    for decision in targets:
        task = "classification" if decision.column.kind == CATEGORY else "regression"
        task = "multi-label" if isinstance(decision.column, YesNoColumn) else task
        rows.append((printable(decision.column.name), "target", f"{task}: {decision.remark}"))
    return aligned(rows, "<<<")


def short(value: float) -> str:
    """Return a number with about four digits, and no exponent unless it is extreme."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def centres_text(sizes: Integers, centres: Sequence[tuple[str, NDArray[Any]]]) -> str:
    """Return a table of the first clusters: their rows, and their centres in the first columns."""
    listed = centres[:_MOST_CENTRE_COLUMNS]
    rows = [("cluster", "rows", *(printable(name) for name, _ in listed))]
    for index, size in enumerate(sizes[:_MOST_CLUSTERS]):
        cells = (values[index] for _, values in listed)
        texts = (printable(cell) if isinstance(cell, str) else short(cell) for cell in cells)
        rows.append((str(index), f"{size:,}", *texts))
    is_cut = len(sizes) > _MOST_CLUSTERS or len(centres) > len(listed)
    advice = f"\n{option('centers')} writes all the clusters and columns." if is_cut else ""
    return aligned(rows, ">" * len(rows[0])) + advice


def scores_text(scores: dict[str, Any]) -> str:
    """Return a table of a model's held-out scores, beside their spread and the baseline's."""

    def cell(values: dict[str, float], name: str) -> str:
        if name not in values:
            return "-"
        # A baseline's r2 is 0 but for rounding.
        value = round(values[name], 12) + 0.0 if name.startswith("r2") else values[name]
        return short(value)

    def table(names: list[str]) -> str:
        columns = scores, scores["spread"], scores["baseline"]
        rows = [(printable(name), *(cell(values, name) for values in columns)) for name in names]
        return aligned([("score", "held out", "spread", "baseline"), *rows], "<>>>")

    labels = scores_by_label(scores)
    names = [name for name, value in scores.items() if isinstance(value, float) and name != "threshold"]
    names = [name for name in names if not (labels and "[" in name)]
    apart = [name for name in names if name.endswith(AT_THRESHOLD)]
    notes = ""
    if len(labels) > 2 or "hamming_loss" in scores:
        notes += f"\n{_labels_text(labels)}"
    if apart:
        labelling = f"{option('threshold', 'f1')}, which calls a row positive from {short(scores['threshold'])}"
        notes += f"\nWith {labelling}:\n{table(apart)}"
    for name in (name for name in scores if name.startswith("rmse") and f"last_value_{name}" in scores["baseline"]):
        last = scores["baseline"][f"last_value_{name}"]
        notes += f"\nRepeating the last value has the {printable(name)} {short(last)}."
        if last < scores[name]:
            notes += " That beats the model: `encogpy forecast` learns from a series' own past."
    positive = f", with {shown(str(scores['positive']))} as the positive class" if "positive" in scores else ""
    for name, how in scores.get("leaks", {}).items():
        notes += f"\n{leak_note(name, how)}"
    heading = f"Scores on {scores['rows']:,} held-out rows ({scores['split']}){positive}"
    return f"{heading}:\n{table([name for name in names if name not in apart])}{notes}"


def scores_by_label(scores: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """The scores of each class, or of each yes-or-no target. Empty for a regression."""
    found: dict[str, dict[str, float]] = {}
    for key, value in scores.items() if "accuracy" in scores else ():
        score, _, label = key.partition("[")
        if label:
            found.setdefault(label[:-1], {})[score] = value
    return found


def _labels_text(labels: Mapping[str, Mapping[str, float]]) -> str:
    names = list(dict.fromkeys(name for found in labels.values() for name in found))
    rows = [
        (printable(label), *(short(found[name]) if name in found else "-" for name in names))
        for label, found in list(labels.items())[:_MOST_LABELS]
    ]
    more = f"\nThe other {len(labels) - len(rows):,} are among the model's scores." if len(labels) > len(rows) else ""
    return aligned([("", *names), *rows], "<" + ">" * len(names)) + more


def split_note(split: str, reason: str) -> str:
    """Return which split a table was given, and why. `reason` is empty if the table showed none for another."""
    if not reason:
        return f"Held out: {split}, since the rows show no shared subjects and no order of dates."
    advice = "" if "random folds" in split else f" {option('split', 'random')} overrules that."
    return f"Held out: {split}, since {reason}.{advice}"


def leak_note(name: str, how: str) -> str:
    """Return the warning about a column that gives the target away."""
    return (
        f"{shown(name)} alone gives the target away: {how}. Unless it is known before the target is, the scores "
        f"will not hold for new rows. {option('ignore')} leaves it out."
    )


def balance_note(predictions: Predictions) -> str:
    """Return how far the balancing of classes has moved the rarest one's probability."""
    rates = (
        np.bincount(predictions.truth, predictions.relative_weights, len(predictions.names))
        / predictions.relative_weights.sum()
    )
    rarest = int(np.argmin(np.where(rates > 0, rates, 1)))
    mean = np.average(predictions.outputs[:, rarest], weights=predictions.relative_weights)
    advice = f", and label with {option('threshold', 'f1')}" if predictions.has_two_classes else ""
    return (
        f"{option('balanced', True)} changes the probabilities: their mean for {shown(predictions.names[rarest])} is "
        f"{mean:.2g}, where its true rate is {rates[rarest]:.2g}. To keep them true, leave it out{advice}."
    )


def effort_advice(inputs: Sequence[Decision], rows: int) -> str:
    """Return what ends the report of the effort "quick"."""
    needs = [
        f"{shown(decision.column.name)} needs it for {decision.better_kind.purpose}."
        for decision in inputs
        if decision.better_kind
    ]
    used = sum(decision.column.kind != IGNORED for decision in inputs)
    if 2 * used > rows:
        needs.insert(0, f"With {used:,} columns for {rows:,} rows, the few that matter are hard to find without it.")
    return " ".join(
        [f"The default {option_name('effort')} takes longer, and usually makes a better model.", *needs[:5]]
    )
