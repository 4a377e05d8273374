"""New pickles name one loader, and give back all that the object held."""

import copy
import pickle
import pickletools
from functools import partial

import joblib
import numpy as np
import pytest
from conftest import ROOT
from numpy.testing import assert_array_equal

import encogpy as eg
from encogpy.cluster import KMeans
from encogpy.pickling import restore
from encogpy.sklearn import MLPRegressor

DATA = ROOT / "tests" / "data"
X = np.sin(np.arange(120.0).reshape(40, 3) ** 2)
STORED = pickle.loads((DATA / "releases" / "0.4.0" / "objects.pickle").read_bytes())
LOADER = "encogpy.pickling restore"


class Tagged(eg.FlatNetwork):
    tag = "none"

    def __init__(self, tag):
        super().__init__([3, 2], seed=0)
        self.tag, self.itself, self._notes = tag, self, [1]


class Forgetful(eg.FlatNetwork):
    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "hook"}


class NamedEmbedding(eg.Embedding):
    pass


def again(thing):
    return pickle.loads(pickle.dumps(thing))


def our_names_in(stored):
    """Protocol 2 spells each class or function out in one instruction."""
    return {name for code, name, _ in pickletools.genops(stored) if code.name == "GLOBAL" and "encogpy" in name}


@pytest.mark.parametrize("name", STORED)
def test_every_public_object_names_only_the_loader(name):
    thing = pickle.loads(STORED[name])
    stored = pickle.dumps(thing, 2)
    estimator = {f"encogpy.sklearn {type(thing).__name__}"} if "MLP" in name else set()
    assert our_names_in(stored) == {LOADER, *estimator}
    assert type(pickle.loads(stored)) is type(thing)
    if hasattr(thing, "predict") or isinstance(thing, eg.Dataset | eg.Encoding | eg.Embedding | eg.Forecaster):
        assert b"\x89HDF" in stored


def test_a_mixture_and_the_state_of_partial_fit_name_only_the_loader():
    parts = [eg.FlatNetwork([3, 1], seed=0), eg.Ensemble(eg.FlatNetwork([3, 4, 1], seed=seed) for seed in (1, 2))]
    mixture = eg.Mixture(parts, [1, 2])
    mixture.calibrate(eg.Dataset(X, X[:, 0]))
    assert our_names_in(pickle.dumps(mixture, 2)) == {LOADER}
    restored, member = again((mixture, mixture[2]))
    assert restored[2] is member
    assert_array_equal(restored.predict_interval(X), mixture.predict_interval(X))
    estimator = MLPRegressor(2, device="numpy").partial_fit(X, X[:, 0])
    assert our_names_in(pickle.dumps(estimator, 2)) == {LOADER, "encogpy.sklearn MLPRegressor"}


@pytest.mark.parametrize("duplicate", [again, copy.deepcopy])
def test_a_subclass_keeps_its_class_and_its_attributes(duplicate):
    net = duplicate(eg.Ensemble([Tagged("first")]))[0]
    assert (type(net), net.tag, net._notes) == (Tagged, "first", [1])
    assert net.itself is net
    assert_array_equal(net.weights, Tagged("").weights)

    embedding = NamedEmbedding(X)
    embedding.name = "mine"
    forgetful = Forgetful([3, 1], embedding=embedding)
    forgetful.hook = lambda: None
    net = duplicate(forgetful)
    assert (type(net.embedding), net.embedding.name, hasattr(net, "hook")) == (NamedEmbedding, "mine", False)
    assert_array_equal(net.predict(X), forgetful.predict(X))


def test_weights_that_are_not_finite_and_stale_scores_come_back():
    model = pickle.loads(STORED["regression"])
    first, scores = model[0].weights[0], model.scores
    model[0].weights[0] = np.nan
    restored = again(model)
    assert np.isnan(restored[0].weights[0])
    assert restored.scores is None
    restored[0].weights[0] = first
    assert restored.scores == scores


def test_a_network_keeps_the_settings_of_its_file(tmp_path):
    net = eg.load(DATA / "fann" / "scaled.net")
    eg.save(net, tmp_path / "before.net")
    eg.save(again(net), tmp_path / "after.net")
    assert (tmp_path / "after.net").read_bytes() == (tmp_path / "before.net").read_bytes()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.uint8, np.int64])
def test_a_data_set_keeps_its_types_and_its_edits(dtype):
    data = eg.Dataset((9 * X**2).astype(dtype), X[:, 0].copy(), sample_weight=np.arange(40))
    data.y[0] = np.nan
    restored = again(data)
    for name in ("x", "y", "sample_weight"):
        assert_array_equal(getattr(restored, name), getattr(data, name), strict=True)
        assert getattr(restored, name).flags.writeable


def test_joblib_maps_a_large_data_set_into_memory(tmp_path):
    data = eg.Dataset(np.arange(2.0**18).reshape(-1, 64), np.ones(2**12))
    joblib.dump(data, tmp_path / "data")
    mapped = joblib.load(tmp_path / "data", mmap_mode="r")
    assert isinstance(mapped.x, np.memmap)
    assert_array_equal(again(mapped).x, data.x)


def test_copies_do_not_go_through_hdf5(monkeypatch):
    things = [pickle.loads(STORED[name]) for name in ("good regression", "forecaster", "dataset", "KMeans")]
    monkeypatch.delattr("h5py.File")
    for thing in things:
        assert vars(copy.copy(thing)).keys() == vars(copy.deepcopy(thing)).keys() == vars(thing).keys()
    assert copy.copy(things[2]).x is things[2].x
    assert not np.shares_memory(copy.deepcopy(things[0])[0].weights, things[0][0].weights)


def test_k_means_keeps_its_results_after_one_that_was_not_fitted():
    assert again(KMeans(4)).n_clusters == 4
    fitted = KMeans(2, random_state=0, device="numpy").fit(X)
    stored = pickle.dumps(fitted, 2)
    assert our_names_in(stored) == {LOADER}
    assert_array_equal(pickle.loads(stored).transform(X), fitted.transform(X))


def test_a_damaged_or_later_pickle_is_refused():
    stored = pickle.dumps(eg.Dataset(X, X[:, 0]))
    attempts = [
        (partial(pickle.loads, stored.replace(X[1].tobytes(), bytes(24))), "damaged"),
        (partial(restore, "Transformer", {}), "Upgrade"),
        (partial(restore, "Adam", {"beta3": 0.5}), "'beta3'.*Upgrade"),
    ]
    for attempt, words in attempts:
        with pytest.raises(eg.ModelFileError, match=words):
            attempt()
