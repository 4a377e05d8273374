"""What `fit_forecaster` found, as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.inputs.rows import Rows
from encogpy.forecasting.models.blend import PARTS
from encogpy.forecasting.models.model import SeriesModel
from encogpy.forecasting.scores import BASELINES
from encogpy.support.arrays import Integers
from encogpy.tables.columns.column import IGNORED, Decision
from encogpy.tables.table import Table, listed
from encogpy.tabular.report import aligned, printable, short

# A gain over a baseline is reported only if it exceeds _LEAST_GAIN plus the backtest's sampling noise, which is
# _NOISE_PER_HORIZON divided by the root of the number of horizons that do not overlap.
_LEAST_GAIN = 0.02
_NOISE_PER_HORIZON = 0.3
_PART_NAMES = {"regression": "the regression", "classical": "classical methods"}


def reading_text(table: Table, layout: Layout, decisions: Sequence[Decision], rows: Rows) -> str:
    """How each column is used, and how many values the target has."""
    history = rows.history
    lines = [("column", "used as", "")]
    for decision in decisions:
        name, remark = decision.column.name, decision.remark
        if name in layout.time:
            use = "time"
            remark = f"in steps of {layout.clock}"
        elif name in layout.series:
            use = "series"
            remark = f"{len(rows.names):,} of them"
        elif decision.column.kind == IGNORED:
            use = IGNORED
        else:
            use = "known" if name in layout.known else "past"
        lines.append((printable(name), use, remark))
    if holidays := layout.holidays:
        lines.append(("holidays", "known", f"of {printable(holidays.place)}, {len(holidays.names)} of them by name"))
    present = int(history.is_present.sum())
    missing = int(history.ages[rows.last_cells].sum()) + len(rows.names) - present
    steps_without = f", and {missing:,} steps without" if missing else ""
    lines.append((printable(layout.target), "target", f"{present:,} values{steps_without}"))
    untimed = [] if layout.time else ["There is no column of times, so the rows are taken as steps in their order."]
    return "\n".join([*table.notes, *rows.notes, *untimed, aligned(lines, "<<<")])


def model_text(model: SeriesModel) -> str:
    """The model's form, and the blend of its parts."""
    season = model.base.smoothing.season
    form = [f"a season of {season} steps" if season > 1 else "no season", f"{model.regression.windowing.lags} lags"]
    if model.base.floor:
        form.append("logarithms")
    if events := len(model.events):
        form.append(f"{events} known event{'s' * (events > 1)} outside the season")
    lines = [f"The model has {', '.join(form)}."]
    for kind, proportions in model.list_proportions().items():
        totals: dict[str, float] = {}
        for part, proportion in zip(PARTS, proportions.tolist(), strict=True):
            name = _PART_NAMES.get(part, "networks")
            totals[name] = totals.get(name, 0) + proportion
        blend = ", ".join(f"{name} {total:.0%}" for name, total in totals.items() if total >= 0.005)
        lines.append(f"The blend for {kind} series: {blend}.")
    return "\n".join(lines)


def history_notes(model: SeriesModel, history: History, origins: Integers, names: Sequence[str]) -> list[str]:
    """What a user should know of how the model reads a history, which has an origin for each of the `names`."""
    notes = []
    cleaned = model.clean(history, origins).values
    if model.base.floor and np.any(cleaned <= 0):
        notes.append(
            f"The forecaster has learned the logarithm of its target, and takes 0 or less for {model.base.floor:g}."
        )
    if len(spiked := np.flatnonzero(np.abs(cleaned - history.values)[origins] > 0)):
        whose = f" of {listed([names[index] for index in spiked.tolist()])}" if any(names) else ""
        notes.append(
            f"The last value{whose} lies far from those before it, and is taken for a spike. If it begins a new "
            "level, the forecast follows that from the next value on."
        )
    return notes


def scores_text(scores: dict[str, Any]) -> str:
    """The backtest's errors beside the baselines', and whether the forecaster beats the best one."""
    names = {"": "the forecaster"} | {f"{prefix}_": name for prefix, name in BASELINES.items()}
    columns = [column for column in ("rmse", "mae", "mase", "wape", "total_ratio") if not np.isnan(scores[column])]
    lines = [(name, *(short(scores[key + column]) for column in columns)) for key, name in names.items()]
    table = aligned([("", *columns), *lines], "<" + ">" * len(columns))
    return f"Backtest from {scores['origins']:,} origins:\n{table}\n{verdict_on(scores)}"


def verdict_on(scores: dict[str, Any], error: str = "RMSE") -> str:
    """Whether the forecaster beats the best baseline. `error` is what the RMSE is called."""
    names = {f"{prefix}_": name for prefix, name in BASELINES.items()}
    best = min(names, key=lambda key: scores[f"{key}rmse"])
    rmse, baseline = scores["rmse"], scores[f"{best}rmse"]
    noise = _NOISE_PER_HORIZON * (scores["horizon"] / scores["origins"]) ** 0.5
    if rmse < (1 - _LEAST_GAIN - noise) * baseline:
        verdict = f"Its {error} is {1 - rmse / baseline:.0%} below that of {names[best]}."
    elif rmse < baseline:
        verdict = f"The forecaster shows no gain over {names[best]} beyond what luck can give."
    elif rmse > baseline:
        verdict = f"The forecaster shows no gain, and loses to {names[best]}: repeating that would have been better."
    else:
        verdict = f"The forecaster shows no gain over {names[best]}."
    return verdict
