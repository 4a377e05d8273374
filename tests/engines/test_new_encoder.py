"""An encoder that the package has never heard of, in two files: this one and bumps.cl."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from cases import assert_close
from formats.test_exports import assert_exported, in_both_formats
from numpy.testing import assert_allclose, assert_array_equal
from places import on_epoch_engines, on_layered_engines

import encogpy as eg
from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Job, Selection
from encogpy.engines.select import run_on
from encogpy.nn.encoders.encoder import Block, Encoded, Encoder, KernelCode, described
from encogpy.nn.encoders.export_form import SCALED, ExportForm, FeatureMap
from encogpy.nn.losses.elementwise import SquaredError
from encogpy.nn.network import made_monotonic
from encogpy.nn.topology import Monotonicity


class Bumps(Encoder):
    """height · exp(-steepness · (x - center)²), for fixed centers that are given as columns by bumps."""

    kind = "bumps"

    def __init__(self, centers):
        self.centers = np.array(centers, float)

    @property
    def inputs(self):
        return len(self.centers)

    @property
    def width(self):
        return self.centers.size

    @property
    def blocks(self):
        return Block("heights", self.centers.shape, rate=2.5), Block("steepness", self.centers.shape, 0.5, decays=False)

    def draw(self, parameters, random):
        parameters["heights"][:] = 1
        parameters["steepness"][:] = random.uniform(1, 2, self.centers.shape)

    def encode(self, x, parameters):
        heights, steepness, offsets = parameters["heights"], parameters["steepness"], x[:, :, None] - self.centers
        bumps = np.exp(-steepness * offsets**2)

        def by_parameters(by_features):
            by_heights = by_features.reshape(bumps.shape) * bumps
            return {"heights": by_heights.sum(axis=0), "steepness": -heights * (by_heights * offsets**2).sum(axis=0)}

        def by_inputs(by_features):
            return (-2 * by_features.reshape(bumps.shape) * heights * bumps * steepness * offsets).sum(axis=2)

        return Encoded((heights * bumps).reshape(len(x), -1), by_parameters, by_inputs)

    def kernel_code(self):
        file, columns = str(Path(__file__).with_name("bumps.cl")), np.indices(self.centers.shape)[0]
        return KernelCode(file, self.centers, columns, gradient_tasks=self.width, operations=50 * self.width)

    def export_form(self, parameters):
        def bump(x, center, steepness):
            return np.exp(-steepness * (x - center) ** 2)

        tables = {"centers": self.centers.ravel(), "steepness": parameters["steepness"].ravel()}
        bumps = FeatureMap("bumps", SCALED, np.indices(self.centers.shape)[0].ravel(), bump, tables)
        unscaled = np.zeros(self.inputs), np.ones(self.inputs)
        return ExportForm(*unscaled, [bumps], factors=parameters["heights"].ravel(), offsets=np.zeros(self.width))

    def describe(self):
        return {"centers": self.centers}

    @classmethod
    def from_description(cls, description, inputs):
        return cls(described(description, "centers", float, (inputs, None)))


def problem(rows=300):
    x = np.random.default_rng(0).uniform(-1, 1, (rows, 2))
    net = eg.FlatNetwork([2, 9, 1], activation="silu", embedding=Bumps(np.linspace([-1, -1], [1, 1], 19).T), seed=0)
    return net, eg.Dataset(x, np.sin(3 * x[:, 0]) * x[:, 1])


def test_its_reference_matches_finite_differences():
    net, data = problem(20)
    trainer, start = eg.Trainer(net, data, device="numpy", l2=0.01), net.weights.copy()
    gradient, numeric = trainer.evaluate()[1], np.zeros(net.embedding.parameter_count)
    for index, step in enumerate(1e-6 * np.eye(len(start))[-len(numeric) :]):
        for sign in (1, -1):
            net.weights = start + sign * step
            numeric[index] += sign * trainer.evaluate()[0] / 2e-6
    assert_allclose(gradient[-len(numeric) :], numeric, atol=1e-8)
    slopes = [(net.predict(data.x + step) - net.predict(data.x - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(net.jacobian(data.x), np.stack(slopes, axis=2), atol=1e-7)


def test_each_block_has_its_rate_and_decay():
    """Adam's first step moves a weight by the rate, against its gradient."""
    net, data = problem()
    before = {name: values.copy() for name, values in net.embedding.parameters(net.weights).items()}
    trainer = eg.Trainer(net, data, method=eg.Adam(0.01, weight_decay=0.5, epsilon=1e-14), device="numpy")
    gradient = net.embedding.parameters(trainer.evaluate()[1])
    trainer.iterate()
    after = net.embedding.parameters(net.weights)
    assert_allclose(before["heights"] - after["heights"], 0.025 * (np.sign(gradient["heights"]) + 0.5), rtol=1e-4)
    assert_allclose(before["steepness"] - after["steepness"], 0.005 * np.sign(gradient["steepness"]), rtol=1e-4)


