"""Missing links, shortcuts, context, other biases and the activations of Encog and FANN, on every device."""

import numpy as np
import pytest
from cases import assert_close, assert_matches_float64, outputs_of, regression, swept
from legacy import EVERY_ACTIVATION, ODD_NETWORKS, wired
from numpy.testing import assert_array_equal
from places import DEVICES, OPENCL, SIMULATED, needs_opencl, on_all_devices, on_all_engines, on_opencl_devices, sweeping

import encogpy as eg
from encogpy.engines.wired.engine import GeneralEngine
from encogpy.nn.activations import needs_row
from encogpy.nn.formulas import STANDARD

on_odd_networks = pytest.mark.parametrize("kind", ODD_NETWORKS)
on_recurrent_networks = pytest.mark.parametrize("kind", ["elman", "jordan"])


def rows_for(net, rows=41):
    data = regression(rows)[1]
    y = np.eye(2)[(data.y[:, 0] > 0) * 1] if net.activations[-1].name == "softmax" else data.y
    return eg.Dataset(data.x, y, sample_weight=np.arange(rows) % 3)


@pytest.mark.parametrize("kind", [kind for kind in ODD_NETWORKS if kind not in ("elman", "jordan")])
def test_gradient_matches_finite_differences(kind):
    net = ODD_NETWORKS[kind]()
    trainer = eg.Trainer(net, rows_for(net), device="numpy", l2=0.01)
    start, gradient = net.weights.copy(), trainer.evaluate()[1]

    def loss_at(weights):
        net.weights = weights
        return trainer.evaluate()[0]

    steps = 1e-6 * np.eye(len(start))
    assert_close(gradient, [(loss_at(start + step) - loss_at(start - step)) / 2e-6 for step in steps], 1e-6)


@on_recurrent_networks
def test_training_takes_the_context_as_inputs_that_start_at_zero(kind):
    net, data = ODD_NETWORKS[kind](), regression(12)[1]
    split = net.weight_index[1]

    def run(weights, contexts=None):
        into_output, into_hidden = weights[:split].reshape(2, -1), weights[split:].reshape(4, -1)
        met, outputs = [np.zeros(4 if kind == "elman" else 2)], []
        for row, x in enumerate(data.x):
            context = (contexts or met)[row]
            hidden = np.tanh(into_hidden @ np.r_[x, 1, context if kind == "elman" else []])
            outputs.append(np.tanh(into_output @ np.r_[hidden, 1, [] if kind == "elman" else context]))
            met.append(np.r_[outputs[-1], hidden][: len(context)])
        return np.mean((outputs - data.y) ** 2), met

    loss, contexts = run(net.weights)
    steps = 1e-6 * np.eye(len(net.weights))
    expected = [(run(net.weights + step, contexts)[0] - run(net.weights - step, contexts)[0]) / 2e-6 for step in steps]
    actual = eg.Trainer(net, data, device="numpy").evaluate()
    assert actual[0] == pytest.approx(loss, rel=1e-12)
    assert_close(actual[1], expected, 1e-7)


@pytest.mark.simulated
@on_opencl_devices
@on_odd_networks
def test_kernel_matches_float64(kind, place):
    net = ODD_NETWORKS[kind]()
    data = rows_for(net, 9 if SIMULATED else 141)
    trainer = assert_matches_float64(net, data, place, slices=[(0, None), (3, 5)], l1=0.01, l2=0.02)
    for _ in range(2):
        assert_close(outputs_of(trainer, data.x), net.predict(data.x), 1e-5)


