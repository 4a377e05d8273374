"""The stacked forward pass against the plain reference, and what it keeps against the present weights."""

import copy
import gc
import pickle
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.nn import predictor, reference
from encogpy.nn.network import current_weights, made_monotonic
from encogpy.nn.stacked import StackedModel
from encogpy.nn.topology import Monotonicity
from encogpy.training.prediction import held_out_outputs

RANDOM = np.random.default_rng(0)
# Numbers, a column of few values, one with gaps, and the indicators of a label.
X = np.column_stack(
    [
        RANDOM.normal(size=600),
        RANDOM.lognormal(size=600) + 1000,
        RANDOM.integers(5, size=600),
        np.where(RANDOM.random(600) < 0.2, np.nan, RANDOM.normal(size=600)),
        np.eye(12)[RANDOM.integers(12, size=600)],
    ]
)
NEW = np.vstack([X[:300], X[300:] * 10.0 ** RANDOM.integers(-2, 12, (300, 1))])


def ensemble(hidden, activation="relu", output="linear", members=3, **embedding):
    shared = eg.Embedding(embedding.pop("x", X), **embedding)
    options = {"activation": activation, "output": output, "embedding": shared}
    nets = [eg.FlatNetwork([X.shape[1], *hidden, 3], seed=seed, **options) for seed in range(members)]
    for net in nets:
        net.weights += np.random.default_rng(1).normal(0, 0.1, len(net.weights))  # The gates and the biases too.
    return eg.Ensemble(nets)


def mixture(output="linear"):
    parts = [
        ensemble([9, 5], output=output, ramps=4, waves=3),
        ensemble([], output=output, ramps=4, waves=0),
        ensemble([7], "silu", output, ramps=300, waves=5, frequency=6),
        ensemble([4], "gelu", output, ramps=0, waves=0, gate=False),
        ensemble([4], "tanh", output, members=1, x=X[:80], ramps=4, waves=2)[0],
    ]
    return eg.Mixture(parts, [5, 4, 3, 2, 1])


def plain_members(model, x, function=reference.outputs):
    """Each network's result by the reference, and its share of the model."""
    parts, proportions = (model.parts, model.proportions) if isinstance(model, eg.Mixture) else ([model], [1.0])
    groups = [[part] if isinstance(part, eg.FlatNetwork) else list(part) for part in parts]
    shares = [proportion / len(nets) for nets, proportion in zip(groups, proportions, strict=True) for _ in nets]
    return np.array([function(net.topology, current_weights(net), x) for nets in groups for net in nets]), shares


def plain_mean(model, x, function=reference.outputs):
    results, shares = plain_members(model, x, function)
    return np.tensordot(shares, results, 1)


@pytest.mark.parametrize("output", ["linear", "softmax"])
@pytest.mark.parametrize("rows", [0, 1, 2, 17, 600])
def test_a_mixture_agrees_with_the_reference(rows, output):
    model, x = mixture(output), NEW[len(NEW) - rows :]
    outputs, shares = plain_members(model, x)
    mean = np.tensordot(shares, outputs, 1)
    assert_allclose(model.predict(x), mean, rtol=0, atol=1e-13)
    assert_allclose(model.predict_spread(x), np.sqrt(np.tensordot(shares, (outputs - mean) ** 2, 1)), atol=1e-13)


@pytest.mark.parametrize("output", ["linear", "softmax"])
@pytest.mark.parametrize("rows", [0, 1, 600])
def test_its_jacobian_agrees_with_the_reference(rows, output):
    model, x = mixture(output), NEW[:rows]  # Some lie on the edges of bins.
    assert_allclose(model.jacobian(x), plain_mean(model, x, reference.jacobian), rtol=1e-10, atol=1e-11)


def test_blocks_of_rows_join_up(monkeypatch):
    monkeypatch.setattr("encogpy.nn.stacked._LEAST_VALUES", 1)
    monkeypatch.setattr("encogpy.nn.encoders.folded._CACHED_VALUES", 700)
    model = mixture()
    assert_allclose(model.predict(NEW), plain_mean(model, NEW), rtol=0, atol=1e-13)


def test_a_fits_held_out_rows_take_float32_only_if_they_are_many():
    model = mixture()
    few, many = (np.abs(held_out_outputs(model, x, "numpy") - plain_mean(model, x)).max() for x in (NEW[:9], NEW))
    assert few < 1e-13
    assert 1e-9 < many < 1e-4


def test_plain_and_recurrent_parts_stand_beside_stacked_ones(monkeypatch):
    monkeypatch.setattr("encogpy.nn.stacked._LEAST_VALUES", 1)
    x = np.nan_to_num(X)
    plain = eg.Ensemble(eg.FlatNetwork([16, 5, 3], activation="silu", seed=seed) for seed in range(9))
    model = eg.Mixture([plain, eg.FlatNetwork([16, 2, 3], context="elman", seed=0), ensemble([4])])
    x[:, 1] -= 1000
    assert_allclose(model.predict(x), plain_mean(model, x), rtol=0, atol=1e-13)


