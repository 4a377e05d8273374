"""The estimators, by scikit-learn's own checks and in its tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from sklearn import neural_network
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import encogpy as eg
from encogpy.sklearn import MLPClassifier, MLPRegressor


# The checks provoke warnings on purpose.
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MLPRegressor(), MLPClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "make"),
    [
        (MLPRegressor, lambda: make_friedman1(300, random_state=0)),
        (MLPClassifier, lambda: make_classification(300, 2, n_redundant=0, class_sep=2, random_state=0)),
    ],
)
@pytest.mark.sweep
def test_grid_search_over_a_pipeline_in_two_processes(estimator, make):
    pipeline, parameter = make_pipeline(StandardScaler(), estimator(16, random_state=0)), estimator.__name__.lower()
    search = GridSearchCV(pipeline, {f"{parameter}__alpha": [1e4, 0.1]}, cv=2, n_jobs=2, error_score="raise")
    x, y = make()
    search.fit(x, y)
    assert search.best_score_ > 0.8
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
        options = {"max_iter": 0, "device": "numpy", "ensemble": 1, "random_state": 0}
        free, ours = (MLPRegressor((), alpha=alpha, **options).fit(x, targets) for alpha in (0, 1000))
        l2 = 2 * (ours.loss_ - free.loss_) / np.sum(ours.model_.weights**2)
        eg.Trainer(ours.model_, eg.Dataset(x, targets), l2=l2, device="numpy").fit(300)
        assert_close(ours.predict(x), theirs.predict(x), 0.02)  # We scale by four fifths of the rows.


def test_names_of_scikit_learn_sparse_inputs_and_a_few_rows():
    x, y = [["a", "c"], ["a", "d"], ["b", "c"], ["b", "d"]], ["same", "other", "other", "same"]
    model = MLPClassifier(8, "logistic", solver="sgd", learning_rate_init=1.0, alpha=0, n_iter_no_change=500)
    model.set_params(random_state=0, device="numpy")
    assert list(make_pipeline(OneHotEncoder(), model).fit(x, y).predict(x)) == y
    assert model.model_.activations[0] == eg.Activation("sigmoid")


def test_the_fitted_model_has_the_columns_names_and_constants_come_back():
    x = pd.DataFrame(make_friedman1(50, 5, random_state=0)[0], columns=["id", "y0", "weight", "d", "e"])
    y = np.column_stack([x["d"], np.full(50, 7.5)])
    regressor = MLPRegressor(4, device="numpy", max_iter=20).fit(x, y, sample_weight=np.linspace(0.5, 2, 50))
    assert regressor.model_.encoding.inputs == tuple(x)
    assert_array_equal(regressor.predict(x), regressor.model_.predict(x))
    assert_array_equal(regressor.predict(x)[:, 1], 7.5)


def test_row_weights_move_the_fit_and_a_class_with_none_is_never_predicted():
    x, y = np.zeros((300, 1)), np.arange(300) % 3
    classifier = MLPClassifier(2, device="numpy", random_state=0).fit(x, y, np.array([0.3, 0, 0.9])[y])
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