@sweeping(OPENCL, "fused_cpu", "layered")
def test_every_engine_has_the_functions_of_encog_and_fann(place):
    """Many layers share one compilation. That is still slow for a CPU's tuned engines, so they get a quarter."""
    others = [kind for kind in EVERY_ACTIVATION if kind.name not in STANDARD and not needs_row(kind)]
    flat = [kind for kind in others if kind.name.endswith(("threshold", "threshold_symmetric", "step", "bipolar"))]
    sloped = [kind for kind in others if kind not in flat and kind.name != "fann_gaussian_stepwise"]
    for turn in range(1 if "cpu" in place["device"] and place.get("engine") != "general" else 4):
        layers = [flat[turn], *sloped[turn::4], "linear"]
        net = wired([3, *[12] * (len(layers) - 1), 2], layers, seed=turn)
        trainer = assert_matches_float64(net, rows_for(net), place)
        x = regression()[1].x
        assert_close(outputs_of(trainer, x), net.predict(x), 1e-5)


@on_all_engines
@pytest.mark.parametrize("method", swept(["irprop+", "adam", "quickprop", "manhattan", "scg", "lm"], 0, 4, 5))
def test_missing_links_stay_missing(method, place):
    net, data = ODD_NETWORKS["sparse"](), regression()[1]
    missing, batch_size = net.weights == 0, 16 if method == "adam" else None
    trainer = eg.Trainer(net, data, method=method, batch_size=batch_size, l2=1e-3, **place)
    before = trainer.evaluate()[0]
    result = trainer.fit(20)
    assert result.loss < before
    # The device's weights, since the network would hide a stray one.
    assert not trainer._recovery.weights().values[0, missing].any()
    assert result.loss == pytest.approx(eg.Trainer(net, data, device="numpy", l2=1e-3).evaluate()[0], rel=1e-5)


@on_opencl_devices
@on_odd_networks
@pytest.mark.parametrize("method", ["backprop", "scg", "lm"])
def test_ensembles_train_as_on_numpy(kind, method, place):
    def trained(where):
        nets = [ODD_NETWORKS[kind](seed) for seed in range(3)]
        data = rows_for(nets[0])
        results = eg.EnsembleTrainer(nets, data, method=method, precision="float64", **where).fit(3, validation=data)
        return np.array([[result.validation_loss, *net.weights] for result, net in zip(results, nets, strict=True)])

    assert_close(trained(place), trained({"device": "numpy"}), 1e-6)


@on_recurrent_networks
@pytest.mark.parametrize("place", DEVICES)
def test_context_carries_over_between_launches(kind, place, monkeypatch):
    monkeypatch.setattr(GeneralEngine, "_chunk_rows", 7)
    net, data = ODD_NETWORKS[kind](), regression(40)[1]
    trainer = assert_matches_float64(net, data, place, slices=[(0, None), (11, 20)])
    assert_close(eg.predict(net, data.x, **place), net.predict(data.x), 1e-5)
    assert trainer.iterate() == pytest.approx(
        eg.Trainer(ODD_NETWORKS[kind](), data, device="numpy").iterate(), rel=1e-5
    )


@needs_opencl
def test_tuned_engines_leave_odd_wiring_to_the_general_one():
    net, data = ODD_NETWORKS["shortcut"](), regression()[1]
    assert eg.Trainer(net, data).engine == "general"
    with pytest.raises(eg.OptionError, match="shortcut connections"):
        eg.Trainer(net, data, engine="layered")


@on_all_devices
@on_odd_networks
def test_a_checkpoint_resumes_with_the_same_bits(kind, place, tmp_path):
    net = ODD_NETWORKS[kind]()
    trainer = eg.Trainer(net, rows_for(net), flat_spot=0.1, loss="atan", **place)
    trainer.iterate(3)
    trainer.save(tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", rows_for(net), **place)
    assert resumed.net.topology == net.topology
    assert resumed.iterate(3) == trainer.iterate(3)
    assert_array_equal(resumed.net.weights, net.weights)


def test_what_cannot_work_is_refused():
    net, data = ODD_NETWORKS["elman"](), regression()[1]
    with pytest.raises(eg.OptionError, match="context"):
        eg.Trainer(net, data, batch_size=10, device="numpy")
    with pytest.raises(eg.OptionError, match="flat_spot"):
        eg.Trainer(net, data, method="lm", flat_spot=0.1, device="numpy")
