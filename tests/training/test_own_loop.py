"""A loop as Encog's users write it: recurrent networks, a changing learning rate, and the loss on other rows."""

import numpy as np
import pytest
from cases import assert_close, regression
from conftest import DATA
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl

import encogpy as eg
from encogpy.engines.data.rows import RowForm

on_host_and_device = pytest.mark.parametrize("device", ["numpy", pytest.param("cpu", marks=needs_opencl)])


@pytest.mark.parametrize(("context", "name"), [("elman", "elman_saved_state"), ("jordan", "jordan")])
def test_a_new_recurrent_network_is_written_as_encog_writes_its_own(context, name, tmp_path):
    def tables(path):
        return [
            line for line in path.read_text().splitlines() if line.startswith(("context", "layer", "has", "weightI"))
        ]

    net = eg.FlatNetwork([2, 4, 2], output="sigmoid", context=context, seed=0)
    eg.save(net, tmp_path / "new.eg")
    assert tables(tmp_path / "new.eg") == tables(DATA / "encog" / f"{name}.eg")
    x = regression()[1].x[:, :2]
    assert_allclose(eg.load(tmp_path / "new.eg").predict(x), net.predict(x))
    assert np.count_nonzero(net.weights == 0) == 4 + 2


@pytest.mark.parametrize("context", ["elman", "jordan"])
def test_it_remembers_earlier_rows(context):
    x = np.random.default_rng(0).normal(size=100)
    y = np.convolve(x, 0.6 ** np.arange(20))[:100] / 3
    losses = [
        eg.Trainer(eg.FlatNetwork([1, 4, 1], context=recurrence, seed=0), eg.Dataset(x, y), device="numpy")
        .fit(100, patience=100)
        .loss
        for recurrence in (context, None)
    ]
    assert losses[0] < 0.2 * losses[1]
    with pytest.raises(eg.OptionError, match="one hidden layer"):
        eg.FlatNetwork([1, 4, 4, 1], context=context)


@on_host_and_device
@pytest.mark.parametrize("batch_size", [None, 60])
def test_the_learning_rate_changes_from_the_next_step_with_the_state_kept(batch_size, device, tmp_path):
    (net, data), on_host, change = regression(), regression()[0], 0
    trainer = eg.Trainer(net, data, method=eg.Backprop(0.5, 0.9), batch_size=batch_size, device=device)
    reference = eg.Trainer(on_host, data, device="numpy")
    for rate in (0.1, 0.03, 0.2):
        trainer.learning_rate = rate
        trainer.iterate(2)
        for _ in range(2):
            change = 0.9 * change - rate * reference.evaluate()[1]
            on_host.weights += change
    assert_close(net.weights, on_host.weights, 1e-5)
    trainer.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", data, device).learning_rate == trainer.learning_rate == 0.2


@on_host_and_device
def test_a_callback_can_set_each_members_rate(device):
    nets, data, seen = [regression(seed=seed)[0] for seed in range(2)], regression()[1], []
    trainer = eg.EnsembleTrainer(nets, data, method="adam", batch_size=20, device=device)

    def callback(progress):
        trainer.learning_rate = [0, 0.01]
        seen.append([net.weights.copy() for net in nets])

    trainer.fit(3, callback=callback)
    assert (np.ptp(seen, axis=0).max(axis=1) > 0).tolist() == [False, True]
    trainer.learning_rate = trainer.learning_rate / 2
    assert_array_equal(trainer.learning_rate, [0, 0.005])
    for wrong in ([1, 2, 3], -1, "fast", np.nan):
        with pytest.raises(eg.OptionError, match="learning_rate"):
            trainer.learning_rate = wrong


def test_a_method_without_a_rate_says_so():
    trainer = eg.Trainer(*regression(), device="numpy")
    assert not hasattr(trainer, "learning_rate")
    with pytest.raises(eg.OptionError, match="has no learning_rate"):
        trainer.learning_rate = 0.1


@needs_opencl
def test_other_rows_are_scored_without_the_penalty_and_uploaded_once(monkeypatch):
    (net, data), others = regression(), [regression(30 + seed, seed)[1] for seed in range(1, 7)]
    trainer, uploads, upload = eg.Trainer(net, data, l2=0.1), [], RowForm.upload
    monkeypatch.setattr(RowForm, "upload", lambda *arguments: uploads.append(1) or upload(*arguments))
    for other in others[:2] * 3:
        trainer.fit(2)
        loss, gradient = trainer.evaluate(data=other)
        assert loss == pytest.approx(np.mean((net.predict(other.x) - other.y) ** 2), rel=1e-5)
        assert_close(gradient, eg.Trainer(net.copy(), other, device="numpy").evaluate()[1], 1e-5)
    assert len(uploads) == 2
    for other in others:
        assert trainer.evaluate(2, 5, data=other)[0] == pytest.approx(
            np.mean((net.predict(other.x) - other.y)[2:7] ** 2), rel=1e-5
        )
    assert len(trainer._recovery.optimizer._others) == 4
    with pytest.raises(eg.DataError, match="x has 2 columns"):
        trainer.evaluate(data=eg.Dataset(data.y, data.y))
