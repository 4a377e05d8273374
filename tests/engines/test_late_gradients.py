"""Wide layers in small batches, whose gradient `epoch_cpu` leaves to the update."""

import numpy as np
import pytest
from cases import assert_close, swept
from numpy.testing import assert_array_equal
from places import needs_pocl

import encogpy as eg
from encogpy.engines import single_kernel
from encogpy.engines.minibatch import cpu
from encogpy.nn.ensemble import weights_of

pytestmark = needs_pocl

SIZES = (101, 203, 150, 2)
OPTIONS = {"method": eg.Backprop(0.01), "batch_size": 20, "seed": 0, "l2": 0.01}
ON_TEAM = {"device": "cpu", "engine": "epoch_cpu"}


@pytest.fixture(autouse=True)
def late_layers(monkeypatch):
    """Give each member three threads on any machine, and collect which layers of each layout are late."""
    seen, layout_of = [], cpu.CpuLayout

    def recorded(*arguments):
        layout = layout_of(*arguments)
        seen.append([bool(layer.kept_inputs) for layer in layout.layers[1:]])
        return layout

    monkeypatch.setattr(cpu, "threads_for", lambda *_: 3)
    monkeypatch.setattr(cpu, "can_team", lambda *_: True)
    monkeypatch.setattr(cpu, "CpuLayout", recorded)
    return seen


def rows_for(inputs, count=62, weights=None):
    """The last batch has fewer rows than the team has threads."""
    x = np.random.default_rng(count).normal(size=(count, inputs))
    return eg.Dataset(x, np.sin(x[:, :2]), sample_weight=weights)


def assert_trains_as_numpy(net, data, tolerance=1e-4, **options):
    """Compare the changes of the weights, so that the first weights cannot hide a wrong gradient."""
    changes = []
    for place in (ON_TEAM, {"device": "numpy"}):
        trainer = eg.Trainer(net.copy(), data, **OPTIONS | options | place)
        trainer.iterate(2)
        changes.append(trainer.net.weights - net.weights)
    assert_close(*changes, tolerance)


@pytest.mark.parametrize(
    ("weights", "options", "late"),
    swept(
        [
            (None, {}, [True, True, False]),
            (np.arange(62) % 5 // 3, {"dropout": 0.2}, [True, True, False]),
            (None, {"freeze": [1]}, [True, False, False]),
            (None, {"freeze": [0]}, [False, True, False]),
            (None, {"precision": "float64", "tolerance": 1e-11}, [True, True, False]),
        ],
        *range(4),
    ),
)
def test_steps_match_numpy(weights, options, late, late_layers):
    assert_trains_as_numpy(eg.FlatNetwork(SIZES, seed=0), rows_for(SIZES[0], weights=weights), **options)
    assert late_layers[-1] == late


@pytest.mark.sweep
def test_the_first_layer_of_an_embedding_is_never_late(late_layers):
    data = rows_for(40)
    net = eg.FlatNetwork((40, *SIZES[1:]), activation="silu", embedding=eg.Embedding(data.x, ramps=5, waves=3), seed=0)
    assert_trains_as_numpy(net, data)
    assert late_layers[-1] == [False, True, False]


def test_a_thread_with_several_tiles(late_layers, monkeypatch):
    monkeypatch.setattr("encogpy.engines.minibatch.cpu_layout._KEEPING_COST", 0.01)
    assert_trains_as_numpy(eg.FlatNetwork(SIZES, seed=0), rows_for(SIZES[0], 1000), batch_size=500)
    assert all(late_layers[-1])


def test_new_rows_may_outgrow_the_slots(late_layers):
    net = eg.FlatNetwork(SIZES, seed=0)
    ours, exact = (
        eg.Trainer(net.copy(), rows_for(SIZES[0], 20), **OPTIONS | {"batch_size": None} | place)
        for place in (ON_TEAM, {"device": "numpy"})
    )
    for count in (20, 21, 22, 90, 2, 19):
        for trainer in (ours, exact):
            trainer.iterate(data=rows_for(SIZES[0], count))
    assert_close(ours.net.weights - net.weights, exact.net.weights - net.weights, 1e-4)
    assert late_layers == [[True, True, False]]


def test_members_keep_their_own_factors():
    def trained(place):
        nets = eg.Ensemble([eg.FlatNetwork(SIZES, seed=seed) for seed in range(2)])
        first = weights_of(nets)
        eg.EnsembleTrainer(nets, rows_for(SIZES[0]), **OPTIONS | place).iterate(2)
        return weights_of(nets) - first

    assert_close(trained(ON_TEAM), trained({"device": "numpy"}), 1e-4)


def test_the_same_bits_whoever_takes_the_tasks_and_after_a_resume(monkeypatch, tmp_path):
    data = rows_for(SIZES[0])
    whole = eg.Trainer(eg.FlatNetwork(SIZES, seed=0), data, **OPTIONS | ON_TEAM)
    whole.iterate(6)
    monkeypatch.setattr(single_kernel, "_spins_after", lambda operations: 0)
    first = eg.Trainer(eg.FlatNetwork(SIZES, seed=0), data, **OPTIONS | ON_TEAM)
    first.iterate(2)
    first.save(tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", data, **ON_TEAM)
    resumed.iterate(4)
    assert_array_equal(resumed.net.weights, whole.net.weights)
