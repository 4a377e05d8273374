"""What a forecaster learns, and that it never sees ahead."""

import io
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from places import needs_opencl

import encogpy as eg

SERIES = ROOT.parent / "shared" / "data" / "series"


def fit(table, horizon=7, **options):
    return eg.fit_forecaster(table, "y", horizon, **{"verbose": False, "device": "numpy"} | options)


def daily(values, **columns):
    return pd.DataFrame({"day": pd.date_range("2021-01-01", periods=len(values)), "y": values, **columns})


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def rmse(forecast, truth):
    return np.sqrt(np.mean((np.asarray(forecast) - np.asarray(truth)) ** 2))


def shops(count, steps=90):
    random = np.random.default_rng(0)
    offer, phases = random.random((count, steps)) < 0.15, 6 * random.random((count, 1))
    logarithms = random.normal(4, 2, (count, 1)) + 0.3 * np.sin(np.arange(steps) * 2 * np.pi / 7 + phases) + 0.5 * offer
    sales = np.exp(logarithms + random.normal(0, 0.03, (count, steps)))
    return pd.concat(daily(sales[i], offer=np.where(offer[i], "yes", "no"), shop=f"0{i}") for i in range(count))


def test_a_trend_and_a_growing_season_go_on_beyond_the_training_range():
    months = np.arange(240)
    truth = np.exp(0.02 * months) * (10 + 3 * np.sin(months * 2 * np.pi / 12))
    table = pd.DataFrame(
        {"month": pd.date_range("2000", periods=240, freq="MS"), "y": truth * np.exp(0.01 * noise(240))}
    )
    forecaster = fit(table[:100], 12)
    for end in (100, 228):
        found = forecaster.forecast(table[:end], interval=0.9)
        assert list(found) == ["month", "y", "y_low", "y_high"]
        assert found.month.tolist() == table.month[end : end + 12].tolist()
        assert_allclose(found.y, truth[end : end + 12], rtol=0.04)
    assert forecaster.scores["rmse"] < 0.2 * forecaster.scores["last_season_rmse"]


def test_a_season_that_no_calendar_has_is_found():
    pattern = np.resize(noise(11, 1), 211)
    table = pd.DataFrame({"t": np.arange(211) * 5, "y": pattern + 0.1 * noise(211)})
    forecaster = fit(table[:200], 11)
    assert forecaster.scores["season"] == 11
    assert rmse(forecaster.forecast(table[:200]).y, pattern[200:]) < 0.1


@needs_opencl
def test_networks_learn_what_is_not_linear_and_are_saved(tmp_path):
    values = [0.3]
    for _ in range(1200):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    forecaster = fit(table := daily(values), 1, lags=2, device="auto")
    assert forecaster.scores["rmse"] < 0.2 * np.std(values)
    eg.save(forecaster, tmp_path / "model.h5")
    assert_frame_equal(eg.load(tmp_path / "model.h5").forecast(table), forecaster.forecast(table))


def test_nothing_after_an_origin_reaches_what_is_forecast_from_it():
    table = shops(2).assign(weather=noise(180))
    table.iloc[[20, 71, 150], 1] = np.nan
    origin = pd.Timestamp("2021-03-15")
    later = table.day > origin
    changed = table.assign(y=table.y.mask(later, -5 * table.y), weather=table.weather.mask(later, 9.0))

    def tested(rows):
        found = fit(rows, series="shop", known="offer").backtest
        return found.forecast[found.origin <= origin]

    assert len(tested(table)) > 20
    assert_allclose(tested(changed), tested(table), rtol=1e-8)
    forecaster = fit(table[~later], series="shop", known="offer")
    assert_frame_equal(*(forecaster.forecast(table[~later], future) for future in (table, changed)))


def test_the_baselines_are_those_of_the_same_origins():
    values = noise(90).cumsum()
    scores, origins = fit(daily(values), 9).scores, np.arange(59, 89)[:, None]
    truth = np.append(values, np.full(9, np.nan))[origins + np.arange(1, 10)]
    assert scores["origins"] == 30
    for name, repeated in (("value", values[origins]), ("season", values[origins - 6 + np.arange(9) % 7])):
        assert scores[f"last_{name}_rmse"] == pytest.approx(np.sqrt(np.nanmean((repeated - truth) ** 2)))


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_shows_no_gain(seed, capsys):
    scores = fit(daily(noise(450, seed).cumsum()), verbose=True).scores
    assert 0.95 < scores["rmse"] / scores["last_value_rmse"] < 1.1
    assert "shows no gain" in capsys.readouterr().err


def test_intervals_cover_each_step_and_widen_as_a_random_walks_do():
    walks = pd.concat(daily(noise(60, walk).cumsum() * (1 + walk % 5), id=walk) for walk in range(300))
    is_past = walks.day < "2021-02-21"
    forecaster = fit(walks[is_past & (walks.id < 10)], 9, series="id")
    found = forecaster.forecast(walks[is_past], interval=0.9)
    covered = walks.y[~is_past].reset_index(drop=True).between(found.y_low, found.y_high).groupby(found.day).mean()
    assert covered.between(0.82, 0.96).all()
    widths = (found.y_high - found.y_low).groupby(found.day).mean()
    assert widths.iloc[-1] / widths.iloc[0] == pytest.approx(3, rel=0.25)


