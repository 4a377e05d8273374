"""The efforts "good" and "best": what they learn, how honest their scores are, and what their models can do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close, straying, swept
from numpy.testing import assert_array_equal
from places import needs_opencl
from sklearn.metrics import r2_score

import encogpy as eg
from encogpy.nn.encoders.thresholds import threshold_edges
from encogpy.nn.ensemble import weights_of
from encogpy.tabular.learning.portfolio import BEST, GOOD, TableSize
from encogpy.tabular.learning.runner import Runner

pytestmark = needs_opencl
# For what does not depend on the recipes' size.
SMALL = {"hidden": 16, "iterations": 12, "batch_size": 32}


def fit(table, effort="good", **options):
    return eg.fit(table, "y", effort=effort, verbose=False, **options)


def r2(model, fresh):
    return r2_score(fresh["y"], model.predict(fresh.drop(columns="y")))


def linear(rows, columns=2, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=2 * table["x0"] + table["x1"] + random.normal(0, 0.2, rows))


def noise(rows, seed=0, share=0.5):
    return linear(rows, 6, seed).assign(y=np.random.default_rng([seed, 1]).random(rows) < share)


def test_far_outliers_are_coped_with_or_named():
    table = linear(500)
    table.loc[:1, "x0"] = 99999
    assert r2(fit(table, ensemble=2), linear(2000, seed=1)) > 0.95
    with pytest.warns(eg.EncogWarning, match="outliers in 'x0'"):
        fit(table, "quick", iterations=1, device="numpy")


@pytest.mark.sweep
def test_two_useful_columns_among_three_hundred():
    model = fit(linear(200, 300))
    with pytest.warns(eg.EncogWarning, match="outside the training range"):
        assert r2(model, linear(2000, 300, seed=1)) > 0.9


@pytest.mark.sweep
def test_two_spirals():
    def spirals(steps):
        points = (104 - steps) / 16 * np.exp(1j * np.pi * steps / 16)
        points = np.append(points, -points)
        return pd.DataFrame({"a": points.real, "b": points.imag, "y": np.repeat(["one", "other"], len(steps))})

    between = spirals(np.arange(96) + 0.5)
    assert np.mean(fit(spirals(np.arange(97))).predict_labels(between) == between["y"]) > 0.85


def test_quick_says_what_it_cannot_do(command):
    table = linear(40, 30).assign(day=pd.date_range("2024-01-01", periods=40), y=np.arange(40) % 4)
    table.to_csv("table.csv", index=False)
    notes = command("fit table.csv --target y --effort quick --iterations 1 --device numpy -o model.h5").err
    for words in ("--task regression", "30 columns for 40 rows", "'day' needs it for its dates"):
        assert words in notes
    assert eg.load("model.h5").embedding is None


@pytest.mark.parametrize("effort", ["quick", "good"])
def test_copied_rows_do_not_flatter_the_score(effort):
    table = noise(600, share=0.15)
    copied = pd.concat([table, *[table[table["y"]]] * 4]).sample(frac=1, random_state=0)
    options = {"iterations": 100, "device": "numpy"} if effort == "quick" else {**SMALL, "iterations": 40}
    assert fit(copied, effort, **options).scores["roc_auc"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("effort", "split"), swept([("best", "random"), ("best", "time"), ("good", "random")], 2))
def test_choosing_a_recipe_and_an_epoch_does_not_flatter_the_score(effort, split):
    scores = [fit(noise(150, seed), effort, split=split, **SMALL).scores["roc_auc"] for seed in range(12)]
    assert np.mean(scores) < 0.5 + 2 * np.std(scores) / np.sqrt(len(scores))


@pytest.mark.parametrize("effort", ["good", "best"])
@straying
def test_intervals_cover_their_level(effort):
    fresh = linear(5000, seed=1)
    low, high = fit(linear(1000), effort, **SMALL).predict_interval(fresh, 0.9)
    assert 0.88 < np.mean((low[:, 0] <= fresh["y"]) & (fresh["y"] <= high[:, 0])) < 0.95


def bookings(rows, seed):
    hours = np.random.default_rng(seed).integers(3 * 365 * 24, size=rows)
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, unit="h")
    y = hours / 2e4 + np.sin(when.day_of_year / 58.1) + (when.day_of_week >= 5) + np.cos(when.hour * np.pi / 12)
    return pd.DataFrame({"when": when, "y": y})


def test_dates_give_a_trend_and_cycles_however_they_are_written():
    model, fresh = fit(bookings(2000, 0), **SMALL), bookings(500, 1)
    assert r2(model, fresh) > 0.97
    for form in ("%Y-%m-%dT%H:%M:%S", "%d %b %Y %I:%M %p"):
        written = fresh.assign(when=fresh["when"].dt.strftime(form))
        assert_close(model.predict(written), model.predict(fresh), 1e-6)
    # The calendar repeats after 400 years, and the trend has stopped after four times its span.
    later = pd.DataFrame({"when": ["2040-05-06 07:00", "2440-05-06 07:00"]})
    assert_close(*model.predict(later), 1e-6)


def test_a_date_that_reads_two_ways_is_read_as_in_training_or_refused():
    table = bookings(300, 0)
    question = pd.DataFrame({"when": ["03/04/2022 10:00"]})
    day_first = fit(table.assign(when=table["when"].dt.strftime("%d/%m/%Y %H:%M")), **SMALL)
    assert day_first.predict(question) == day_first.predict(pd.DataFrame({"when": ["2022-04-03 10:00"]}))
    model = fit(table, **SMALL)
    with pytest.raises(eg.DataError, match="day or the month first"):
        model.predict(question)
    assert_close(
        *(model.predict({"when": dates}) for dates in (["03/04/2022", "13/04/2022"], ["2022-04-03", "2022-04-13"])),
        1e-12,
    )


@pytest.mark.parametrize("effect", [1, 0])
def test_labels_with_many_levels_are_used_and_leak_nothing(effect):
    def sales(rows, seed):
        random = np.random.default_rng(seed)
        shops = random.permutation(rows) % 1000
        y = effect * np.random.default_rng(9).normal(size=1000)[shops] + random.normal(0, 0.5, rows)
        return pd.DataFrame({"shop": [f"shop {shop}x" for shop in shops], "y": y})

    model = fit(sales(10_000, 0), hidden=16, iterations=5)
    # At best 1 - 0.25 / 1.25, less the error of a mean of ten rows.
    assert r2(model, sales(10_000, 1)) == pytest.approx(0.78 * effect, abs=0.02)
    assert model.scores["r2"] == pytest.approx(0.78 * effect, abs=0.02)


def test_a_threshold_gets_its_own_edges_and_noise_gets_none():
    random = np.random.default_rng(0)
    values, scatter = random.permutation(2000).astype(float), random.normal(size=(2000, 2))
    jumps = np.column_stack([values > 30, values > 1234])
    values[values % 100 == 7] = np.nan
    assert threshold_edges(values, jumps + 0.01 * scatter).tolist() == [30, 31, 1234, 1235]
    assert not any(len(threshold_edges(random.permutation(values), scatter)) for _ in range(100))


@pytest.mark.parametrize("template", [*GOOD, *BEST], ids=lambda template: template.name)
def test_ten_times_the_rows_are_at_most_ten_times_the_work(template):
    work = [rows * template.recipe_for(TableSize(rows, 20)).stop.iterations for rows in 10 ** np.arange(3, 9)]
    assert np.all(np.divide(work[1:], work[:-1]) <= 10)


def test_the_new_models_work_everywhere(command):
    table = linear(300).assign(when=bookings(300, 0)["when"], shop=[f"shop {row % 3}" for row in range(300)])
    table.loc[::10, "x1"] = np.nan
    table.to_csv("table.csv", index=False)
    line = "fit table.csv --target y --effort best --hidden 16 --iterations 12 --batch-size 32 --ensemble 3"
    notes = command(f"{line} --plot fit.png -o model.h5").err
    assert "The model mixes" in notes
    model, complete = eg.load("model.h5"), table.dropna()
    assert_array_equal(weights_of(model), weights_of(fit(table, "best", ensemble=3, **SMALL)))
    expected = model.predict(complete)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(complete), expected)
    assert_close(eg.predict(model, complete), expected, 1e-5)
    squares = [(net.predict(complete) - expected) ** 2 for net in model]
    weights = np.repeat(model.networks.proportions, 3)
    assert_close(model.predict_spread(complete), np.sqrt(np.average(squares, 0, weights)), 1e-9)
    above, below = (model.predict(complete.assign(x0=complete["x0"] + step)) for step in (1e-7, -1e-7))
    assert np.median(np.abs(model.jacobian(complete)[..., 0] - (above - below) / 2e-7)) < 1e-6

    assert "3 networks  15-16-1" in command("info model.h5").out
    assert command("evaluate model.h5 table.csv --importance").out.split("importance[")[1].startswith("x0]")
    assert len(command("predict model.h5 table.csv --spread --interval 0.9").out.splitlines()) == 301
    command("convert model.h5 copy.h5")
    assert_array_equal(eg.load("copy.h5").predict(complete), expected)
    with pytest.raises(eg.ModelFileError, match="no embedding"):
        eg.save(model[0], "model.eg")
    command("train model.h5 table.csv --iterations 3 --no-early-stopping -o trained.h5")
    assert not np.array_equal(weights_of(eg.load("trained.h5")), weights_of(model))
    trainer = eg.EnsembleTrainer(model, model.encoding.dataset(table))
    assert np.all(trainer.iterate() > trainer.iterate(30))


@pytest.mark.parametrize(
    ("options", "words"), [({"effort": "most"}, "effort"), ({"method": "scg"}, "a method with a learning rate")]
)
def test_refusals(options, words):
    with pytest.raises(eg.OptionError, match=words):
        fit(linear(50), **options)


def test_work_that_the_host_does_ahead_changes_no_weight(monkeypatch):
    table, models = linear(200), []
    for is_idle in (False, True):
        monkeypatch.setattr(Runner, "leaves_host_idle", is_idle)
        models.append(fit(table, iterations=3))
    assert_array_equal(*(model.predict(table) for model in models))
    assert models[0].scores == models[1].scores


def test_a_direction_holds_beside_a_label_of_many_levels():
    table = linear(900)
    table.insert(0, "town", [f"town {row % 260}" for row in range(900)])
    model = fit(table.assign(y=table["x0"] + np.sin(3 * table["x0"])), monotonic={"x0": 1}, **SMALL)
    along = model.predict(table.iloc[[0] * 101].assign(x0=np.linspace(-2, 2, 101)))[:, 0]
    assert np.diff(along).min() >= 0
    assert along[-1] - along[0] > 2
