"""Many networks in the same launches, each as if it trained alone."""

import h5py
import numpy as np
import pytest
from cases import METHODS, RULES, TOLERANCES, Case, assert_close, regression, swept
from numpy.testing import assert_array_equal
from places import NUMPY, OPENCL, on_all_devices, on_all_engines, on_half_engines, on_opencl_engines, sweeping

import encogpy as eg
from encogpy.engines import opencl

L1, L2 = [0, 1e-3, 0], [1e-2, 0, 1e-4]


def networks(count=3, sizes=(3, 9, 2)):
    return [eg.FlatNetwork(sizes, seed=seed) for seed in range(count)]


def bootstraps(rows, count=3):
    return np.random.default_rng(1).multinomial(rows, np.full(rows, 1 / rows), count)


def folds(rows, count=3):
    return np.arange(rows) * count // rows == np.arange(count)[:, None]


def together_and_alone(data, row_weights, nets=None, l1=L1, **options):
    nets, data_weights = nets or networks(), 1 if data.sample_weight is None else data.sample_weight
    alone = [
        eg.Trainer(net.copy(), eg.Dataset(data.x, data.y, sample_weight=data_weights * weights), l1=a, l2=b, **options)
        for net, weights, a, b in zip(nets, row_weights, l1, L2, strict=True)
    ]
    return eg.EnsembleTrainer(nets, data, sample_weight=row_weights, l1=l1, l2=L2, **options), alone


def assert_gradients_match(together, alone, tolerance, *rows):
    for loss, gradient, trainer in zip(*together.evaluate(*rows), alone, strict=True):
        for actual, expected in zip((loss, gradient), trainer.evaluate(*rows), strict=True):
            assert_close(actual, expected, tolerance)


@pytest.mark.simulated
@on_opencl_engines
def test_members_match_numpy(place):
    data = regression(rows=21)[1]
    together = together_and_alone(data, bootstraps(21), method="adam", **place)[0]
    alone = together_and_alone(data, bootstraps(21), method="adam", device="numpy")[1]
    assert_gradients_match(together, alone, 1e-5)
    results = together.fit(2, validation_weight=folds(21))
    for net, result, trainer, fold in zip(together.nets, results, alone, folds(21), strict=True):
        expected = trainer.fit(2, validation=eg.Dataset(data.x[fold], data.y[fold]))
        assert_close(net.weights, trainer.net.weights, 1e-5)
        assert_close(result.history["validation_loss"], expected.history["validation_loss"], 1e-5)


@sweeping([NUMPY, *OPENCL], "fused_cpu", "epoch_cpu")
@pytest.mark.parametrize("method", swept(RULES, 5))
def test_a_member_matches_the_network_trained_alone(method, place):
    data = regression()[1]
    assert_gradients_match(*together_and_alone(data, bootstraps(60), method=method, **place), 1e-5)
    if "tensor" in place["engine"]:
        return
    together, alone = together_and_alone(data, bootstraps(60), method=method, precision="float64", **place)
    assert_close(together.iterate(10), np.array([trainer.iterate(10) for trainer in alone]), 1e-8)
    for net, trainer in zip(together.nets, alone, strict=True):
        assert_close(net.weights, trainer.net.weights, 1e-8)


@on_all_devices
@pytest.mark.parametrize(
    "options",
    [{"method": "scg"}, {"method": "lm", "l1": [0, 0, 0]}, {"method": "adam", "batch_size": 16, "seed": 2}],
    ids=lambda options: options["method"],
)
def test_second_order_methods_and_mini_batches_match_too(options, place):
    plain = regression()[1]
    data = eg.Dataset(plain.x, plain.y, sample_weight=1 + np.arange(60) % 3)
    together, alone = together_and_alone(data, ~folds(60), precision="float64", **options, **place)
    assert_close(together.iterate(6), np.array([trainer.iterate(6) for trainer in alone]), 1e-7)


@on_opencl_engines
@pytest.mark.parametrize(("count", "chunk_rows"), [(3, 11), (300, None)])
def test_many_members_and_many_chunks_with_shared_row_weights(count, chunk_rows, place, monkeypatch):
    if chunk_rows:
        monkeypatch.setattr(opencl.OpenCLEngine, "_chunk_rows", chunk_rows)
    data = Case((3, 9, 2), rows=150, weighted=True).build()[1]
    actual, expected = (
        eg.EnsembleTrainer(networks(count), data, method="backprop", **where) for where in (place, {"device": "numpy"})
    )
    assert_close(actual.evaluate(7, 100)[1], expected.evaluate(7, 100)[1], 1e-5)
    assert_close(actual.iterate(3), expected.iterate(3), 1e-5)
    assert_close(*(np.array([net.weights for net in trainer.nets]) for trainer in (actual, expected)), 1e-5)


