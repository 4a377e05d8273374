"""`Forecaster.report`, and the summary that a notebook shows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from encogpy.forecasting.backtest_tables import BacktestTables, Columns
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.report import verdict_on
from encogpy.forecasting.scores import BASELINES
from encogpy.support.arrays import Floats
from encogpy.support.paths import PathLike
from encogpy.tables.frames import texts_of_times
from encogpy.tabular.insight.canvas import Panel, shortened
from encogpy.tabular.report import short
from encogpy.tabular.reporting.notebook import as_html
from encogpy.tabular.reporting.page import Grid, Picture, Section, write_page
from encogpy.tabular.reporting.wording import in_a_list, percent, quoted

LEVEL = 0.9
_MOST_ROWS, _MOST_SERIES = 24, 15
_SCORES = {
    "mae": "Average error",
    "rmse": "Large misses counting more",
    "wape": "Error in percent",
    "total_ratio": "Total over actual",
}


class Outlook(NamedTuple):
    """A forecast's columns, and a picture of each of its first series."""

    columns: Columns
    panels: list[Panel]


def _cell_of(score: str, value: float) -> str:
    return "" if np.isnan(value) else percent(value) if score in ("wape", "total_ratio") else short(value)


def _title_of(layout: Layout) -> str:
    return f"Forecasting {quoted(layout.target)}"


def _horizon_of(layout: Layout, scores: Mapping[str, Any]) -> str:
    steps = f"{scores['horizon']:,} step{'s' * (scores['horizon'] > 1)}"
    return steps if str(layout.clock) == "1" else f"{steps} of {layout.clock}"


def _headline_of(scores: dict[str, Any]) -> str:
    share = "" if np.isnan(scores["wape"]) else f", or {percent(scores['wape'])} of the actual values"
    verdict = verdict_on(scores, "error, with large misses counting more,")
    return f"In a test on the past, forecasts were off by {short(scores['mae'])} on average{share}. {verdict}"


def _scores_grid(scores: Mapping[str, Any]) -> Grid:
    names = {"": "The forecaster"} | {f"{prefix}_": f"Repeating {name}" for prefix, name in BASELINES.items()}
    rows = [(name, *(_cell_of(score, scores[prefix + score]) for score in _SCORES)) for prefix, name in names.items()]
    return Grid(("", *_SCORES.values()), rows)


def _with_all_scores(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Earlier releases stored fewer."""
    prefixes = ("", *(f"{prefix}_" for prefix in BASELINES))
    return {prefix + score: np.nan for prefix in prefixes for score in _SCORES} | dict(scores)


def summary_html(layout: Layout, scores: Mapping[str, Any]) -> str:
    """What is forecast, and the backtest's scores."""
    known = _with_all_scores(scores)
    lines = [f"It looks {_horizon_of(layout, known)} ahead.", _headline_of(known)]
    return as_html(_title_of(layout), lines, _scores_grid(known))


def write_report(
    path: PathLike, layout: Layout, scores: Mapping[str, Any], tables: BacktestTables | None, outlook: Outlook | str
) -> None:
    """A text in place of the `outlook` says why there is none."""
    known = _with_all_scores(scores)
    what = f"The forecaster predicts {quoted(layout.target)} for the next {_horizon_of(layout, known)}"
    what += f", for each {in_a_list(layout.series)}." if layout.series else "."
    what += f" It is told {in_a_list(layout.known)} in advance." if layout.known else ""
    how = (
        f"It was checked by a backtest: from {known['origins']:,} starting points late in the history, it forecast "
        "what came next from the earlier values alone."
    )
    baselines = "The baselines are simple rules. A forecaster is worth what it gains over the best of them."
    sections = [
        Section("What is forecast, and how it was checked", [what, how]),
        Section("The forecast", [outlook]) if isinstance(outlook, str) else _forecast_section(outlook),
        Section("How good it is", [baselines], [_scores_grid(known)]),
        *([_steps_section(tables)] if tables and known["horizon"] > 1 else []),
        *([_series_section(tables, len(layout.series))] if tables and layout.series else []),
    ]
    write_page(path, _title_of(layout), [_headline_of(known)], sections)


def _forecast_section(outlook: Outlook) -> Section:
    *places, (_, forecast), (_, low), (_, high) = outlook.columns
    texts = [[shortened(str(cell), 30) for cell in texts_of_times(values[:_MOST_ROWS])] for _, values in places]
    texts += [[short(value) for value in values[:_MOST_ROWS]] for values in (forecast, low, high)]
    caption = f"The first {_MOST_ROWS} of {len(forecast):,} forecasts" if len(forecast) > _MOST_ROWS else ""
    header = [*(shortened(name, 30) for name, _ in places), "Forecast", "Low", "High"]
    grid = Grid(header, list(zip(*texts, strict=True)), caption, range(len(places)))
    pictures = [Picture("The history and the forecast", panel, (9.6, 3.2)) for panel in outlook.panels]
    text = f"The true value should lie in the shaded band, between low and high, {percent(LEVEL)} of the time."
    return Section("The forecast", [text], [*pictures, grid])


def _steps_section(tables: BacktestTables) -> Section:
    *_, (_, ahead), (_, truth), (_, forecast) = tables.forecasts
    steps = np.unique(ahead)
    errors = np.bincount(ahead, np.abs(forecast - truth))[steps] / np.bincount(ahead)[steps]

    def by_step(axis: Any) -> None:
        axis.plot(steps, errors, marker="o" if len(steps) < 50 else None)
        axis.set(xlabel="steps ahead", ylabel="average error", ylim=(0, 1.1 * errors.max() or 1))
        axis.locator_params("x", integer=True)

    text = f"The average error is {short(errors[0])} at step {steps[0]}, and {short(errors[-1])} at step {steps[-1]}."
    return Section(
        "How the error changes with the distance", [text], [Picture("The error by steps ahead", by_step, (6, 3))]
    )


def _series_section(tables: BacktestTables, key_count: int) -> Section:
    keys = tables.scores[:key_count]
    scores: dict[str, Floats] = {name.rstrip("_"): values for name, values in tables.scores[key_count:]}
    worst = np.argsort(-np.nan_to_num(scores["mae"]), kind="stable")[:_MOST_SERIES]
    best_rule = np.min([scores[f"{prefix}_mae"] for prefix in BASELINES], axis=0)
    rows = [
        (
            *(shortened(str(values[place]), 30) for _, values in keys),
            *(_cell_of(score, scores[score][place]) for score in ("mae", "wape", "total_ratio")),
            _cell_of("mae", best_rule[place]),
        )
        for place in worst
    ]
    header = [*(shortened(name, 30) for name, _ in keys), _SCORES["mae"], _SCORES["wape"], _SCORES["total_ratio"]]
    text = f"These are the {len(worst)} of {len(best_rule):,} series with the largest errors."
    return Section("Errors by series", [text], [Grid([*header, "Best baseline's error"], rows, "", range(key_count))])
