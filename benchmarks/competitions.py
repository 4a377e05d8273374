"""Score `fit_forecaster` on forecasting competitions, and on a retailer's weekly sales.

Each CSV file of the folder has the columns `series`, `step`, `value` and `is_test`, and a name that ends in its step,
such as `m3_monthly`. One forecaster is fitted to the rows that are not tests, and forecasts the others.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import encogpy as eg

# The unit of NumPy's dates, the units in a step, and the season by which MASE divides.
STEPS = {
    "yearly": ("Y", 1, 1),
    "quarterly": ("M", 3, 4),
    "monthly": ("M", 1, 12),
    "weekly": ("D", 7, 1),
    "daily": ("D", 1, 1),
    "hourly": ("h", 1, 24),
}
JUICE_ORIGINS, JUICE_HORIZON = (136, 144, 152), 8


def score_competition(path: Path) -> str:
    """A row of the table. The files have no dates, so all the series are taken to end together."""
    name = path.name.split(".")[0]
    unit, size, season = STEPS[name.rpartition("_")[2]]
    table = pd.read_csv(path)
    steps_left = table.groupby("series").step.transform("max") - table.step
    table["time"] = (np.datetime64("2020", unit) - size * steps_left.to_numpy()).astype("datetime64[s]")
    train, test = (table.loc[table.is_test == is_test, ["series", "time", "value"]] for is_test in (0, 1))
    horizon = len(test) // test.series.nunique()

    started, processor = time.perf_counter(), time.process_time()
    forecaster = eg.fit_forecaster(train, "value", horizon, series="series", verbose=False)
    seconds, processor = time.perf_counter() - started, time.process_time() - processor
    found = test.merge(forecaster.forecast(train, interval=0.9), on=["series", "time"], suffixes=("", "_forecast"))
    assert len(found) == len(test)
    changes = train.groupby("series").value.diff(season).abs().groupby(train.series).mean()
    mase = (found.value - found.value_forecast).abs().groupby(found.series).mean() / changes
    even, odd = (mase[train.series.unique()[first::2]].mean() for first in (0, 1))
    covered = found.value.between(found.value_low, found.value_high).mean()
    return (
        f"| {name} | {len(mase):,} | {mase.mean():.3f} | {even:.3f} | {odd:.3f} | {covered:.1%} "
        f"| {seconds:.0f} | {processor:.0f} |"
    )


def score_juice(path: Path) -> str:
    """Fit up to the first origin, and forecast from each. A week with no row repeats the last one's known inputs."""
    table = pd.read_csv(path)
    table["item"] = table.pop("store").astype(str) + " " + table.pop("brand").astype(str)
    weeks = pd.MultiIndex.from_product([table.item.unique(), range(table.week.min(), table.week.max() + 1)])
    plans = table.set_index(["item", "week"]).drop(columns="units").reindex(weeks).groupby(level=0).ffill()
    plans = plans.rename_axis(["item", "week"]).reset_index().dropna()
    options = {"time": "week", "series": "item", "known": ["price", "deal", "feat"], "verbose": False}
    forecaster = eg.fit_forecaster(table[table.week <= JUICE_ORIGINS[0]], "units", JUICE_HORIZON, **options)
    each = [forecaster.forecast(table[table.week <= week], plans[plans.week > week]) for week in JUICE_ORIGINS]
    found = table.merge(pd.concat(each), on=["item", "week"], suffixes=("", "_forecast"))
    rmse = np.sqrt(np.mean((found.units - found.units_forecast) ** 2))
    totals = found.loc[found.feat > 0, ["units_forecast", "units"]].sum()
    return f"Juice: RMSE {rmse:,.0f}, and {totals.units_forecast / totals.units:.3f} of the total in advertised weeks."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--juice", type=Path, help="the orangeJuice table of R's bayesm, as a CSV file")
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        if arguments.folder:
            print("| Set | Series | MASE | Even series | Odd series | Covered | Seconds | CPU seconds |")
            print("|---" * 8 + "|")
            for path in sorted(arguments.folder.glob("*.csv*")):
                print(score_competition(path), flush=True)
        if arguments.juice:
            print(score_juice(arguments.juice))
