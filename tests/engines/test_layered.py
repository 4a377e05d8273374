"""`layered` has every feature: each is checked here against the NumPy engine, in float64."""

import numpy as np
import pytest
from cases import TOLERANCES, Case, assert_close, outputs_of, swept
from places import OPENCL, SIMULATED, TENSOR_DEVICES

import encogpy as eg
from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Job, Selection
from encogpy.engines.select import run_on
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.network import made_monotonic
from encogpy.nn.topology import Monotonicity

ROWS = 21 if SIMULATED else 333
_PLACES = [place.values[0] for place in OPENCL if "layered" in place.id]
_SETTINGS = [
    *({**place, "precision": "float32"} for place in _PLACES),
    *({"device": device.id, "engine": "layered_tensor", "precision": "half"} for device in TENSOR_DEVICES),
]
_IN_FLOAT64 = [{**place, "precision": "float64"} for place in _PLACES if place["engine"] == "layered"]
in_each_precision = pytest.mark.parametrize(
    "place", swept(_SETTINGS + _IN_FLOAT64, *range(len(_SETTINGS))), ids=lambda place: "-".join(place.values())
)
swept_if_simulated = pytest.mark.sweep if SIMULATED else lambda test: test


def first_step(net, data, **options):
    """The loss and the gradient that training sees."""
    trainer = eg.Trainer(net.copy(), data, method=eg.Backprop(1, 0), seed=3, **options)
    return trainer.iterate(), net.weights - trainer.net.weights, trainer


def assert_steps_alike(net, data, place, **options):
    *actual, trainer = first_step(net, data, **place, **options)
    assert trainer.precision == place["precision"]
    for value, expected in zip(actual, first_step(net, data, device="numpy", **options), strict=False):
        assert_close(value, expected, 10 * TOLERANCES["float64"] + TOLERANCES[trainer.precision])
    return trainer


