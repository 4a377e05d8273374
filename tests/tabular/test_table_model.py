"""A model of `fit` goes wherever its networks go, and takes along what `fit` learnt."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg

TABLE = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (60, 2)), columns=["a", "b"]).eval("y = 5 + 3 * a - b")


def fitted(members):
    return eg.fit(TABLE, "y", effort="quick", hidden=3, ensemble=members, iterations=20, device="numpy", verbose=False)


def test_it_is_a_sequence_of_members_that_predict_from_a_table():
    model = fitted(3)
    each = np.array([net.predict(TABLE) for net in model])
    assert (type(model.networks), len(model), model.sizes, model[-1]) == (eg.Ensemble, 3, (2, 3, 1), model.members[2])
    for same in (model, model.copy(), pickle.loads(pickle.dumps(model))):
        assert_allclose(same.predict(TABLE), each.mean(axis=0))
        assert same.scores["r2"] == model.scores["r2"]
    assert_allclose(eg.predict(model, TABLE, "numpy"), each.mean(axis=0), rtol=1e-6)
    assert_allclose(model.predict_spread(TABLE), each.std(axis=0))
    with pytest.raises(AttributeError, match=r"model\[0\].weights"):
        _ = model.weights
    with pytest.raises(eg.OptionError, match="EnsembleTrainer"):
        eg.Trainer(model, model.encoding.dataset(TABLE))
    with pytest.raises(AttributeError, match="no attribute 'colour'"):
        _ = model.colour


def test_one_network_shows_through_it():
    model = fitted(1)
    other = eg.FlatNetwork(model.sizes, weights=model.weights, encoding=model.encoding)
    assert_array_equal(eg.Ensemble([model, other]).predict(TABLE), model.predict(TABLE))
    assert model.layer_counts == other.layer_counts
    with pytest.raises(eg.OptionError, match="one network"):
        model.predict_spread(TABLE)
    model.weights *= 2
    assert model.scores is None
    model.weights = other.weights
    assert model.scores["r2"] > 0.5


@pytest.mark.parametrize(("kind", "members"), [(eg.Trainer, 1), (eg.EnsembleTrainer, 1), (eg.EnsembleTrainer, 2)])
def test_checkpoints_keep_what_fit_learnt(kind, members, tmp_path):
    model, path = fitted(members), tmp_path / "run.h5"
    scores, data = model.scores, model.encoding.dataset(TABLE)
    trainer = kind(model, data, device="numpy")
    trainer.save(path)
    assert eg.load(path).scores == scores
    assert_array_equal(eg.load(path).predict_interval(TABLE), model.predict_interval(TABLE))
    resumed = kind.resume(path, data, "numpy")
    assert_array_equal(resumed.iterate(3), trainer.iterate(3))
    resumed.save(path)
    loaded = eg.load(path)
    assert loaded.scores is model.scores is None
    assert_array_equal(loaded.explain(TABLE[:2]), model.explain(TABLE[:2]))
    assert loaded.refit(TABLE, device="numpy", verbose=False).scores == scores
