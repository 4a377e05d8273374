"""The encoders of neural fields, and the sparse steps of a table."""

import pickle

import numpy as np
import pytest
from cases import assert_close, assert_matches_float64, swept
from expressions import differences
from numpy.testing import assert_allclose, assert_array_equal
from places import lacks_float64, needs_opencl, on_half_engines, on_layered_engines
from scipy.interpolate import RegularGridInterpolator

import encogpy as eg
from encogpy.errors import OutOfOpenCLResources
from encogpy.optim.on_table import TableOptimizer
from encogpy.runtime.queue import Queue
from encogpy.support.faults import Unreadable


def grid_for(x):
    """Its finest level is hashed, and its coarsest is not."""
    return eg.HashGrid(x, levels=3, table_size=2 ** (3 + x.shape[1]), coarsest=1, finest=20)


def field(encoder=grid_for, inputs=2, rows=48, seed=0):
    """Some rows lie outside the encoder's box."""
    random = np.random.default_rng(inputs)
    x = random.uniform(-2, 5, (rows, inputs))
    net = eg.FlatNetwork([inputs, 6, 2], embedding=encoder(0.9 * x), seed=seed)
    for values in net.embedding.parameters(net.weights).values():
        values[:] = random.normal(0, 0.5, values.shape)
    return net, eg.Dataset(x, np.column_stack([np.sin(x.sum(axis=1)), np.cos(2 * x[:, 0])]))


def fourier_for(x):
    return eg.FourierFeatures(x, 5, scale=1)


@pytest.mark.parametrize("inputs", [1, 2, 3, 4])
def test_a_level_that_fits_its_table_interpolates_as_scipy_does(inputs):
    random = np.random.default_rng(0)
    grid = eg.HashGrid([[-1] * inputs, [3] * inputs], levels=1, features=3, finest=4)
    table, x = random.normal(size=(5**inputs, 3)), random.uniform(-1, 3, (20, inputs))
    interpolate = RegularGridInterpolator([np.linspace(-1, 3, 5)] * inputs, table.reshape(*[5] * inputs, 3))
    assert_allclose(grid.encode(x, {"table": table}).features, interpolate(x[:, ::-1]))


def test_a_finer_level_takes_the_published_hash():
    grid = eg.HashGrid([[0, 0, 0], [64, 64, 64]], levels=1, features=1, table_size=1024, finest=64)
    features = grid.encode(np.array([[3.0, 60, 17]]), {"table": np.arange(1024.0)[:, None]}).features
    assert features == (3 ^ 60 * 2654435761 ^ 17 * 805459861) % 1024


def test_the_finest_level_has_a_corner_for_each_pixel():
    for shape in ((256, 256), (30, 500), (5, 60, 40), (1000,)):
        x = np.indices(shape).reshape(len(shape), -1).T
        assert eg.HashGrid(x).describe()["cells"][-1].tolist() == [side - 1 for side in shape]


@pytest.mark.parametrize("encoder", [grid_for, fourier_for])
@pytest.mark.parametrize("inputs", [1, 2, 3, 4])
def test_the_reference_matches_finite_differences(encoder, inputs):
    net, data = field(encoder, inputs, rows=9)
    by_weights, by_inputs = net.vjp(data.x, data.y)
    assert_close(by_inputs, differences(lambda x: np.sum(net.predict(x) * data.y), data.x), 1e-7)
    move, moved = np.random.default_rng(0).normal(0, 1e-6, len(by_weights)), [net.copy(), net.copy()]
    moved[0].weights += move
    moved[1].weights -= move
    assert_close(by_weights @ move, np.sum((moved[0].predict(data.x) - moved[1].predict(data.x)) * data.y) / 2, 1e-6)


