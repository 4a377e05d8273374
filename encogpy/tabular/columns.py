"""What to make of each column of a table, and the encoding that follows."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from encogpy.errors import DataError
from encogpy.nn.encoders.embedding import center_and_scale
from encogpy.support.arrays import Flags, Floats, Integers, in_threads, row_blocks
from encogpy.tables import cells, spellings
from encogpy.tables.columns.column import (
    CASE_MATTERS,
    CATEGORY,
    IGNORED,
    NUMBER,
    TICK_BOX_SHARES,
    Column,
    RobustColumn,
    rows_text,
)
from encogpy.tables.columns.derived_columns import DATE, MEANS, LogColumn, MeansColumn
from encogpy.tables.dates import starts_with_a_day
from encogpy.tables.durations import hours_in
from encogpy.tables.encoding import require_positive
from encogpy.tables.table import Labels, Table, listed, shown
from encogpy.tabular.derived import date_column

# Each category is an input. Rarer ones than this many count as unseen.
MAX_CATEGORIES = 200
MAX_CLASSES = 1000
FAR_OUTLIERS = "its far outliers"
# Whole numbers that count up from 0 or 1 are taken for class codes, up to this many.
_MOST_CLASS_CODES = 20
# Text is judged by this many rows, so that a million identifiers are never parsed.
_SAMPLE_ROWS = 2000
# With this many gaps, being absent is a category of its own.
_GAPS_FOR_A_CATEGORY = 5
# Fewer different numbers or dates than this, in less than this share of the rows, are strays among labels.
_MANY_VALUES, _STRAY_SHARE = 10, 0.05
# A column has far outliers if its range is this many times that of its middle nine tenths.
_FAR = 100

_IDENTIFIER_NAME = re.compile(r"(.*[\W_])?(?i:id|uuid|guid)|.*[a-z](Id|ID)|(?i:id)[\W_].*")
_ROW_NAME = re.compile(r"(.*[\W_])?(no|nr|number|key)\.?|index|idx|row|#|unnamed: \d+", re.IGNORECASE)
_AXIS_NAME = re.compile(r"[txyzn]|.*(time|step|second|minute|hour|day|week|month|year|age|cycle).*", re.IGNORECASE)
_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,]\S{0,6})")
_OTHER_USES = "If the column holds labels, pass --categorical; to leave it out, --ignore."


@dataclass(frozen=True)
class Decision:
    column: Column
    remark: str
    ends: tuple[float, float] | None = None
    # What of the column a higher effort would use or cope with.
    needs_effort: str = ""


def _spread_rows(count: int) -> Integers:
    return np.unique(np.linspace(0, count - 1, min(count, _SAMPLE_ROWS)).astype(np.intp))


def _sample(table: Table, index: int) -> Table:
    """Of a column that is nearly empty, the rows that are not."""
    sample = table.only(index).take(_spread_rows(len(table)))
    if len(sample) == len(table) or np.mean(~sample.labels(0).gaps()) > _STRAY_SHARE:
        return sample
    filled = np.flatnonzero(~table.labels(index).gaps())
    return table.only(index).take(filled[_spread_rows(len(filled))]) if len(filled) else sample


def _are_present(labels: Labels) -> Flags:
    return np.array([not cells.is_gap_among_numbers(text) for text in labels.texts])


def _prevail(labels: Labels, chosen: Flags) -> bool:
    """Whether the chosen texts are what a column is meant to hold, by their rows or by their variety."""
    counts, others = labels.counts(), _are_present(labels) & ~chosen
    rows, other_rows = counts[chosen].sum(), counts[others].sum()
    are_strays = chosen.sum() < _MANY_VALUES and rows < _STRAY_SHARE * other_rows
    return bool(rows >= max(1, other_rows) or (chosen.sum() > max(others.sum(), 2) and not are_strays))


def holds_dates(table: Table, index: int) -> bool:
    """Whether a column is meant to hold dates, however dirty."""
    if table.kind(index) != "O":
        return table.kind(index) == "M"
    labels = _sample(table, index).labels(0)
    return _prevail(labels, np.array([starts_with_a_day(text) for text in labels.texts]))


def _text_is_numeric(table: Table, index: int) -> bool:
    """Whether a column is meant to hold numbers, however dirty. Read as labels, it would be silently wrong."""
    sample = _sample(table, index)
    codes, texts = labels = sample.labels(0)
    is_number = np.array([cells.is_number(text) for text in texts])
    is_duration = np.array([hours_in(text) is not None for text in texts])
    other = _are_present(labels) & ~is_number & ~is_duration
    # "30 days", "60 days" and "1 year" are a menu of labels.
    is_menu = other.any() and len(texts) <= _MANY_VALUES and not any(":" in text for text in texts)
    if _prevail(labels, is_number if is_menu else is_number | is_duration):
        return True
    units = Counter(found[1] for text in texts if (found := _QUANTITY.fullmatch(text)))
    if units and 2 * max(units.values()) > max(other.sum(), 20):
        problem = f"is a number with a unit. Keep the unit in the header only. {_OTHER_USES}"
        raise sample.fault(0, int(np.argmax(other[codes])), problem)
    return False


def _is_in_hours(table: Table, index: int) -> bool:
    """For a column that holds numbers."""
    return table.kind(index) not in "biuf" and table.reading(index).symbol == cells.CLOCK


def _are_durations(table: Table, index: int) -> bool:
    return _is_in_hours(table, index) and table.holds_durations(index)


def _with_unit(decision: Decision, table: Table, index: int) -> Decision:
    if decision.column.kind != NUMBER or not _is_in_hours(table, index):
        return decision
    meaning = "a duration" if table.holds_durations(index) else "a time of day"
    return replace(decision, remark=f"{meaning}, in hours: {decision.remark}")


def _repeat(distinct: int, rows: int) -> bool:
    """Whether labels come back often enough to say something of their rows."""
    return 3 * distinct <= rows


def _kind_of_numbers(name: str, values: Floats, is_only_input: bool) -> tuple[str, str]:
    is_identifier, numbers_rows = bool(_IDENTIFIER_NAME.fullmatch(name)), bool(_ROW_NAME.fullmatch(name))
    may_count = len(values) >= 10 and values[0] in (0, 1) and values[1] == values[0] + 1
    if is_only_input or not (is_identifier or numbers_rows or may_count) or np.any(values % 1 > 0):
        return NUMBER, ""
    distinct = len(np.unique(values))
    if is_identifier and 2 * distinct <= len(values) and distinct <= MAX_CATEGORIES:
        return CATEGORY, ""
    if is_identifier and _repeat(distinct, len(values)):
        return MEANS, "an identifier; --numeric would use it"
    counts_rows = may_count and not _AXIS_NAME.fullmatch(name) and np.all(np.diff(values) == 1)
    if is_identifier or (numbers_rows and distinct == len(values)) or counts_rows:
        return IGNORED, "an identifier; --numeric would use it"
    return NUMBER, ""


def kind_of_input(table: Table, index: int, is_only_input: bool) -> tuple[str, str]:
    """The kind, and the reason if that is one that "quick" ignores."""
    name, kind = table.names[index], table.kind(index)
    if not name:
        return IGNORED, "it has no name"
    if kind in "bc":
        return CATEGORY, ""
    if holds_dates(table, index):
        return DATE, "dates"
    if kind in "iuf":
        return _kind_of_numbers(name, table.numbers(index), is_only_input)
    if kind == "m":
        return NUMBER, ""
    labels = _sample(table, index).labels(0)
    filled = np.count_nonzero(~labels.gaps())
    mostly_distinct = 2 * (len(labels.texts) - 1) > max(int(filled), 20)
    if mostly_distinct and _IDENTIFIER_NAME.fullmatch(name):
        return _kind_of_rare_labels(table, index), "an identifier"
    if _text_is_numeric(table, index):
        values = table.numbers(index, _OTHER_USES)
        return (NUMBER, "") if _are_durations(table, index) else _kind_of_numbers(name, values, is_only_input)
    if mostly_distinct:
        return _kind_of_rare_labels(table, index), "an identifier or free text; --categorical would use it"
    return CATEGORY, ""


def _kind_of_rare_labels(table: Table, index: int) -> str:
    """A sample cannot tell thousands of labels from identifiers, but some rows of every label can."""
    column = table.columns[index]
    distinct = column.nunique() if hasattr(column, "nunique") else len(set(column.tolist()))
    return MEANS if _repeat(distinct, len(table)) else IGNORED


def _mean(function: Callable[[Floats], Floats], values: Floats, weights: Floats | None) -> float:
    """The weighted mean of a function of the values, taken in blocks that stay in the cache."""
    blocks = row_blocks(0, len(values), 8)
    if weights is None:
        return math.fsum(function(values[rows]).sum() for rows in blocks) / len(values)
    return math.fsum((function(values[rows]) * weights[rows]).sum() for rows in blocks) / float(weights.sum())


def number_column(name: str, values: Floats, weights: Floats | None) -> Decision:
    low, gap_count = float(values.min()), 0
    if math.isnan(low):
        gaps = np.isnan(values)
        values, weights, gap_count = values[~gaps], None if weights is None else weights[~gaps], int(gaps.sum())
        low = float(values.min(initial=math.inf))
    if not len(values) or low == (high := float(values.max())):
        return Decision(Column(name, IGNORED), "constant" if len(values) else "empty")
    # Divided first, because the squares of very large or very small values would not fit.
    size = max(-low, high)
    center = _mean(lambda part: part / size, values, weights)
    scale = size * math.sqrt(_mean(lambda part: np.square(part / size - center), values, weights))
    remark = f"{low:.7g} to {high:.7g}"
    if gap_count:
        remark += f"; a gap in {rows_text(gap_count)}, imputed with the mean"
    return Decision(Column(name, NUMBER, size * center, scale or size), remark, (low, high))


def robust_column(name: str, values: Floats) -> Decision:
    plain = number_column(name, values, None)
    if plain.column.kind == IGNORED:
        return plain
    column = RobustColumn(name, NUMBER, *center_and_scale(values[~np.isnan(values)]))
    return Decision(column, plain.remark.replace("imputed with the mean", "flagged"), plain.ends)


def log_column(name: str, values: Floats, weights: Floats | None) -> Decision:
    """The values must be above 0, and vary."""
    plain, logged = number_column(name, values, weights), number_column(name, np.log(values), weights).column
    column = LogColumn(name, NUMBER, logged.center, logged.scale, mean=plain.column.center)
    return replace(plain, column=column, remark=f"{plain.remark}; by its logarithm")


def _far_outliers(values: Floats) -> bool:
    """Whether a few values take up so much of a column's deviation that its usual ones are scaled to nothing."""
    sample = values[:: 1 + len(values) // _SAMPLE_ROWS]
    low, high = np.nanquantile(sample / 2, [0.05, 0.95]) if not np.isnan(sample).all() else (0, 0)
    return bool(0 < _FAR * (high - low) < np.nanmax(values) / 2 - np.nanmin(values) / 2)


def or_tick_box(decision: Decision, table: Table, index: int, training: Flags | slice) -> Decision:
    """A column with one value is no constant if some of its cells are blank: being filled in is what it says."""
    if decision.column.kind != IGNORED or decision.remark != "constant":
        return decision
    codes, texts = table.labels(index)
    counts = np.bincount(codes[training], minlength=len(texts))
    is_blank = np.array([not text for text in texts])
    # Among numbers and dates a dash is a blank too, but a dash may also be the one label.
    if counts[is_present := _are_present(Labels(codes, texts))].any():
        is_blank = ~is_present
    if not counts[is_blank].any():
        return decision
    tick = texts[int(np.argmax(counts * ~is_blank))]
    column = Column(table.names[index], CATEGORY, categories=("", tick), shares=TICK_BOX_SHARES)
    return Decision(column, f"{shown(tick)} or blank")


def _category_column(
    table: Table,
    index: int,
    training: Flags | slice,
    weights: Floats | None,
    is_target: bool = False,
    takes_means: bool = False,
) -> Decision:
    codes, texts = table.labels(index)
    counts, gap = np.bincount(codes[training], minlength=len(texts)).astype(np.float64), texts.index("")
    masses = counts.copy() if weights is None else np.bincount(codes[training], weights, len(texts))
    remarks = []
    if is_target:
        counts = table.labels(index).counts().astype(np.float64)  # A class may occur among the held-out rows alone.
    if 0 < counts[gap] < _GAPS_FOR_A_CATEGORY:
        remarks.append(f"a gap in {rows_text(int(counts[gap]))}, imputed with the mean")
        counts[gap] = 0
    if table.is_literal:
        groups = [[code] for code in np.flatnonzero(counts).tolist()]
    else:
        groups = spellings.grouped(texts, counts, are_classes=is_target)
    is_cut = len(groups) > MAX_CATEGORIES
    has_means = takes_means and len(groups) > MAX_CATEGORIES
    if len(groups) > MAX_CATEGORIES and not (is_target or has_means):
        remarks.append(f"{len(groups) - MAX_CATEGORIES:,} rarer ones count as unseen")
        groups = sorted(groups, key=lambda group: -counts[group].sum())[:MAX_CATEGORIES]
    if sum(group != [gap] for group in groups) < 2:
        return Decision(Column(table.names[index], IGNORED), "constant" if groups and groups != [[gap]] else "empty")

    as_numbers = all(cells.is_plain_number(texts[group[0]]) for group in groups)
    groups.sort(
        key=lambda group: (float(texts[group[0]]) if as_numbers else texts[group[0]].casefold(), texts[group[0]])
    )
    categories = tuple(texts[group[0]] for group in groups)
    shares = np.array([masses[group].sum() for group in groups])
    if respelt := [f"{shown(texts[code])} as {shown(texts[group[0]])}" for group in groups for code in group[1:]]:
        remarks.append(f"read {', '.join(respelt[:3])}" + (" and so on" if len(respelt) > 3 else ""))
        remarks[-1] += ", which --as-written prevents"
    has_merged_symbols = any(
        spellings.are_different_symbols(texts[code], texts[usual]) for usual, *slips in groups for code in slips
    )
    center = CASE_MATTERS if spellings.show_that_case_matters(categories) and not has_merged_symbols else 0.0
    column = Column(table.names[index], CATEGORY, center, 1.0, categories, tuple((shares / shares.sum()).tolist()))
    if has_means:
        # Its values come later, when the targets are encoded.
        return Decision(
            MeansColumn(column.name, MEANS, center, 1.0, categories, column.shares),
            f"{len(groups):,} labels, by their targets",
        )
    return Decision(
        column, "; ".join([listed(categories, 6), *remarks]), needs_effort="its rarer labels" if is_cut else ""
    )


def decide_each(
    table: Table,
    given: Mapping[int, tuple[str, str]],
    targets: list[int],
    training: Flags | slice,
    weights: Floats | None,
    is_rich: bool,
) -> list[Decision]:
    """`given` has the kind and the reason for columns that the user has spoken for. Weights are the training rows'.

    The columns are for a network with an embedding if `is_rich`.
    """
    inputs = sorted(set(range(len(table.names))) - set(targets))
    free = [index for index in inputs if given.get(index, (NUMBER,))[0] != IGNORED]
    decided: dict[int, Decision] = {}

    def decide(some: slice) -> None:
        for index in inputs[some]:
            kind, reason = given.get(index) or kind_of_input(table, index, len(free) == 1)
            name = table.names[index]
            if kind == NUMBER and is_rich:
                decided[index] = robust_column(name, table.numbers(index)[training])
            elif kind == NUMBER:
                decided[index] = number_column(name, values := table.numbers(index)[training], weights)
                if decided[index].ends and _far_outliers(values):
                    decided[index] = replace(decided[index], needs_effort=FAR_OUTLIERS)
            elif kind == CATEGORY or (kind == MEANS and is_rich):
                decided[index] = _category_column(table, index, training, weights, takes_means=is_rich)
            elif kind == DATE and is_rich:
                decided[index] = Decision(*date_column(table, index, training, _OTHER_USES))
            else:
                lost = {DATE: "its dates", MEANS: "its many labels"}.get(kind, "")
                decided[index] = Decision(Column(name, IGNORED), reason, needs_effort=lost)
            decided[index] = _with_unit(or_tick_box(decided[index], table, index, training), table, index)

    in_threads(decide, row_blocks(0, len(inputs), len(table)))
    return [decided[index] for index in inputs]


def decide_inputs(
    table: Table,
    given: Mapping[int, tuple[str, str]],
    targets: list[int],
    training: Flags | slice,
    weights: Floats | None,
    is_rich: bool = False,
) -> list[Decision]:
    """As `decide_each`, where some column must be of use."""
    decisions = decide_each(table, given, targets, training, weights, is_rich)
    if all(decision.column.kind == IGNORED for decision in decisions):
        reasons = "".join(f" {shown(d.column.name)} is ignored: {d.remark}." for d in decisions[:5])
        advice = " --effort good would use more." if any(decision.needs_effort for decision in decisions) else ""
        if any(holds_dates(table, index) for index in range(len(table.names))):
            advice += " To predict a series from its own past, use `encogpy forecast` or fit_forecaster."
        raise DataError(f"There is no column to learn from in {table.source}.{reasons}{advice}")
    return decisions


def holds_numbers(table: Table, index: int) -> bool:
    return table.kind(index) in "iufm" or (table.kind(index) == "O" and _text_is_numeric(table, index))


def looks_like_classes(table: Table, index: int) -> bool:
    if not holds_numbers(table, index):
        return True
    values = table.numbers(index, "If the column holds labels, pass --task classification.")
    if _are_durations(table, index):
        return False
    if np.any(values[:100] % 1 > 0) or len(np.unique(values[:1000])) > _MOST_CLASS_CODES + 1:
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if not 2 <= len(distinct) <= _MOST_CLASS_CODES or np.any(distinct % 1 > 0):
        return False
    are_codes = distinct[0] in (0, 1) and np.all(np.diff(distinct) == 1) and len(values) >= 5 * len(distinct)
    return bool(len(distinct) == 2 or are_codes)


def decide_target(
    table: Table, index: int, kind: str, training: Flags | slice, weights: Floats | None, is_logged: bool = False
) -> Decision:
    name = shown(table.names[index])
    if kind == NUMBER:
        decision = number_column(table.names[index], values := table.numbers(index)[training], weights)
        if is_logged and decision.ends:
            require_positive(table, index)
            decision = log_column(table.names[index], values, weights)
        decision = replace(decision, remark=decision.remark.replace("imputed with the mean", "left out of the loss"))
        decision = _with_unit(decision, table, index)
    else:
        decision = _category_column(table, index, training, weights, is_target=True)
    if decision.column.kind == IGNORED:
        value = "no value in any" if decision.remark == "empty" else "the same value in every"
        raise DataError(f"The target {name} has {value} training row, which leaves nothing to learn.")
    classes = len(decision.column.categories)
    if classes > MAX_CLASSES or 2 * classes > max(len(table), 20):
        raise DataError(
            f"The target {name} has {classes:,} different labels in {len(table):,} rows. Classification needs "
            f"labels that repeat, and at most {MAX_CLASSES:,} of them."
        )
    return decision


def label_type(target: Column) -> str:
    if set(target.categories) == {"False", "True"}:
        return "boolean"
    are_numbers = all(cells.is_plain_number(label) and not re.match(r"0\d", label) for label in target.categories)
    are_distinct = are_numbers and len(set(map(Decimal, target.categories))) == len(target.categories)
    return "number" if target.categories and are_distinct else "text"
