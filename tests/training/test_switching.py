"""A run that starts on the kernels that serve all shapes, and moves on once compiling for its own will pay."""

import numpy as np
import pytest
from cases import assert_close, regression
from numpy.testing import assert_array_equal
from places import on_every_opencl_device

import encogpy as eg
from encogpy.engines import select
from encogpy.nn.ensemble import weights_of
from encogpy.runtime import programs

SWITCH = 7
BATCHES = {"method": "adam", "batch_size": 20, "seed": 0}


@pytest.fixture
def switching(monkeypatch):
    """Returns a function that makes every job's compiling pay after SWITCH iterations of so many steps."""
    return lambda steps: monkeypatch.setattr(select, "_payback_steps", lambda *_: SWITCH * steps - 0.5)


def is_switched(trainer):
    return trainer._recovery.optimizer.engine.payback_steps is None


@on_every_opencl_device
def test_a_new_shape_compiles_nothing(device, monkeypatch):
    eg.Trainer(*regression(), device=device).iterate(3)
    monkeypatch.setattr(programs, "_build", lambda *_: pytest.fail("compiled"))
    eg.Trainer(eg.FlatNetwork([3, 53, 47, 2]), regression(300)[1], device=device).iterate(100)


@on_every_opencl_device
def test_the_switch_comes_when_the_steps_have_lost_what_compiling_costs(device):
    """From there on, a run that says how long it is takes those kernels from its start."""
    net, data = regression(rows=5000)
    switch = eg.Trainer(net, data, device=device)._recovery._switch_at
    starts = (eg.Trainer(net, data, device=device, expected_iterations=count) for count in (switch - 1, switch + 1))
    assert switch > 100
    assert [*map(is_switched, starts)] == [False, True]


@on_every_opencl_device
@pytest.mark.parametrize(
    ("options", "steps"), [({}, 1), (BATCHES, 3), ({"method": "scg", "l2": 0.1}, 1)], ids=["rprop", "adam", "scg"]
)
def test_calls_and_resumes_around_the_switch_give_the_same_bits(options, steps, device, switching, tmp_path):
    switching(steps)
    net, data = regression()
    whole, exact = eg.Trainer(net.copy(), data, device=device, **options), net.copy()
    assert not is_switched(whole)
    whole.iterate(12)
    assert is_switched(whole)
    eg.Trainer(exact, data, device="numpy", **options).iterate(12)
    assert_close(whole.net.weights, exact.weights, 1e-3)
    for first in (SWITCH - 2, SWITCH, SWITCH + 2):
        broken = eg.Trainer(net.copy(), data, device=device, **options)
        for _ in range(first):
            broken.iterate()
        assert is_switched(broken) == (first > SWITCH)
        broken.save(tmp_path / "run.h5")
        for trainer in (broken, eg.Trainer.resume(tmp_path / "run.h5", data, device)):
            trainer.iterate(12 - first)
            assert_array_equal(trainer.net.weights, whole.net.weights)


@on_every_opencl_device
@pytest.mark.parametrize("stop_at", [SWITCH - 1, SWITCH, SWITCH + 1])
def test_a_fit_keeps_its_best_weights_across_the_switch(stop_at, device, switching, tmp_path):
    switching(3)
    data, validation, path = regression()[1], regression(seed=1)[1], tmp_path / "run.h5"
    # The first member never beats its start, and runs out of patience only after the switch.
    options = BATCHES | {"method": [eg.Adam(rate) for rate in (30, 0.2, 0.05, 0.003)], "device": device}

    def nets():
        return [regression(seed=seed)[0] for seed in range(4)]

    def interrupt(progress):
        if progress.iteration > stop_at:
            raise KeyboardInterrupt

    whole = eg.EnsembleTrainer(nets(), data, **options)
    results = whole.fit(30, validation=validation, patience=10)
    with pytest.raises(KeyboardInterrupt):
        eg.EnsembleTrainer(nets(), data, **options).fit(
            30, validation=validation, patience=10, checkpoint=path, checkpoint_every=1, callback=interrupt
        )
    resumed = eg.EnsembleTrainer.resume(path, data, device)
    resumed.fit(30 - resumed.iteration, validation=validation, patience=10)
    assert is_switched(whole)
    assert (results[0].iterations, results[-1].iterations) == (10, 30)
    assert_array_equal(weights_of(resumed._model), weights_of(whole._model))


@on_every_opencl_device
def test_a_checkpoint_remembers_that_its_run_expected_to_be_long(device, tmp_path):
    net, data = regression()
    trainer = eg.Trainer(net, data, device=device, expected_iterations=10**12)
    trainer.iterate(3)
    trainer.save(tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", data, device)
    assert (resumed.engine, resumed.iterate(5)) == (trainer.engine, trainer.iterate(5))
    assert_array_equal(resumed.net.weights, net.weights)


@on_every_opencl_device
def test_a_member_that_overflows_just_before_the_switch_is_set_aside(device, switching):
    switching(1)
    nets = [regression(seed=seed)[0] for seed in range(2)]
    data = eg.Dataset(regression()[1].x, 1e3 * regression()[1].y)
    trainer = eg.EnsembleTrainer(nets, data, device=device, method=eg.Backprop(1e-6))
    trainer.iterate(SWITCH - 1)
    before = nets[1].weights.copy()
    trainer.learning_rate = [1e-6, 3e38]
    with pytest.warns(eg.EncogWarning, match="1 of 2 networks diverged"):
        losses = trainer.iterate(4)
    assert is_switched(trainer)
    assert np.isfinite(losses).tolist() == [True, False]
    assert_array_equal(nets[1].weights, before)
