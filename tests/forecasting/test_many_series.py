"""The networks that many series share, and the scores of a backtest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from places import needs_opencl

import encogpy as eg

SHOPS, STEPS, HORIZON = 20, 64, 3
OPTIONS = {"time": "t", "series": "shop", "verbose": False}


def reverting_shops(seed=0):
    """Each overshoots its own level and comes back, which no smoother expects. Offers add to that."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(SHOPS, STEPS))
    for step in range(1, STEPS):
        values[:, step] += 4 * np.tanh(-values[:, step - 1] / 2) * (step % 16 > 0)
    offers = random.random((SHOPS, STEPS)) < 0.4
    shop, t = np.divmod(np.arange(SHOPS * STEPS), STEPS)
    return pd.DataFrame({"shop": shop, "t": t, "offer": offers.ravel(), "y": (30 + values + 5 * offers).ravel() + shop})


@needs_opencl
def test_shared_networks_never_see_ahead_and_are_saved(tmp_path):
    table, origin = reverting_shops(), 52
    changed = table.assign(y=table.y.mask(table.t > origin, 3 * table.y))
    forecaster, other = (eg.fit_forecaster(rows, "y", HORIZON, known="offer", **OPTIONS) for rows in (table, changed))
    assert forecaster._model.pools
    assert forecaster._model.response
    assert forecaster.scores["rmse"] < 0.8 * forecaster.scores["mean_rmse"]
    early = forecaster.backtest.origin <= origin
    assert early.any()
    assert_allclose(other.backtest.forecast[early], forecaster.backtest.forecast[early], rtol=1e-8)

    eg.save(forecaster, tmp_path / "shops.h5")
    history, future = table[table.t <= origin], table[table.t > origin].drop(columns="y")
    assert_frame_equal(*(each.forecast(history, future, 0.9) for each in (forecaster, eg.load(tmp_path / "shops.h5"))))


def test_scores_follow_from_the_backtest():
    table = reverting_shops().query("shop < 3").drop(columns="offer")
    forecaster = eg.fit_forecaster(table, "y", HORIZON, device="numpy", **OPTIONS)
    tested, scores = forecaster.backtest, forecaster.scores
    assert (tested.t == tested.origin + tested.ahead).all()
    assert_allclose(tested.y, tested[["shop", "t"]].merge(table).y)

    errors, by_shop = (tested.forecast - tested.y).abs(), tested.groupby("shop")
    changes = table.groupby("shop").y.diff(scores["season"]).abs().groupby(table.shop).mean()
    expected = {
        "mase": errors.groupby(tested.shop).mean() / changes,
        "wape": errors.groupby(tested.shop).sum() / by_shop.y.sum(),
        "total_ratio": by_shop.forecast.sum() / by_shop.y.sum(),
    }
    for name, values in expected.items():
        assert_allclose(forecaster.scores_by_series[name], values)
    assert scores["mase"] == pytest.approx(expected["mase"].mean())
    assert scores["wape"] == pytest.approx(errors.sum() / tested.y.sum())
    assert scores["total_ratio"] == pytest.approx(tested.forecast.sum() / tested.y.sum())
    means = table.groupby("shop").y.expanding().mean().to_numpy().reshape(3, STEPS)[tested.shop, tested.origin]
    assert scores["mean_mae"] == pytest.approx(np.mean(np.abs(means - tested.y)))
