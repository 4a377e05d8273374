"""Which effort a fit gets when it names none."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl
from sklearn.metrics import r2_score

import encogpy as eg
from encogpy.nn.bundle import provenance_of
from encogpy.sklearn import MLPRegressor
from encogpy.tabular.default_effort import settle_settings
from encogpy.tabular.retraining import stored_request

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.uniform(-1, 1, (60, 2)), columns=["a", "b"])
TABLE = X.assign(y=np.sin(3 * X.a) + X.b + RANDOM.normal(0, 0.3, 60))
TINY = {"hidden": 3, "iterations": 2, "device": "numpy"}
FIT = "fit table.csv --target y --hidden 3 --iterations 2 --device numpy"
NEEDING_PLAIN_NETWORKS = [
    *(({"method": name}, f"not {name}") for name in ("irprop+", "rprop-", "scg", "lm")),
    *(({"engine": name}, f"the {name} engine") for name in ("general", "fused_cpu", "fused_gpu", "fused_tensor")),
    ({"activation": ["relu", "tanh"]}, "an activation for each"),
]


def effort_of(model):
    return provenance_of(model).settings["effort"]


@pytest.fixture(scope="module")
def model():
    return eg.fit(TABLE, "y", ensemble=1, verbose=False, **TINY)


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"effort": None},
        {"method": "backprop"},
        {"engine": "layered"},
        {"engine": "numpy"},
        {"precision": "float64"},
        {"activation": ["relu", "tanh"], "hidden": (4, 4)},
    ],
    ids=str,
)
def test_the_default_is_good(request_):
    assert settle_settings(request_, pytest.fail).effort == "good"


@pytest.mark.parametrize(("request_", "reason"), NEEDING_PLAIN_NETWORKS, ids=str)
def test_only_an_effort_that_is_left_out_gives_way_to_plain_networks(request_, reason):
    said = []
    assert settle_settings(request_, said.append).effort == "quick"
    assert reason in said[0]
    assert settle_settings(request_ | {"effort": "quick"}, pytest.fail).effort == "quick"
    for effort in ("good", "best"):
        with pytest.raises(eg.OptionError, match=f"effort='{effort}' .* leave effort out"):
            settle_settings(request_ | {"effort": effort}, pytest.fail)


def test_the_plain_networks_are_those_of_quick(model, capsys):
    expected = eg.fit(TABLE, "y", effort="quick", method="scg", ensemble=1, verbose=False, **TINY)
    assert_array_equal(eg.fit(TABLE, "y", method="scg", ensemble=1, **TINY).weights, expected.weights)
    assert "Training plain networks" in capsys.readouterr().err
    assert_array_equal(model.refit(TABLE, method="scg", device="numpy", verbose=False).weights, expected.weights)
    assert effort_of(model.refit(TABLE, device="numpy", verbose=False)) == "good"


def test_an_ensemble_of_one_is_one_network_that_a_trainer_takes(model):
    assert (effort_of(model), len(model), model.weights.ndim) == ("good", 1, 1)
    assert np.isfinite(eg.Trainer(model.copy(), eg.Dataset(X, TABLE.y), device="numpy").iterate())


@pytest.mark.parametrize("suffix", [".eg", ".net"])
def test_encog_and_fann_get_one_plain_network(suffix, model, command):
    TABLE.to_csv("table.csv", index=False)
    assert f"which new{suffix} cannot hold" in command(f"{FIT} -o new{suffix}").err
    expected = eg.fit(TABLE, "y", effort="quick", ensemble=1, verbose=False, **TINY).predict(X)
    command(f"{FIT} --ensemble 2 -o default.h5")
    command(f"refit default.h5 table.csv --device numpy -o again{suffix}")
    for name in ("new", "again"):
        assert_allclose(eg.load(name + suffix).predict(X.to_numpy()), expected, atol=1e-6)
    assert "leave --effort out" in command(f"{FIT} --effort good -o never{suffix}", status=2).err
    with pytest.raises(eg.ModelFileError, match="fit with effort='quick' and ensemble=1"):
        eg.save(model, f"never{suffix}")


@pytest.mark.parametrize(
    ("flag", "method", "effort"), [("--max-step", "irprop+", "quick"), ("--learning-rate", "adam", "good")]
)
def test_a_methods_flag_alone_picks_the_method_that_has_it(flag, method, effort, command):
    TABLE.to_csv("table.csv", index=False)
    command(f"{FIT} --ensemble 1 {flag} 0.5 -o model.h5")
    settings = provenance_of(eg.load("model.h5")).settings
    assert (settings["method"]["name"], settings["effort"]) == (method, effort)


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_what_was_made_with_the_earlier_default_stays_quick(release, command):
    folder = DATA / "releases" / release
    pickles = pickle.loads((folder / "objects.pickle").read_bytes())
    assert pickle.loads(pickles["MLPRegressor"]).get_params()["effort"] == "quick"
    assert stored_request(pickle.loads(pickles["regression"]))["effort"] == "quick"
    assert stored_request(eg.load(folder / "ensemble.h5"))["effort"] == "quick"
    command(f"train {folder / 'unfinished-fit.h5'} {DATA / 'plants.csv'} -o finished.h5 --device numpy")
    assert effort_of(eg.load("finished.h5")) == "quick"


def test_the_estimators_settle_the_effort_as_fit_does():
    estimator = MLPRegressor(3, max_iter=2, ensemble=2, random_state=0, device="numpy")
    assert effort_of(estimator.fit(X, TABLE.y).model_) == "good"
    assert effort_of(estimator.set_params(solver="lm").fit(X, TABLE.y).model_) == "quick"
    # The effort was never named, so another solver does not count as a change of it.
    estimator.set_params(solver="adam", warm_start=True).fit(X, TABLE.y)
    with pytest.raises(eg.OptionError, match="not lm"):
        estimator.set_params(solver="lm", effort="good", warm_start=False).fit(X, TABLE.y)


@needs_opencl
@pytest.mark.sweep
def test_a_fit_with_no_options_uses_dates_and_survives_an_outlier():
    def sales(rows, seed):
        random = np.random.default_rng(seed)
        days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(700, size=rows), "D")
        price = random.uniform(0, 6, rows)
        sold = 2 * np.sin(price) + 3 * (days.day_of_week > 4) + random.normal(0, 0.2, rows)
        return pd.DataFrame({"day": days, "price": price, "sold": sold})

    table, fresh = sales(500, 0), sales(300, 1)
    table.loc[5, "price"] = 9999
    assert r2_score(fresh.sold, eg.fit(table, "sold", verbose=False).predict(fresh)) > 0.9