def test_a_plain_ensembles_jacobian():
    model = eg.Ensemble(eg.FlatNetwork([2, 5, 4, 3], output="softmax", seed=seed) for seed in range(9))
    assert_allclose(model.jacobian(X[:, [0, 2]]), plain_mean(model, X[:, [0, 2]], reference.jacobian), atol=1e-14)


def test_a_monotonic_network_is_exactly_flat_where_its_weights_are_0():
    embedding = eg.Embedding(X[:, :1], ramps=8, waves=0)
    net = made_monotonic(eg.FlatNetwork([1, 1], embedding=embedding, seed=0), Monotonicity((1,), (1,)))
    net.topology.layers[0].matrix(net.weights)[0, [0, 4, 5]] = 0
    x = np.linspace(-4, 4, 2000)[:, None]
    assert_allclose(net.predict(x), plain_mean(net, x), rtol=0, atol=1e-13)
    assert np.diff(net.predict(x)[:, 0]).min() == 0
    assert_allclose(net.jacobian(x), plain_mean(net, x, reference.jacobian), rtol=1e-12)


def test_every_way_to_change_weights_shows_at_once():
    model, row = mixture(), X[:1]

    def assert_changed(before):
        assert_allclose(after := model.predict(row), plain_mean(model, row), rtol=0, atol=1e-13)
        assert not np.allclose(after, before)
        return after

    answer = model.predict(row)
    model[0].weights[5] += 1
    answer = assert_changed(answer)
    view = model[4].weights[:]
    assert_array_equal(model.predict(row), answer)
    view *= 2
    answer = assert_changed(answer)
    # An edit after the last look, by someone who then lets go.
    view *= 2
    del view
    answer = assert_changed(answer)
    with eg.Trainer(model[-1], eg.Dataset(X[:20], np.ones((20, 3)), allow_gaps=True), device="numpy") as trainer:
        for _ in range(2):
            trainer.iterate()
            answer = assert_changed(answer)
    model[1].weights[3] = np.inf
    with pytest.raises(eg.DataError, match="Weight 3 of member 1 is inf"):
        model.predict(row)


def test_repeated_calls_neither_arrange_nor_hash_the_weights_again(monkeypatch):
    model = eg.TableModel(mixture())
    held = model[0].weights
    model.calibrate(eg.Dataset(X, np.ones((len(X), 3)), allow_gaps=True))
    low, _ = model.predict_interval(X[:1])
    monkeypatch.setattr(StackedModel, "__init__", None)
    monkeypatch.setattr("hashlib.sha256", None)
    assert_array_equal(model.predict_interval(X[:1])[0], low)
    monkeypatch.undo()
    held[0] += 1
    with pytest.raises(eg.OptionError, match="none for its present weights"):
        model.predict_interval(X[:1])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, eg.Mixture.copy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_shares_nothing_that_was_kept(duplicate):
    model = mixture()
    answer = model.predict(X[:1])
    other = duplicate(model)
    assert_array_equal(other.predict(X[:1]), answer)
    other[0].weights[:] = 0
    assert_allclose(other.predict(X[:1]), plain_mean(other, X[:1]), rtol=0, atol=1e-13)
    assert_array_equal(model.predict(X[:1]), answer)


def test_what_was_kept_goes_with_the_model():
    model = mixture()
    model.predict(X[:1])
    kept = weakref.ref(predictor._stacked(model, 1))
    assert kept() is not None
    del model
    gc.collect()
    assert kept() is None


def test_threads_predict_at_once():
    model = mixture()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict, NEW[:100]))
    assert_allclose(np.vstack(answers), plain_mean(model, NEW[:100]), rtol=0, atol=1e-13)


def test_a_long_table_is_never_encoded_whole(monkeypatch):
    table = pd.DataFrame({"a": X[:, 0], "label": [f"l{row % 150}" for row in range(600)], "y": X[:, 2] + X[:, 0]})
    options = {"effort": "quick", "iterations": 1, "ensemble": 1, "device": "numpy", "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        encoding = eg.fit(table, "y", categorical=["label"], **options).encoding
    embedding = eg.Embedding(encoding.encode_inputs(table), ramps=4, waves=2)
    net = eg.FlatNetwork([151, 2, 1], embedding=embedding, encoding=encoding, seed=0)
    long = pd.concat([table] * 100, ignore_index=True)
    long.loc[59_999, "a"] = 50
    monkeypatch.setattr("encogpy.tables.encoding._MOST_VALUES_AT_ONCE", 1000)
    monkeypatch.setattr("encogpy.support.arrays._MOST_THREADS", 1)
    tracemalloc.start()
    with pytest.warns(eg.EncogWarning, match="outside the training range of 'a', the first at row 59999"):
        predictions = net.predict(long)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(long) * 151 * 8 / 3
    expected = encoding.decode_outputs(plain_mean(net, encoding.encode_inputs(table)))
    assert_allclose(predictions[:-1], np.tile(expected, (100, 1))[:-1], rtol=1e-12)
