"""`net.layers`, the outputs of a layer, and `freeze=`."""

import numpy as np
import pytest
from cases import METHODS, assert_close, assert_matches_float64, regression, swept
from numpy.testing import assert_allclose, assert_array_equal
from places import NARROW, OPENCL, needs_opencl, on_all_devices, sweeping

import encogpy as eg


def deep(**options):
    return eg.FlatNetwork([3, 6, 5, 4, 2], activation=["tanh", "silu", "tanh"], seed=0, **options)


def same_layers(net, other):
    pairs = zip(net.layers, other.layers, strict=True)
    return [np.array_equal(a.weights, b.weights) and np.array_equal(a.biases, b.biases) for a, b in pairs]


def test_layers_are_views_with_the_input_side_first():
    net, x = deep(), regression()[1].x
    first = net.layers[0]
    assert [layer.weights.shape for layer in net.layers] == [(6, 3), (5, 6), (4, 5), (2, 4)]
    first.weights[:], first.biases = np.arange(18).reshape(6, 3) / 20, np.arange(6) / 5
    first.weights *= -1
    expected = np.tanh(np.arange(6) / 5 - x @ np.arange(18).reshape(6, 3).T / 20)
    assert_allclose(net.predict(x, layer=0), expected)
    assert_allclose(net.predict(x, layer=-2) @ net.layers[-1].weights.T, net.predict(x))
    assert_allclose(net.predict(x, layer=3), net.predict(x))


def test_the_layers_of_a_recurrent_network_follow_its_rows():
    net, x = eg.FlatNetwork([3, 4, 2], context="elman", seed=0), regression()[1].x
    assert_allclose(net.predict(x, layer=0) @ net.layers[1].weights.T, net.predict(x))


def test_bad_edits_and_layers_are_refused():
    net = deep()
    for name, value, error in (("weights", np.ones((3, 6)), "outputs by inputs"), ("biases", np.nan, "finite")):
        with pytest.raises(eg.DataError, match=error):
            setattr(net.layers[0], name, value)
    with pytest.raises(eg.OptionError, match="Did you mean biases"):
        net.layers[0].bias = 0
    with pytest.raises(eg.OptionError, match="layer"):
        net.predict([[0, 0, 0]], layer=4)
    assert all(same_layers(net, deep()))


@on_all_devices
def test_a_view_that_is_kept_follows_training_and_its_edits_reach_the_trainer(place):
    net, data = regression()
    biases, trainer = net.layers[1].biases, eg.Trainer(net, data, **place)
    trainer.iterate(2)
    assert biases.all()
    biases += 5
    expected = np.mean((net.predict(data.x) - data.y) ** 2)
    assert trainer.iterate() == pytest.approx(expected, rel=1e-5)
    assert expected > 20


@pytest.mark.simulated
@sweeping(NARROW, "general")
@pytest.mark.parametrize("frozen", swept([[0, 2], [-1], [0, 1, 2]], 0), ids=str)
def test_the_gradient_of_the_other_layers_stays_whole(frozen, place):
    net, data = deep(), regression()[1]
    gradient, whole = deep(), deep()
    gradient.weights = assert_matches_float64(net, data, place, freeze=frozen, method="adam").evaluate()[1]
    whole.weights = eg.Trainer(net, data, device="numpy").evaluate()[1]
    for index in frozen:
        whole.layers[index].weights = whole.layers[index].biases = 0
    assert_close(gradient.weights, whole.weights, 1e-5)


@sweeping([place for place in OPENCL if "layered" in place.id or "epoch" in place.id], "layered")
@pytest.mark.parametrize("frozen", [[0], ["embedding"], ["embedding", 0, 1], [0, 1, 2, 3]], ids=str)
def test_an_embedding_learns_through_frozen_layers_or_is_frozen_itself(frozen, place):
    data = regression()[1]
    net = deep(embedding=eg.Embedding(data.x, ramps=3, waves=2))
    gradient = assert_matches_float64(net, data, place, freeze=frozen, method="adam").evaluate()[1]
    assert net.embedding.parameters(gradient)["gate"].any() == ("embedding" not in frozen)


@on_all_devices
@pytest.mark.parametrize("method", swept([*METHODS, eg.LevenbergMarquardt(bayesian=True)], 0, 5, 8, 9, 10), ids=str)
def test_frozen_weights_keep_every_bit(method, place, tmp_path):
    net, data = deep(), regression()[1]
    method = eg.Adam(0.01, weight_decay=0.1) if method == "adam" else method
    l2 = 0 if isinstance(method, eg.LevenbergMarquardt) else 0.01
    trainer = eg.Trainer(net, data, method=method, freeze=[0, -2], l2=l2, **place)
    trainer.fit(4, validation=data.take(slice(20)), checkpoint=tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", data, **place)
    resumed.iterate(2)
    for trained in (net, eg.load(tmp_path / "run.h5"), resumed.net):
        assert same_layers(trained, deep()) == [True, False, True, False]
    net.layers[0].biases = 0.1
    trainer.iterate()
    assert_array_equal(net.layers[0].biases, 0.1)


@on_all_devices
def test_momentum_from_before_does_not_move_what_is_now_frozen(place):
    net, data = deep(), regression()[1]
    earlier = eg.Trainer(net, data, method="adam", **place)
    earlier.iterate(3)
    later = eg.Trainer(net, data, method="adam", freeze=[0], **place)
    later.take_state(earlier.state)
    later.iterate(3)
    assert_close(later.state.weights[0], net.weights, 1e-6)


@needs_opencl
def test_the_way_down_ends_at_the_lowest_layer_that_learns():
    def layout_for(frozen):
        trainer = eg.Trainer(deep(), regression()[1], freeze=frozen, method="adam", engine="layered")
        layout = trainer._recovery.optimizer.engine._plan.layout
        return len(layout.stages) - layout.forward_stages, len(layout.learning)

    assert [layout_for(frozen) for frozen in ([], [0, 2], [0, 1, 2])] == [(3, 4), (2, 2), (0, 1)]


@pytest.mark.parametrize(
    ("frozen", "message"),
    [
        ([4], "layers 0 to 3"),
        (range(4), "nothing to train"),
        ("embedding", "no embedding"),
        ("first", "indices"),
        ([0.5], "whole"),
    ],
)
def test_what_cannot_be_frozen_is_refused(frozen, message):
    with pytest.raises(eg.OptionError, match=message):
        eg.Trainer(deep(), regression()[1], freeze=frozen, device="numpy")
