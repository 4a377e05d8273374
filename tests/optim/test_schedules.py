"""Decoupled weight decay, schedules, and the order of an epoch."""

import math

import numpy as np
import pytest
from cases import assert_close, regression
from numpy.testing import assert_array_equal
from places import NUMPY, OPENCL, on_all_devices, on_every_opencl_device, sweeping

import encogpy as eg
from encogpy.nn.hashing import shuffled
from encogpy.optim.orders import Orders
from encogpy.runtime.queue import Queue


def share_at(step, steps, warmup, final):
    if step < warmup * steps:
        return step / (warmup * steps)
    return (
        final + (1 - final) * (1 + math.cos(math.pi * min(1, (step - warmup * steps) / (steps - warmup * steps)))) / 2
    )


@sweeping([NUMPY, *OPENCL], "fused_cpu", "layered")
def test_adamw_with_a_schedule_follows_the_papers_step_by_step(place):
    net, data = regression()
    exact, method = net.copy(), eg.Adam(0.05, beta2=0.95, weight_decay=0.3, schedule=eg.Cosine(4, 0.3, final=0.1))
    trainer = eg.Trainer(net, data, method=method, batch_size=20, shuffle=False, **place)
    oracle, decays = eg.Trainer(exact, data, device="numpy"), np.r_[np.arange(20) % 10 != 9, np.arange(36) % 4 != 3]
    mean = square = 0
    for step in range(18):
        gradient, rate = oracle.evaluate(step % 3 * 20, 20)[1], 0.05 * share_at(step, 12, 0.3, 0.1)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.95 * square + 0.05 * gradient**2
        direction = mean / (1 - 0.9 ** (step + 1)) / (np.sqrt(square / (1 - 0.95 ** (step + 1))) + 1e-8)
        exact.weights -= rate * (direction + 0.3 * decays * exact.weights)
        if step % 3 == 2:
            trainer.iterate()
            assert_close(net.weights, exact.weights, 1e-12 if trainer.precision == "float64" else 2e-5)


@on_all_devices
@pytest.mark.parametrize("kind", [eg.Backprop, eg.Manhattan, eg.Quickprop])
def test_every_rule_with_a_rate_decays_its_weights_and_not_its_biases(kind, place):
    net = eg.FlatNetwork([1, 1], weights=[2, 3])
    eg.Trainer(net, eg.Dataset([0], [3]), method=kind(0.1, weight_decay=0.5, schedule=eg.Cosine(2)), **place).iterate(2)
    assert_close(net.weights, [2 * (1 - 0.05) * (1 - 0.025), 3], 1e-6)


@on_all_devices
def test_past_its_end_a_schedule_moves_nothing_and_says_so(place):
    trainer = eg.Trainer(*regression(), method=eg.Adam(0.01, schedule=eg.Cosine(3)), **place)
    trainer.iterate(3)
    weights = trainer.net.weights.copy()
    for action in (trainer.iterate, lambda: trainer.fit(2)):
        with pytest.warns(eg.EncogWarning, match="schedule ended after 3 iterations"):
            action()
    assert_array_equal(trainer.net.weights, weights)


@on_all_devices
@pytest.mark.parametrize(
    "methods",
    [
        [eg.Adam(0.01), eg.Adam(0.1, beta1=0.5, weight_decay=0.1, schedule=eg.Cosine(9))],
        [eg.Rprop(initial_step=0.1), eg.Rprop(max_step=0.01)],
    ],
    ids=["adam", "rprop"],
)
def test_each_member_follows_its_own_settings_through_a_checkpoint(methods, place, tmp_path):
    data = regression()[1]
    trainer = eg.EnsembleTrainer([regression()[0] for _ in methods], data, method=methods, **place)
    trainer.iterate(2)
    trainer.save(tmp_path / "run.h5")
    trainer = eg.EnsembleTrainer.resume(tmp_path / "run.h5", data, **place)
    trainer.iterate(3)
    for net, method in zip(trainer.nets, methods, strict=True):
        alone = eg.Trainer(*regression(), method=method, device="numpy")
        alone.iterate(5)
        assert_close(net.weights, alone.net.weights, 1e-5)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: eg.Cosine(0), "at least 1"),
        (lambda: eg.Cosine(5, warmup=1), "below 1"),
        (lambda: eg.Cosine(5, final=2), "at most 1"),
        (lambda: eg.Adam(schedule="cosine"), "such as Cosine"),
        (lambda: eg.Adam(weight_decay=-1), "at least 0"),
        (lambda: eg.EnsembleTrainer([regression()[0]], regression()[1], method=["adam"] * 2), "1, not 2"),
        (
            lambda: eg.EnsembleTrainer([regression()[0]], regression()[1], method=["adam", "scg"]),
            "one elementwise rule",
        ),
    ],
)
def test_refusals(action, words):
    with pytest.raises(eg.OptionError, match=words):
        action()


@on_every_opencl_device
@pytest.mark.parametrize("rows", [2, 3, 16, 17, 5003])
def test_a_device_orders_every_row_once_and_as_the_host_does(rows, device):
    queue, seed = Queue(device), 2**62 + rows
    orders = Orders(queue, rows, seed, 1 << 30)
    queue.run(orders.starting_at(30, 4))
    held = queue.read(orders.buffer).reshape(-1, rows)
    for epoch in range(30, 34):
        assert_array_equal(held[epoch % len(held)], shuffled(rows, seed, epoch))
        assert sorted(held[epoch % len(held)]) == list(range(rows))


def test_orders_are_as_mixed_as_random_ones():
    orders = np.array([shuffled(100, 0, epoch) for epoch in range(2000)])
    places = np.array([np.bincount(rows, minlength=100) for rows in orders.T])
    assert np.var(places) == pytest.approx(20, rel=0.1)
    batches = np.argsort(orders, axis=1) // 10
    together = (batches[:, :, None] == batches[:, None, :]).mean(axis=0)[np.triu_indices(100, 1)]
    assert np.abs(together - 9 / 99).max() < 0.03