@pytest.mark.simulated
@swept_if_simulated
@in_each_precision
def test_dropout_has_the_masks_of_the_reference(place):
    """The derivative of tanh comes from its output, that of silu from its sum, and that of softmax from its row."""
    net, data = Case((5, 19, 7, 6, 3), ["tanh", "softmax", "silu"], rows=ROWS, weighted=True).build()
    trainer = assert_steps_alike(net, data, place, dropout=0.25, batch_size=ROWS // 2 + 1)
    tolerance, plain = TOLERANCES[trainer.precision], eg.Trainer(trainer.net, data, device="numpy")
    assert_close(trainer.evaluate()[1], plain.evaluate()[1], tolerance)
    assert_close(outputs_of(trainer, data.x), trainer.net.predict(data.x), tolerance)


@pytest.mark.sweep
@in_each_precision
@pytest.mark.parametrize(
    "case",
    [
        Case((139, 261, 135, 131), ["gelu", "sigmoid"], "softmax", rows=2100),
        Case((6, 20, 121), "tanh", "sigmoid", eg.MSSSIM(11, sigmas=[1.0]), rows=40),
        Case((6, 20, 4), "tanh", "linear", "gaussian", rows=ROWS),
    ],
    ids=["wide", "image loss", "row loss"],
)
def test_dropout_with_other_shapes_and_losses(case, place):
    net, data = case.build()
    y = np.abs(data.y[:, : 2 if case.loss == "gaussian" else None])
    assert_steps_alike(net, eg.Dataset(data.x, y), place, dropout=0.1, loss=case.loss)


def embedded(rows=ROWS, seed=0, **settings):
    """Its columns lie far outside the range of a half, and one has missing values."""
    random = np.random.default_rng(0)
    x, sample = (random.normal(size=(count, 3)) * [1, 1e6, 1e-4] for count in (rows, 50))
    x[::5, 0] = sample[0, 0] = np.nan
    embedding = eg.Embedding(sample, **{"ramps": 5, "waves": 3} | settings)
    net = eg.FlatNetwork([3, 19, 9, 2], activation="silu", embedding=embedding, seed=seed)
    net.weights += random.normal(0, 0.1, net.weights.size)
    y = random.normal(1, 1, (rows, 2))
    return net, eg.Dataset(x.astype(np.float32), y, sample_weight=np.arange(rows) % 4, allow_gaps=True)


@pytest.mark.simulated
@in_each_precision
def test_an_embedding_with_dropout_in_shuffled_batches(place):
    net, data = embedded()
    trainer = assert_steps_alike(net, data, place, dropout=0.25, batch_size=ROWS // 2 + 1)
    assert_close(outputs_of(trainer, data.x), trainer.net.predict(data.x), TOLERANCES[trainer.precision])


@pytest.mark.sweep
@in_each_precision
def test_a_monotonic_network_keeps_its_signs(place):
    net, data = embedded(waves=0)
    net = eg.FlatNetwork([3, 8, 2], activation="tanh", embedding=net.embedding, seed=0)
    net = made_monotonic(net, Monotonicity((1, -1, 0), (1, -1)))
    trained = [net.copy(), net.copy()]
    for network, where in zip(trained, (place, {"device": "numpy"}), strict=True):
        eg.Trainer(network, data, method=eg.Adam(0.1, epsilon=0.01), **where).iterate(10)
    signs = net.topology.signs()
    assert (trained[0].weights * signs).min() == 0
    assert (trained[0].weights[signs != 0] == 0).any()
    assert_close(trained[0].weights, trained[1].weights, 20 * TOLERANCES[place["precision"]])


def engine_with(nets, data, place, **settings):
    """An engine that gives the gradient by the inputs, and its rows."""
    topology, loss = nets[0].topology, as_loss(None, nets[0].activations[-1])
    job = Job(
        topology, loss, place.get("precision", "float64"), len(data), members=len(nets), by_inputs=True, **settings
    )

    def load(engine):
        engine.set_weights(np.array([net.weights for net in nets]))
        return engine, engine.load(Examples(data, topology, loss))

    return run_on(place["device"], place.get("engine", "auto"), job, load)


def plain(rows=ROWS, seed=0):
    net, data = Case((3, 19, 9, 2), "silu", rows=rows, weighted=True).build()
    return eg.FlatNetwork(net.sizes, activation="silu", seed=seed), data


@pytest.mark.parametrize("problem", [plain, embedded])
def test_the_references_input_gradient_matches_finite_differences(problem):
    (net, data), chosen = problem(12), Selection(2, 9, order=np.arange(12)[::-1], steps=np.array([5]))
    spreads = np.nanstd(data.x, axis=0)
    step = 1e-6 * spreads * np.random.default_rng(1).normal(size=data.x.shape)

    def engine_at(x):
        moved = eg.Dataset(x, data.y, sample_weight=data.sample_weight, allow_gaps=problem is embedded)
        return engine_with([net], moved, {"device": "numpy"}, dropout=0.3)

    above, below = (engine.summed_loss(rows, chosen) for engine, rows in map(engine_at, (data.x + step, data.x - step)))
    engine, rows = engine_at(data.x.astype(np.float64))
    moves = (step * np.isfinite(data.x))[chosen.order[2:9]]
    assert_close(np.sum(engine.both_gradients(rows, chosen)[1] * moves, axis=(1, 2)), (above - below) / 2, 1e-6)


@pytest.mark.simulated
@swept_if_simulated
@in_each_precision
@pytest.mark.parametrize(
    ("problem", "rows", "memory_limit"),
    swept([(embedded, ROWS, None), (plain, ROWS, None), *[(embedded, 60_000, 1_500_000)] * (not SIMULATED)], 0),
)
def test_input_gradient_of_members_with_their_own_dropout(problem, rows, memory_limit, place):
    nets, data = [problem(rows, seed)[0] for seed in (0, 1)], problem(rows)[1]
    chosen = Selection(3, rows - 2, order=np.random.default_rng(0).permutation(rows), steps=np.array([4, 7]))
    engine, loaded = engine_with(nets, data, place, dropout=(0.1, 0.3), memory_limit=memory_limit)
    exact, examples = engine_with(nets, data, {"device": "numpy"}, dropout=(0.1, 0.3))
    assert (engine.precision, type(loaded).__name__ == "Stream") == (place["precision"], bool(memory_limit))
    actual, expected = engine.both_gradients(loaded, chosen)[1], exact.both_gradients(examples, chosen)[1]
    # A missing value stands on the edge of a bin, where rounding picks the side.
    present = np.isfinite(data.x[chosen.order[3:-2]])
    for column in range(3):
        rows = present[:, column]
        assert_close(actual[:, rows, column], expected[:, rows, column], 3 * TOLERANCES[engine.precision])
