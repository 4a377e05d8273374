"""What `fit_forecaster` found, as text."""

from collections.abc import Sequence
from typing import Any

from encogpy.forecasting.layout import Layout, Rows
from encogpy.forecasting.learning import WindowModel
from encogpy.tables.columns.column import IGNORED, Decision
from encogpy.tables.table import Table
from encogpy.tabular.report import aligned, printable, short

# A gain over a baseline is reported only if it exceeds _LEAST_GAIN plus the backtest's sampling noise, which is
# _NOISE_PER_HORIZON divided by the root of the number of horizons that do not overlap.
_LEAST_GAIN = 0.02
_NOISE_PER_HORIZON = 0.3


def reading_text(table: Table, layout: Layout, decisions: Sequence[Decision], rows: Rows) -> str:
    """How each column is used, and how many values the target has."""
    history = rows.history
    lines = [("column", "used as", "")]
    for decision in decisions:
        name, remark = decision.column.name, decision.remark
        if name == layout.time:
            use = "time"
            remark = f"in steps of {layout.clock}"
        elif name == layout.series:
            use = "series"
            remark = f"{len(rows.names):,} of them"
        elif decision.column.kind == IGNORED:
            use = IGNORED
        else:
            use = "known" if name in layout.known else "past"
        lines.append((printable(name), use, remark))
    present = int(history.is_present.sum())
    missing = int(history.ages[rows.last_cells].sum()) + len(rows.names) - present
    steps_without = f", and {missing:,} steps without" if missing else ""
    lines.append((printable(layout.target), "target", f"{present:,} values{steps_without}"))
    untimed = [] if layout.time else ["There is no column of times, so the rows are taken as steps in their order."]
    return "\n".join([*table.notes, *untimed, aligned(lines, "<<<")])


def model_text(model: WindowModel) -> str:
    """The model's form, in a sentence."""
    season = model.base.smoothing.season
    parts = [f"a season of {season} steps" if season > 1 else "no season", f"{model.windowing.lags} lags"]
    if model.base.floor:
        parts.append("logarithms")
    return f"The model is {'linear, with networks for the rest' if model.networks else 'linear'}: {', '.join(parts)}."


def scores_text(scores: dict[str, Any]) -> str:
    """The backtest's errors beside the baselines', and whether the forecaster beats the better one."""
    names = {"": "the forecaster", "last_value_": "the last value", "last_season_": "the last season"}
    lines = [(name, short(scores[f"{key}rmse"]), short(scores[f"{key}mae"])) for key, name in names.items()]
    best = min(("last_value_", "last_season_"), key=lambda key: scores[f"{key}rmse"])
    rmse, baseline = scores["rmse"], scores[f"{best}rmse"]
    noise = _NOISE_PER_HORIZON * (scores["horizon"] / scores["origins"]) ** 0.5
    if rmse < (1 - _LEAST_GAIN - noise) * baseline:
        verdict = f"Its RMSE is {1 - rmse / baseline:.0%} below that of {names[best]}."
    elif rmse < baseline:
        verdict = f"The forecaster shows no gain over {names[best]} beyond what luck can give."
    elif rmse > baseline:
        verdict = f"The forecaster shows no gain, and loses to {names[best]}: repeating that would have been better."
    else:
        verdict = f"The forecaster shows no gain over {names[best]}."
    return f"Backtest from {scores['origins']:,} origins:\n{aligned([('', 'rmse', 'mae'), *lines], '<>>')}\n{verdict}"
