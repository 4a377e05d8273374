"""What `fit_forecaster` found, as text."""

from collections.abc import Sequence
from typing import Any

from encogpy.forecasting.layout import Layout, Rows
from encogpy.forecasting.learning import WindowModel
from encogpy.tables.columns.column import IGNORED, Decision
from encogpy.tables.table import Table
from encogpy.tabular.report import aligned, printable, short

# A backtest cannot tell a smaller gain from luck: the first, and the second over the root of its separate horizons.
_LEAST_GAIN, _LUCK = 0.02, 0.3


def reading_text(table: Table, layout: Layout, decisions: Sequence[Decision], rows: Rows) -> str:
    history, lines = rows.history, [("column", "used as", "")]
    for decision in decisions:
        name, remark = decision.column.name, decision.remark
        use = IGNORED if decision.column.kind == IGNORED else "known" if name in layout.known else "past"
        if name == layout.time:
            use, remark = "time", f"in steps of {layout.clock}"
        elif name == layout.series:
            use, remark = "series", f"{len(rows.names):,} of them"
        lines.append((printable(name), use, remark))
    present = int(history.is_present.sum())
    missing = int(history.ages[rows.last_cells].sum()) + len(rows.names) - present
    lines.append(
        (printable(layout.target), "target", f"{present:,} values" + f", and {missing:,} steps without" * bool(missing))
    )
    untimed = [] if layout.time else ["There is no column of times, so the rows are taken as steps in their order."]
    return "\n".join([*table.notes, *untimed, aligned(lines, "<<<")])


def model_text(model: WindowModel) -> str:
    season = model.base.smoothing.season
    parts = [f"a season of {season} steps" if season > 1 else "no season", f"{model.windowing.lags} lags"]
    parts += ["logarithms"] * bool(model.base.floor)
    return f"The model is {'linear, with networks for the rest' if model.networks else 'linear'}: {', '.join(parts)}."


def scores_text(scores: dict[str, Any]) -> str:
    names = {"": "the forecaster", "last_value_": "the last value", "last_season_": "the last season"}
    lines = [(name, short(scores[f"{key}rmse"]), short(scores[f"{key}mae"])) for key, name in names.items()]
    best = min(("last_value_", "last_season_"), key=lambda key: scores[f"{key}rmse"])
    own, other = scores["rmse"], scores[f"{best}rmse"]
    verdict = f"The forecaster shows no gain over {names[best]}" + (
        " beyond what luck can give." if own < other else "."
    )
    if own < (1 - _LEAST_GAIN - _LUCK * (scores["horizon"] / scores["origins"]) ** 0.5) * other:
        verdict = f"Its RMSE is {1 - own / other:.0%} below that of {names[best]}."
    elif own > other:
        verdict = f"The forecaster shows no gain, and loses to {names[best]}: repeating that would have been better."
    return f"Backtest from {scores['origins']:,} origins:\n{aligned([('', 'rmse', 'mae'), *lines], '<>>')}\n{verdict}"