@on_half_engines
def test_members_in_half_precision(place):
    data = Case((20, 40, 3), rows=3000).build()[1]
    together = together_and_alone(data, bootstraps(3000), networks(3, (20, 40, 3)), precision="half", **place)[0]
    alone = together_and_alone(data, bootstraps(3000), networks(3, (20, 40, 3)), device="numpy")[1]
    assert together.precision == "half"
    assert_gradients_match(together, alone, TOLERANCES["half"])


@on_all_devices
@pytest.mark.parametrize(
    ("options", "stopping"),
    [
        ({}, {"patience": 5}),
        ({}, {"target_loss": 0.1}),
        ({"method": eg.Adam(0.02), "batch_size": 16, "seed": 0}, {"target_loss": 0.11}),
        ({"method": "lm", "l1": [0, 0, 0]}, {"patience": 2}),
    ],
    ids=str,
)
def test_each_member_stops_by_itself_with_its_own_best_weights(options, stopping, place):
    data = regression()[1]
    together, alone = together_and_alone(data, ~folds(60), precision="float64", **options, **place)
    results = together.fit(80, validation_weight=folds(60), **stopping)
    assert len({result.iterations for result in results}) > 1
    for net, result, trainer, fold in zip(together.nets, results, alone, folds(60), strict=True):
        expected = trainer.fit(80, validation=eg.Dataset(data.x[fold], data.y[fold]), **stopping)
        assert (result.reason, result.iterations) == (expected.reason, expected.iterations)
        assert (result.loss, result.validation_loss) == pytest.approx((expected.loss, expected.validation_loss))
        assert_close(result.history["loss"], expected.history["loss"], 1e-7)
        assert_close(net.weights, trainer.net.weights, 1e-7)

    done = together.iteration
    assert np.isfinite(together.iterate(2)).all()
    assert together.iteration == done + 2 == max(result.iterations for result in results) + 2


def with_one_unstable(place, **options):
    # The second member's penalty makes every step overshoot.
    settings = {"method": eg.Backprop(0.1, 0), **place, **options}
    return (eg.EnsembleTrainer(networks(), regression()[1], l2=[0, l2, 0], **settings) for l2 in (1e6, 0))


@on_all_engines
def test_a_member_that_diverges_fails_alone(place, tmp_path):
    trainer, healthy = with_one_unstable(place)
    with pytest.warns(eg.EncogWarning, match="1 of 3 networks diverged.*number 1"):
        results = trainer.fit(100, checkpoint=tmp_path / "run.h5")
    healthy.fit(100)
    assert [result.reason for result in results] == ["iterations", "diverged", "iterations"]
    assert 0 < results[1].iterations < 100
    assert np.isfinite(trainer.nets[1].weights).all()
    assert trainer.ensemble.members == trainer.nets[::2]
    assert_array_equal([net.weights for net in eg.load(tmp_path / "run.h5")], [n.weights for n in healthy.nets[::2]])

    resumed = eg.EnsembleTrainer.resume(tmp_path / "run.h5", regression()[1], **place)
    assert resumed.diverged.tolist() == [False, True, False]
    assert_array_equal(resumed.iterate(3), healthy.iterate(3) * [1, np.nan, 1])
    resumed.nets[1].weights[:] = 0
    assert np.isfinite(resumed.iterate()).all()


@on_all_devices
def test_it_is_an_error_when_every_member_diverges(place):
    nets = networks()
    with pytest.raises(eg.DivergenceError, match="every member"):
        eg.EnsembleTrainer(nets, regression()[1], method=eg.Backprop(1e3), **place).iterate(500)
    assert all(np.isfinite(net.weights).all() for net in nets)


@on_all_devices
def test_an_edit_of_one_member_leaves_the_others_alone(place):
    edited, plain = (eg.EnsembleTrainer(networks(), regression()[1], **place) for _ in range(2))
    edited.iterate(3)
    edited.nets[1].weights[:] = 0
    assert edited.iterate()[1] == pytest.approx(np.mean(regression()[1].y ** 2), rel=1e-5)
    assert_array_equal(edited.iterate(3)[::2], plain.iterate(7)[::2])


class Interrupt(Exception):
    pass


