"""The estimators, by scikit-learn's own checks and in its tools."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import needs_opencl
from sklearn import neural_network
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import encogpy as eg
from encogpy.sklearn import MLPClassifier, MLPRegressor

CHEAP = {"ensemble": 2, "max_iter": 12, "batch_size": 32}
QUICK = {"effort": "quick", "random_state": 0, "device": "numpy"}


# The checks provoke warnings on purpose.
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MLPRegressor(16, ensemble=2, max_iter=30, effort="quick"), MLPClassifier(16, **CHEAP)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MLPRegressor(16, **CHEAP)])
def test_scikit_learns_checks_of_a_mixed_regressor(estimator, check):
    check(estimator)


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([kind(effort=effort) for kind in (MLPRegressor, MLPClassifier) for effort in (None, "quick")])
def test_scikit_learns_checks_at_the_default_settings(estimator, check):
    check(estimator)


def test_a_regressor_that_levenberg_marquardt_wins_has_its_loss_and_iterations():
    x = np.random.default_rng(0).uniform(-1, 1, (80, 2))
    y = np.sin(3 * x[:, 0]) * x[:, 1]
    regressor = MLPRegressor(ensemble=3, device="numpy", random_state=0).fit(x, y)
    assert regressor.model_.networks[0].activations[0].name == "tanh"
    assert 1 <= regressor.n_iter_ <= 100
    assert np.mean((regressor.predict(x) - y) ** 2) / y.var() < 1e-3
    assert 0 < regressor.loss_ < 1e-3


@pytest.mark.parametrize(
    ("estimator", "make"),
    [
        (MLPRegressor, lambda: make_friedman1(300, random_state=0)),
        (MLPClassifier, lambda: make_classification(300, 2, n_redundant=0, class_sep=2, random_state=0)),
    ],
)
@pytest.mark.sweep
def test_grid_search_over_a_pipeline_in_two_processes(estimator, make):
    pipeline, parameter = (
        make_pipeline(StandardScaler(), estimator(16, effort="quick", random_state=0)),
        estimator.__name__.lower(),
    )
    # Accuracy could tie, since a heavy penalty flattens the probabilities but may keep their order.
    options = {"scoring": "neg_log_loss" if estimator is MLPClassifier else "r2", "error_score": "raise"}
    search = GridSearchCV(pipeline, {f"{parameter}__alpha": [1e4, 0.1]}, cv=2, n_jobs=2, **options)
    x, y = make()
    search.fit(x, y)
    assert search.best_estimator_.score(x, y) > 0.8
    assert search.cv_results_["mean_test_score"][0] < search.best_score_
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(x), search.predict(x))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_alpha_has_scikit_learns_scale():
    x = StandardScaler().fit_transform(make_friedman1(2000, 5, random_state=0)[0])
    y = StandardScaler().fit_transform(x @ np.arange(10).reshape(5, 2))
    for targets in (y[:, 0], y):
        theirs = neural_network.MLPRegressor(hidden_layer_sizes=(), batch_size=2000, alpha=1000, random_state=0)
        theirs.set_params(learning_rate_init=0.02, max_iter=400, n_iter_no_change=400).fit(x, targets)
        # Early stopping would keep weights from before the penalty has done its work, so read it from the first loss.
        options = {"max_iter": 0, "ensemble": 1, **QUICK}
        free, ours = (MLPRegressor((), alpha=alpha, **options).fit(x, targets) for alpha in (0, 1000))
        l2 = 2 * (ours.loss_ - free.loss_) / np.sum(ours.model_.weights**2)
        eg.Trainer(ours.model_, eg.Dataset(x, targets), l2=l2, device="numpy").fit(300)
        assert_close(ours.predict(x), theirs.predict(x), 0.02)  # We scale by four fifths of the rows.


def test_names_of_scikit_learn_sparse_inputs_and_a_few_rows():
    x, y = [["a", "c"], ["a", "d"], ["b", "c"], ["b", "d"]], ["same", "other", "other", "same"]
    model = MLPClassifier(8, "logistic", solver="sgd", learning_rate_init=1.0, alpha=0, n_iter_no_change=500)
    model.set_params(**QUICK)
    assert list(make_pipeline(OneHotEncoder(), model).fit(x, y).predict(x)) == y
    assert model.model_.activations[0] == eg.Activation("sigmoid")


def test_the_fitted_model_has_the_columns_names_and_constants_come_back():
    x = pd.DataFrame(make_friedman1(50, 5, random_state=0)[0], columns=["id", "y0", "weight", "d", "e"])
    y = np.column_stack([x["d"], np.full(50, 7.5)])
    regressor = MLPRegressor(4, max_iter=2, ensemble=2).fit(x, y, sample_weight=np.linspace(0.5, 2, 50))
    assert regressor.model_.encoding.inputs == tuple(x)
    assert_array_equal(regressor.predict(x), regressor.model_.predict(x))
    assert_array_equal(regressor.predict(x)[:, 1], 7.5)


def test_row_weights_move_the_fit_and_a_class_with_none_is_never_predicted():
    x, y = np.zeros((300, 1)), np.arange(300) % 3
    classifier = MLPClassifier(2, **QUICK).fit(x, y, np.array([0.3, 0, 0.9])[y])
    assert classifier.predict_proba(x[:1])[0] == pytest.approx([0.25, 0, 0.75], abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "lbfgs"},
        {"alpha": -1},
        {"solver": "lm", "learning_rate_init": 1},
        {"batch_size": "all"},
        {"device": 3},
    ],
    ids=str,
)
def test_mistakes_are_named(options):
    with pytest.raises(eg.OptionError):
        MLPRegressor(**options).fit(*make_friedman1(20))


def mixed(rows, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame({"size": random.normal(size=rows), "site": random.choice(["north", "south"], rows)})
    x["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 200, rows), "D")
    y = x["size"] + 2 * (x.site == "north") + x.day.dt.day_of_year / 40
    x.loc[::17, "size"] = x.loc[::19, "site"] = np.nan
    return x, y


@needs_opencl
@pytest.mark.filterwarnings("ignore:.*(missing value|left out)")
def test_a_search_tunes_the_effort_on_text_dates_and_gaps():
    estimator = MLPRegressor(16, max_iter=40, ensemble=2, random_state=0)
    search = GridSearchCV(estimator, {"effort": ["quick", "good"]}, cv=2, error_score="raise").fit(*mixed(400))
    assert search.best_params_ == {"effort": "good"}
    assert pickle.loads(pickle.dumps(search)).score(*mixed(200, 1)) > 0.9
    with pytest.warns(eg.EncogWarning, match="'day' are left out"):
        estimator.set_params(effort="quick").fit(*mixed(100))


@pytest.mark.parametrize("class_weight", ["balanced", {"no": 1, "yes": 4}])
def test_class_weights_are_row_weights(class_weight):
    x, y = make_classification(200, 4, weights=[0.8], flip_y=0, random_state=0)
    y, options = (
        np.where(y, "yes", "no"),
        {"hidden_layer_sizes": 4, "max_iter": 20, **QUICK},
    )
    by_rows = MLPClassifier(**options).fit(x, y, compute_sample_weight(class_weight, y)).predict_proba(x)
    assert_close(MLPClassifier(class_weight=class_weight, **options).fit(x, y).predict_proba(x), by_rows, 1e-9)
    assert by_rows[:, 1].mean() > MLPClassifier(**options).fit(x, y).predict_proba(x)[:, 1].mean()


def test_the_layers_of_quick_can_be_asked_for_at_a_higher_effort():
    options = {"effort": "good", "max_iter": 1, "ensemble": 1, "device": "numpy", "target_transform": "none"}
    model = MLPRegressor((64, 32), "tanh", **options).fit(*make_friedman1(30, random_state=0)).model_
    assert list(model.sizes[1:-1]) == [64, 32]
    assert set(model.activations[:-1]) == {eg.Activation("tanh")}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "change", [{"hidden_layer_sizes": 5}, {"activation": "relu"}, {"monotonic": {"x0": 1}}], ids=str
)
def test_training_that_goes_on_refuses_another_structure(change, method):
    x, y = make_friedman1(30, random_state=0)
    train = getattr(estimator := MLPRegressor(3, max_iter=1, ensemble=1, warm_start=True, **QUICK), method)
    train(x, y)
    estimator.set_params(**change)
    with pytest.raises(eg.OptionError, match=f"{next(iter(change))} cannot change"):
        train(x, y)


def test_an_array_of_durations_means_the_same_in_any_unit():
    x, y = np.arange(30).astype("m8[h]")[:, None], np.arange(30.0)
    estimator = MLPRegressor(3, max_iter=2, ensemble=1, random_state=0, device="numpy")
    in_hours = estimator.fit(y[:, None], y).predict(y[:, None])
    assert_array_equal(estimator.fit(x.astype("m8[ms]"), y).predict(x.astype("m8[m]")), in_hours)
    with pytest.raises(eg.DataError, match="y has NaT at row 29"):
        estimator.fit(x, np.append(x[1:], np.timedelta64("NaT", "h")))


def test_a_warm_start_goes_on_from_the_last_fit():
    x, y = make_friedman1(300, 5, random_state=0)
    estimator = MLPRegressor(8, max_iter=10, warm_start=True, ensemble=2, **QUICK)
    scores = [estimator.fit(x, y).score(x, y) for _ in range(8)]
    assert scores[-1] > scores[0] + 0.05
    assert estimator.set_params(warm_start=False).fit(x, y).score(x, y) == scores[0]


@pytest.mark.filterwarnings("ignore:.*missing value")
def test_partial_fit_learns_piece_by_piece_and_keeps_its_state_in_a_pickle():
    x, y = mixed(600)
    x, y = x.drop(columns="day").assign(late=np.arange(600) // 50 % 2), y - x.day.dt.day_of_year / 40
    labels = np.where(y + x.late > 1.5, "high", "low")
    estimator = MLPClassifier(8, learning_rate_init=0.03, random_state=0, device="numpy")
    with pytest.raises(eg.OptionError, match="classes must be passed"):
        estimator.partial_fit(x, labels)
    for first in np.tile(np.arange(0, 600, 50), 8):
        estimator.partial_fit(x[first : first + 50], labels[first : first + 50], ["low", "high", "never"])
    assert estimator.score(x, labels) > 0.93
    unpickled = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(*(model.partial_fit(x, labels).predict_proba(x) for model in (estimator, unpickled)))
    with pytest.raises(eg.DataError, match=r"label .*other"):
        estimator.partial_fit(x[:1], ["other"])


def test_passes_of_partial_fit_are_a_trainers_iterations():
    x, y = make_friedman1(100, 5, random_state=0)
    options = {"random_state": 0, "device": "numpy", "target_transform": "log", "monotonic": {"x3": 1}}
    net = MLPRegressor(4, learning_rate_init=0, **options).partial_fit(x, y).model_
    estimator = MLPRegressor(4, **options)
    for _ in range(5):
        estimator.partial_fit(x, y)
    eg.Trainer(net, eg.Dataset(x, y), method="adam", device="numpy").iterate(5)
    assert_close(estimator.predict(x), net.predict(x)[:, 0], 1e-12)


def test_a_pickle_in_the_form_of_release_0_4_0_goes_on_with_its_state():
    x, y = make_friedman1(30, random_state=0)
    estimator = MLPRegressor(3, random_state=0, device="numpy").partial_fit(x, y)
    older = copy.deepcopy(estimator)
    del older._structure, older._has_learned_hours
    older._state = pickle.loads(b"cencogpy.model.train_state\nTrainState\n.")(**vars(older._state))
    older = pickle.loads(pickle.dumps(older))
    assert_array_equal(older.partial_fit(x, y).predict(x), estimator.partial_fit(x, y).predict(x))
