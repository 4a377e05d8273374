"""A model says what it is made of in a few lines."""

import pickle

import numpy as np
import pytest

import encogpy as eg
from encogpy.nn.bundle import recipes_of
from encogpy.nn.ensemble import without
from encogpy.nn.provenance import Provenance

X = np.random.default_rng(0).normal(size=(50, 2))
LINES = [
    "   75.0%  sharp   2 networks  2-8-4-1, relu, 10 bins, 6 cosines",
    "   25.0%  a\\x1bb  1 network   2-1",
]


def named_mixture():
    embedding = eg.Embedding(X, ramps=5, waves=3)
    sharp = [eg.FlatNetwork([2, 8, 4, 1], activation="relu", embedding=embedding, seed=seed) for seed in range(2)]
    mixture = eg.Mixture([eg.FlatNetwork([2, 1], seed=0), eg.Ensemble(sharp)], [1, 3])
    return eg.TableModel(mixture, Provenance(b"", recipes=("a\x1bb", "sharp")))


def test_the_parts_are_listed_by_weight_wherever_the_model_goes(command):
    eg.save(model := named_mixture(), "model.h5")
    for same in (model, model.copy(), eg.load("model.h5"), pickle.loads(pickle.dumps(model))):
        assert repr(same) == "<TableModel: <Mixture: 3 networks in 2 parts>>"
        assert str(same).splitlines() == [repr(same), *LINES]
    assert command("info model.h5").out.splitlines() == ["members: 3", "parts: 2", *LINES]


def test_no_part_gets_the_name_of_one_that_was_left_out():
    assert "x1b" not in str(without(named_mixture(), np.array([True, False, False])))


def test_many_parts_take_few_lines():
    lines = str(eg.Mixture(eg.FlatNetwork([2, 1], seed=seed) for seed in range(100))).splitlines()
    assert (len(lines), lines[-1]) == (17, "   85.0%  85 networks in 85 more parts")


def test_fit_names_its_recipes():
    table = {"a": X[:, 0], "y": X[:, 0] + X[:, 1]}
    model = eg.fit(table, "y", effort="good", ensemble=3, iterations=2, hidden=[4], device="numpy", verbose=False)
    assert len(names := recipes_of(model)) == len(str(model).splitlines()) - 1
    assert all(f" {name} " in str(model) for name in names)


@pytest.mark.parametrize(("step", "bytes_each"), [(0.0, 4), (1e-12, 8)])
def test_a_stored_mixture_is_as_small_as_its_weights_allow(step, bytes_each, tmp_path):
    nets = [eg.FlatNetwork([200, 200, 1], seed=seed) for seed in range(2)]
    for net in nets:
        net.weights = net.weights.astype(np.float32).astype(np.float64) + step
    eg.save(model := eg.Mixture(nets), path := tmp_path / "model.h5")
    assert path.stat().st_size // (2 * len(nets[0].weights)) == bytes_each
    pickled = pickle.dumps(model)
    assert len(pickled) // (2 * len(nets[0].weights)) == bytes_each
    for stored in (eg.load(path), pickle.loads(pickled)):
        assert [net.weights.tobytes() for net in stored] == [net.weights.tobytes() for net in nets]