@on_all_devices
@pytest.mark.parametrize("method", [*METHODS, "batches"])
def test_a_run_resumes_bit_for_bit_with_some_members_stopped(method, place, tmp_path):
    data, path = regression()[1], tmp_path / "run.h5"
    options = {"method": eg.Adam(0.03), "batch_size": 16, "seed": 1} if method == "batches" else {"method": method}
    stopping = {"validation_weight": folds(60), "patience": 2, "target_loss": 0.12}
    broken, unbroken = (
        eg.EnsembleTrainer(networks(), data, sample_weight=~folds(60), l2=L2, **options, **place) for _ in range(2)
    )
    expected = unbroken.fit(30, **stopping)
    last = max(result.iterations for result in expected) - 1

    def interrupt(progress):
        if progress.iteration == last:
            raise Interrupt

    with pytest.raises(Interrupt):
        broken.fit(30, callback=interrupt, checkpoint=path, checkpoint_every=1, **stopping)
    resumed = eg.EnsembleTrainer.resume(path, data, **place)
    results = resumed.fit(30 - last, **stopping)
    assert [(r.reason, r.loss, r.validation_loss) for r in results] == [
        (r.reason, r.loss, r.validation_loss) for r in expected
    ]
    assert_array_equal(resumed.iterate(2), unbroken.iterate(2))


def test_a_callback_sees_every_member():
    seen = []
    trainer = eg.EnsembleTrainer(networks(), regression()[1], device="numpy")
    results = trainer.fit(9, validation_weight=folds(60), callback=lambda p: seen.append(p) or p.iteration == 2)
    assert [result.reason for result in results] == ["callback"] * 3
    assert_array_equal([progress.loss for progress in seen], np.transpose([r.history["loss"] for r in results]))
    assert seen[0].validation_loss.shape == (3,)


@on_all_devices
def test_an_ensemble_predicts_its_members_mean_and_spread(place, tmp_path):
    nets, x = networks(4), regression()[1].x
    outputs = np.array([net.predict(x) for net in nets])
    eg.save(eg.Ensemble(nets), tmp_path / "model.h5")
    ensemble = eg.load(tmp_path / "model.h5")
    assert_close(ensemble.predict(x), outputs.mean(axis=0), 1e-14)
    assert_close(ensemble.predict_spread(x), outputs.std(axis=0), 1e-14)
    assert_close(eg.predict(ensemble, x, **place), outputs.mean(axis=0), 1e-5)
    assert_array_equal(ensemble.predict_labels(x), outputs.mean(axis=0).argmax(axis=1))


def test_an_ensembles_file_names_its_feature_even_with_one_member(tmp_path):
    eg.save(eg.Ensemble(networks(1)), tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5") as file:
        assert file.attrs["requires"].tolist() == [b"ensemble"]
    assert isinstance(eg.load(tmp_path / "model.h5"), eg.Ensemble)


@pytest.mark.parametrize(
    ("nets", "options", "error", "message"),
    [
        ([], {}, eg.OptionError, "from 1 to"),
        (networks()[0], {}, eg.OptionError, "a list of networks"),
        (networks(1) * 2, {}, eg.OptionError, "listed twice"),
        (networks(1) + networks(1, (3, 8, 2)), {}, eg.OptionError, "same layers.*number 1"),
        (networks(), {"l2": [1, 2]}, eg.OptionError, "3, not 2"),
        (networks(), {"l1": [1, 2, -1]}, eg.OptionError, "at least 0"),
        (networks(), {"sample_weight": np.ones(60)}, eg.DataError, r"\(3, 60\)"),
        (networks(), {"sample_weight": -np.ones((3, 60))}, eg.DataError, "negative"),
        (networks(), {"sample_weight": folds(60) * [[1], [0], [1]]}, eg.DataError, "Member 1 has no row"),
    ],
)
def test_mistakes(nets, options, error, message):
    with pytest.raises(error, match=message):
        eg.EnsembleTrainer(nets, regression()[1], device="numpy", **options)


def test_the_wrong_trainer_names_the_right_one(tmp_path):
    data = regression()[1]
    with pytest.raises(eg.OptionError, match="EnsembleTrainer"):
        eg.Trainer(eg.Ensemble(networks()), data)
    eg.EnsembleTrainer(networks(), data, device="numpy").save(tmp_path / "run.h5")
    with pytest.raises(eg.ModelFileError, match=r"EnsembleTrainer\.resume"):
        eg.Trainer.resume(tmp_path / "run.h5", data)