@pytest.mark.simulated
@on_layered_engines
@pytest.mark.parametrize(
    ("encoder", "inputs", "precision"),
    swept(
        [
            (grid_for, 2, "float32"),
            (fourier_for, 3, "float32"),
            (grid_for, 1, "float32"),
            (grid_for, 3, "float64"),
            (lambda x: eg.HashGrid(x, 2, features=3, table_size=64, finest=5), 4, "float32"),
            (fourier_for, 1, "float64"),
        ],
        0,
        1,
    ),
)
def test_kernels_match_float64(encoder, inputs, precision, place):
    if precision == "float64" and lacks_float64(place):
        pytest.skip("this engine has no float64")
    net, data = field(encoder, inputs)
    assert_matches_float64(net, data, place, precision=precision, slices=[(0, None), (5, 20)])
    on_device = net.vjp(data.x, data.y, precision=precision, **place)
    for actual, expected in zip(on_device, net.vjp(data.x, data.y), strict=True):
        assert_close(actual, expected, 1e-5)
    both = eg.Ensemble([net, field(encoder, inputs, seed=1)[0]])
    assert_close(eg.predict(both, data.x, precision=precision, **place), both.predict(data.x), 1e-5)


@on_half_engines
def test_a_table_in_half_precision(place):
    if "layered" in place["engine"]:
        assert assert_matches_float64(*field(), place, precision="half").precision == "half"


def trained(place, iterations=3, members=2, **options):
    nets, data = [field(seed=seed)[0] for seed in range(members)], field()[1]
    trainer = eg.EnsembleTrainer(
        nets, data, **{"method": eg.Adam(0.01), "batch_size": 16, "seed": 0} | options, **place
    )
    trainer.iterate(iterations)
    return trainer, data


def weights_of(trainer):
    return np.array([net.weights for net in trainer.nets])


@pytest.mark.simulated
@on_layered_engines
@pytest.mark.parametrize(
    "options",
    swept([{}, {"method": "irprop+", "batch_size": None}, {"freeze": [0, 1]}, {"freeze": "embedding"}], 0),
    ids=str,
)
def test_steps_match_the_reference_repeat_and_resume(options, place, tmp_path):
    trainer, data = trained(place, **options)
    assert_close(weights_of(trainer), weights_of(trained({"device": "numpy"}, **options)[0]), 1e-4)
    first = trained(place, iterations=1, **options)[0]
    first.evaluate()  # Its gradient must not stay in the table's sums.
    first.iterate()
    first.save(tmp_path / "run.h5")
    resumed = eg.EnsembleTrainer.resume(tmp_path / "run.h5", data, **place)
    resumed.iterate()
    assert_array_equal(weights_of(resumed), weights_of(trainer))


@pytest.mark.simulated
@on_layered_engines
def test_chunks_that_reach_much_and_little_of_a_level_add_up(place):
    """A GPU sweeps the middle level after 16 rows, and lists its entries after one."""
    results = []
    for where in (place, {"device": "numpy"}):
        net, data = field(lambda x: eg.HashGrid(x, levels=3, coarsest=2, finest=60), rows=17)
        trainer = eg.Trainer(net, data, method=eg.Adam(0.01), **where)
        if where is place:
            optimizer = trainer._recovery.optimizer
            optimizer.engine._chunk_rows = 16
            optimizer._plan_for_rows()
        trainer.iterate(3)
        results.append(net.weights)
    assert_close(*results, 1e-4)


@on_layered_engines
def test_a_step_neither_moves_nor_reads_what_its_rows_do_not_reach(place, monkeypatch):
    _, data = field()
    net = eg.FlatNetwork([2, 6, 2], embedding=eg.HashGrid(data.x, levels=3, finest=300), seed=0)
    before = net.weights = net.weights.astype(np.float32)
    trainer = eg.Trainer(net, data.take([0, 1]), method=eg.Adam(weight_decay=0.1), l2=0.1, **place)
    trainer.iterate()
    after_first, read, sizes = net.weights.copy(), Queue.read, []
    monkeypatch.setattr(
        Queue, "read", lambda queue, buffer, *rest: sizes.append(buffer.count) or read(queue, buffer, *rest)
    )
    trainer.iterate(2, data=data.take([2, 3]))
    assert max(sizes) < 1000
    trainer.close()
    del trainer
    reached = [net.vjp(data.x[rows], np.ones((2, 2)))[0] != 0 for rows in ([0, 1], [2, 3])]
    assert_array_equal(after_first != before, reached[0])
    assert_array_equal(net.weights != after_first, reached[1])