def test_many_series_and_a_known_input_share_one_model():
    table = shops(7)
    history, future = table[table.day < "2021-03-25"], table[table.day >= "2021-03-25"]
    forecaster = fit(history[history.shop != "06"].sample(frac=1, random_state=0), series="shop", known="offer")
    found = forecaster.forecast(history, future.drop(columns="y")[::-1])
    assert list(found) == ["shop", "day", "y"]
    assert found.shop.tolist() == future.shop.tolist()
    assert rmse(np.log(found.y), np.log(future.y)) < 0.05
    assert_frame_equal(forecaster.forecast(pd.concat([history, future.assign(y=np.nan)])), found)
    assert_frame_equal(forecaster.forecast(history, future[["shop", "offer"]]), found)
    assert_allclose(forecaster.forecast(history[history.shop == "03"], future).y, found.y[found.shop == "03"])
    for lacking in (None, future[:-1], future.assign(offer=future.offer.mask(future.day == "2021-03-31"))):
        with pytest.raises(eg.DataError, match="needs 'offer' for each of its 7 steps, and lacks it for 2021-03-"):
            forecaster.forecast(history, lacking)


def test_a_column_that_leads_the_target_is_used_by_its_past():
    leader = noise(404, 1)
    table = daily(3 * leader[:-4] + 0.1 * noise(400), leader=leader[4:])
    assert fit(table, 3).scores["rmse"] < 0.1 * fit(table, 3, ignore="leader").scores["rmse"]


@pytest.mark.parametrize(
    "values", [np.zeros(40), np.full(40, 7.0), np.arange(40) * 1e200, np.arange(40) * 1e-100, 1e9 + np.arange(40)]
)
def test_constants_and_lines_of_any_size(values):
    found = fit(daily(values[:36]), 4).forecast(daily(values[:36]), interval=0.5)
    assert_allclose(found.y - values[0], values[36:] - values[0], rtol=0.02, atol=1e-9 * values[0])


def test_counts_are_not_forecast_below_zero():
    table = daily(np.random.default_rng(0).poisson(0.3, 200))
    assert fit(table).forecast(table, interval=0.9).y_low.min() == 0


def test_it_is_saved_pickled_and_refused_where_a_network_is_needed(command):
    table = shops(2).assign(weather=noise(180))
    history, forecaster = (
        table[table.day < "2021-03-25"],
        fit(table[table.day < "2021-03-01"], series="shop", known="offer"),
    )
    eg.save(forecaster, "model.h5")
    for restored in (eg.load("model.h5"), pickle.loads(pickle.dumps(forecaster))):
        assert restored.scores == forecaster.scores
        assert_frame_equal(restored.forecast(history, table, 0.8), forecaster.forecast(history, table, 0.8))
    assert "step: 1 day" in command("info model.h5").out
    assert "holds a forecaster" in command("predict model.h5 rows.csv", 2).err
    with pytest.raises(eg.ModelFileError, match="saved as HDF5"):
        eg.save(forecaster, "model.onnx")
    with h5py.File("model.h5", "r+") as file:
        linear = file.pop("forecaster/linear")[1:]
        file["forecaster/linear"] = linear
    with pytest.raises(eg.ModelFileError, match="linear has shape"):
        eg.load("model.h5")


def test_the_command_forecasts_saves_and_draws(command, tmp_path):
    table = shops(2)
    (history := table[table.day < "2021-03-25"]).to_csv("sales.csv", index=False, sep=";", decimal=",")
    table.drop(columns="y").to_csv("offers.csv", index=False)
    both = "--future offers.csv --interval 0.9"
    out, err = command(
        f"forecast sales.csv --target y --horizon 7 --series shop --known offer {both} --save m.h5 --plot p.png"
    )
    assert "below that of the last season" in err
    assert (tmp_path / "p.png").stat().st_size > 10_000
    assert out.splitlines()[1].startswith("00,2021-03-25,")
    expected = fit(history, series="shop", known="offer").forecast(history, table, 0.9)
    assert_allclose(pd.read_csv(io.StringIO(out)).iloc[:, 2:], expected.iloc[:, 2:], rtol=1e-6)
    assert command(f"forecast sales.csv --model m.h5 {both}").out == out
    assert "knows its columns" in command("forecast sales.csv --model m.h5 --horizon 3", 2).err


def test_fit_points_to_forecasts_and_shows_the_last_value(command):
    (table := daily(noise(100).cumsum(), other=noise(100, 1))).to_csv("walk.csv", index=False)
    assert "encogpy forecast" in command("fit walk.csv --target y --ignore other --effort quick -o m.h5", 2).err
    out = command("fit walk.csv --target y --split time --effort quick --iterations 5 --device numpy -o m.h5").out
    assert f"last value has the rmse {rmse(table.y[79:99], table.y[80:]):.4g}. That beats the model" in out


@pytest.mark.skipif(not SERIES.exists(), reason="the real series are not part of this project")
@pytest.mark.parametrize(("name", "horizon"), [("airline", 12), ("births", 7), ("champagne", 12)])
def test_no_real_series_is_worse_than_both_baselines(name, horizon):
    scores = eg.fit_forecaster(
        path := SERIES / f"{name}.csv", pd.read_csv(path).columns[1], horizon, verbose=False
    ).scores
    assert scores["rmse"] < max(scores["last_value_rmse"], scores["last_season_rmse"])


def test_a_known_input_may_act_in_a_curve():
    warmth = noise(400, 1)
    assert fit(daily(10 * warmth**2 + noise(400), warmth=warmth), known="warmth").scores["rmse"] < 3


def test_a_steep_trend_is_not_taken_for_a_part_of_the_season():
    assert fit(daily(3 * np.arange(42) - 50 + np.resize(10 * noise(7), 42) + noise(42))).scores["rmse"] < 1.6