@on_layered_engines
def test_it_trains_as_its_reference_does(place):
    (net, data), exact = problem(), problem()[0]
    options = {"method": eg.Adam(0.01, weight_decay=0.1, epsilon=1e-4), "batch_size": 100, "dropout": 0.1, "seed": 0}
    epochs, start = 10, net.weights.copy()
    loss = eg.Trainer(net, data, **place, **options).iterate(epochs)
    assert loss == pytest.approx(eg.Trainer(exact, data, device="numpy", **options).iterate(epochs), rel=1e-4)
    encoder = slice(-net.embedding.parameter_count, None)
    for part in (slice(None), encoder):
        assert_close((net.weights - start)[part], (exact.weights - start)[part], 1e-3)


@on_layered_engines
def test_its_kernel_has_the_gradient_by_the_inputs(place):
    net, data = problem()

    def by_inputs(engine):
        engine.set_weights(net.weights[None])
        return engine.both_gradients(
            engine.load(Examples(data, net.topology, SquaredError())), Selection(0, len(data))
        )[1]

    job = Job(net.topology, SquaredError(), "float32", len(data), dropout=0.1, by_inputs=True)
    expected = 2 * (net.predict(data.x) - data.y.reshape(-1, 1)) * net.jacobian(data.x)[:, 0]
    assert_close(run_on(place["device"], place["engine"], job, by_inputs)[0], expected, 1e-5)


@on_epoch_engines
def test_the_mini_batch_engines_decline_it_by_name(place):
    with pytest.raises(eg.OptionError, match="does not support the encoder Bumps"):
        eg.Trainer(*problem(), **place)


def test_it_is_saved_loaded_and_pickled(tmp_path):
    net, data = problem()
    eg.save(net, tmp_path / "net.h5")
    for loaded in (eg.load(tmp_path / "net.h5"), pickle.loads(pickle.dumps(net))):
        assert isinstance(loaded.embedding, Bumps)
        assert loaded.embedding == net.embedding != Bumps(net.embedding.centers + 1)
        assert_array_equal(loaded.predict(data.x), net.predict(data.x))
    with h5py.File(tmp_path / "net.h5", "r+") as file:
        file["network/encoder"].attrs["kind"] = np.bytes_("humps")
    with pytest.raises(eg.ModelFileError, match="encoder of the kind 'humps'"):
        eg.load(tmp_path / "net.h5")


@in_both_formats
def test_the_exports_trace_it(suffix, tmp_path):
    net, data = problem(20)
    other = net.copy()
    other.weights += np.random.default_rng(0).normal(0, 0.1, net.weights.size)
    assert_exported(eg.Ensemble([net, other]), tmp_path / f"model{suffix}", data.x, precision="float64")


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda net: eg.save(net, "net.c"), "C export has no form for the encoder Bumps"),
        (lambda net: made_monotonic(net, Monotonicity((1, 0), (1,))), "Bumps cannot be monotonic"),
        (lambda net: net.predict([[np.nan, 0]]), "x has nan"),
        (lambda net: type("Humps", (Bumps,), {"kind": "bumps"}), "Bumps is already the encoder"),
    ],
)
def test_what_it_lacks_is_refused_by_name(action, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Bumps, "export_form")
    net = eg.FlatNetwork([2, 1], embedding=Bumps([[0], [0]]))
    with pytest.raises(eg.EncogError, match=words):
        action(net)