@on_layered_engines
def test_the_best_table_is_kept(place):
    results = []
    for where in (place, {"device": "numpy"}):
        net, data = field(rows=96)
        trainer = eg.Trainer(net, data.take(slice(48)), method=eg.Adam(0.03), batch_size=16, seed=0, **where)
        result = trainer.fit(100, validation=data.take(slice(48, None)), patience=4)
        assert result.reason == "patience"
        results.append(net.weights)
    assert_close(*results, 1e-3)


@on_layered_engines
def test_streamed_rows_give_the_same_steps(place):
    def weights(**limit):
        net, data = field(rows=20_000)
        trainer = eg.Trainer(net, data, method=eg.Adam(0.01), **place, **limit)
        trainer.iterate(3)
        assert trainer.streaming == bool(limit)
        return net.weights

    assert_close(weights(memory_limit=600_000), weights(), 1e-4)


@on_layered_engines
@pytest.mark.parametrize("failure", [OutOfOpenCLResources("Out of memory", -4), KeyboardInterrupt()], ids=repr)
@pytest.mark.filterwarnings("ignore:Going on in smaller slices")
def test_a_burst_that_fails_before_the_tables_update_loses_nothing(failure, place, monkeypatch):
    expected, enqueue, left = trained(place, iterations=4)[0], Queue._enqueue, [5]
    trainer = trained(place, iterations=1)[0]
    trainer._recovery.optimizer._burst_steps = 100

    def failing(queue, launch):
        left[0] -= launch.kernel.name == "update_table"
        if not left[0]:
            left[0] = -1
            raise failure
        return enqueue(queue, launch)

    monkeypatch.setattr(Queue, "_enqueue", failing)
    try:
        trainer.iterate(3)
    except KeyboardInterrupt:
        trainer.iterate(4 - trainer.iteration)
    assert left[0] < 0
    assert isinstance(trainer._recovery.optimizer, TableOptimizer)
    assert_close(weights_of(trainer), weights_of(expected), 1e-6)


@needs_opencl
def test_a_table_that_overflows_keeps_its_last_finite_values():
    net, data = field()
    trainer = eg.Trainer(net, data, method=eg.Adam(1e38), freeze=[0, 1], engine="layered")
    with pytest.raises(eg.DivergenceError):
        trainer.iterate(20)
    assert np.abs(net.weights).max() < np.finfo(np.float32).max


@pytest.mark.parametrize("encoder", [grid_for, fourier_for])
def test_files_and_pickles_give_the_same_answers(encoder, tmp_path):
    net, data = field(encoder)
    eg.save(net, tmp_path / "field.h5")
    for stored in (eg.load(tmp_path / "field.h5"), pickle.loads(pickle.dumps(net))):
        assert_array_equal(stored.predict(data.x), net.predict(data.x))


@pytest.mark.parametrize(
    "damage",
    [
        {"table_size": 24},
        {"features": 0},
        {"spans": np.zeros(2)},
        {"cells": np.array([[4, -1]])},
        {"cells": np.ones(2)},
    ],
    ids=str,
)
def test_a_damaged_grid_is_refused(damage):
    with pytest.raises(Unreadable):
        eg.HashGrid.from_description(field()[0].embedding.describe() | damage, 2)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: eg.HashGrid(np.eye(5)), eg.OptionError, "1 to 4 inputs, not 5"),
        (lambda: eg.HashGrid(np.eye(2), table_size=1000), eg.OptionError, "power of two"),
        (lambda: eg.HashGrid(np.eye(2), coarsest=9, finest=8), eg.OptionError, "coarsest"),
        (lambda: eg.HashGrid([[0, np.nan]]), eg.DataError, "nan"),
        (lambda: eg.FourierFeatures(np.empty((0, 2))), eg.DataError, "rows by columns"),
        (lambda: eg.FourierFeatures(np.eye(2), scale=0), eg.OptionError, "scale"),
        (lambda: eg.FlatNetwork([3, 1], embedding=eg.HashGrid(np.eye(2))), eg.OptionError, "takes 2 columns"),
    ],
)
def test_bad_settings_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
