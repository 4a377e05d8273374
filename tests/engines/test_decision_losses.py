"""Losses of a distribution, missing targets, and weights that keep their signs."""

import numpy as np
import pytest
from cases import Case, assert_close, assert_matches_float64, regression, swept
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl, on_epoch_engines, on_opencl_engines
from scipy import stats
from sklearn.metrics import mean_pinball_loss

import encogpy as eg
from encogpy.nn.losses.elementwise import LogDeviation
from encogpy.nn.network import made_monotonic
from encogpy.nn.topology import Monotonicity

LEVELS = eg.Quantile([0.1, 0.5, 0.8])


def problem(outputs, targets, output="linear", rows=45):
    net, data = Case((3, 9, outputs), output=output, rows=rows, weighted=True).build()
    y = np.where(np.random.default_rng(1).random((rows, targets)) < 0.3, np.nan, data.y[:, :targets])
    return net, eg.Dataset(data.x, y, sample_weight=data.sample_weight, allow_gaps=True)


def pinball(outputs, y):
    cells = zip(outputs.reshape(-1, 3), np.nan_to_num(y).ravel(), strict=True)
    each = [
        [mean_pinball_loss([t], [q], alpha=a) for q, a in zip(quantiles, LEVELS.levels, strict=True)]
        for quantiles, t in cells
    ]
    return np.mean(each, axis=1).reshape(y.shape)


@pytest.mark.parametrize(
    ("loss", "outputs", "of_cells"),
    [
        ("mse", 2, lambda outputs, y: (outputs - y) ** 2),
        ("gaussian", 4, lambda outputs, y: -stats.norm.logpdf(y, outputs[:, ::2], np.exp(outputs[:, 1::2]))),
        (LogDeviation(), 2, lambda outputs, y: -stats.norm.logpdf(y, 0, np.exp(outputs)) - np.log(2 * np.pi) / 2),
        (LEVELS, 6, pinball),
    ],
)
def test_the_loss_is_the_mean_over_the_cells_that_are_present(loss, outputs, of_cells):
    net, data = problem(outputs, 2)
    trainer, cells = eg.Trainer(net, data, loss=loss, device="numpy"), of_cells(net.predict(data.x), data.y)
    weights = data.sample_weight[:, None] * ~np.isnan(data.y)
    for rows, arguments in ((slice(None), ()), (slice(3, 23), (3, 20))):
        assert trainer.evaluate(*arguments)[0] == pytest.approx(
            np.average(np.nan_to_num(cells[rows]), None, weights[rows])
        )
    gradient, direction = trainer.evaluate()[1], np.random.default_rng(0).normal(0, 1e-6, net.weights.size)
    net.weights += direction
    above = trainer.evaluate()[0]
    net.weights -= 2 * direction
    assert_close((above - trainer.evaluate()[0]) / 2, gradient @ direction, 1e-6)


@on_opencl_engines
@pytest.mark.parametrize(
    ("loss", "outputs", "output"),
    swept(
        [
            ("mse", 2, "linear"),
            ("gaussian", 4, "linear"),
            (LEVELS, 6, "linear"),
            (LogDeviation(), 2, "linear"),
            ("cross_entropy", 2, "sigmoid"),
            ("mse", 2, "softmax"),
        ],
        0,
    ),
    ids=str,
)
def test_kernels_skip_missing_targets(loss, outputs, output, place):
    net, data = problem(outputs, 2, output)
    data = eg.Dataset(data.x, np.abs(data.y) / 1.5, sample_weight=data.sample_weight, allow_gaps=True)
    assert_matches_float64(net, data, place, loss=loss, slices=[(0, None), (3, 20)])


@on_epoch_engines
def test_the_shared_build_learns_deviations(place):
    assert_matches_float64(*problem(2, 2), place, loss=LogDeviation())


@needs_opencl
@pytest.mark.parametrize(("loss", "outputs"), [("gaussian", 2), (LEVELS, 3)], ids=str)
def test_a_trainer_learns_noise_that_grows_and_resumes(loss, outputs, tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 4000)
    data, net = eg.Dataset(x, x + np.exp(x - 1) * random.normal(size=4000)), eg.FlatNetwork([1, 4, outputs], seed=0)
    trainer = eg.Trainer(net, data, loss=loss, engine="general")
    trainer.iterate(300)
    at = np.array([[-0.7], [0.0], [0.7]])
    expected = np.hstack([at, at - 1]) if outputs == 2 else at + np.exp(at - 1) * stats.norm.ppf(LEVELS.levels)
    assert_allclose(net.predict(at), expected, atol=0.1)
    trainer.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", data, engine="general").iterate(3) == trainer.iterate(3)


def test_levenberg_marquardt_solves_each_target_from_its_own_rows():
    _, data = problem(2, 2)
    net = eg.FlatNetwork([3, 2], seed=0)
    data = eg.Dataset(data.x, data.y, allow_gaps=True)
    eg.Trainer(net, data, method=eg.LevenbergMarquardt(damping=1e-9), precision="float64").iterate()
    for fitted, y in zip(net.weights.reshape(2, 4), data.y.T, strict=True):
        x = np.column_stack([data.x, np.ones(len(y))])[~np.isnan(y)]
        assert_allclose(fitted, np.linalg.lstsq(x, y[~np.isnan(y)], rcond=None)[0], atol=1e-7)


def test_what_cannot_be_missing_or_shared_out_is_refused():
    with pytest.raises(eg.DataError, match="y has nan"):
        eg.Dataset([1, 2], [1, np.nan])
    with pytest.raises(eg.DataError, match="needs whole rows of targets"):
        eg.Trainer(*problem(2, 2, "softmax"), device="numpy")
    with pytest.raises(eg.DataError, match="no row with a target"):
        eg.Trainer(eg.FlatNetwork([1, 1]), eg.Dataset([1], [np.nan], allow_gaps=True), device="numpy")
    with pytest.raises(eg.OptionError, match="needs 2 outputs for each target"):
        eg.Trainer(*problem(3, 1), loss="gaussian", device="numpy")
    for levels in ([], [0.5, 0.5], [1.0], "half"):
        with pytest.raises(eg.OptionError, match="level"):
            eg.Quantile(levels)


def monotonic(staged):
    net, data = regression()
    if staged:
        net = eg.FlatNetwork([3, 9, 8, 2], activation="relu", embedding=eg.Embedding(data.x, 4, 0), seed=0)
    return made_monotonic(net, Monotonicity((1, 0, -1), (1, 1))), data


@needs_opencl
@pytest.mark.parametrize("staged", swept([False, True], 1))
def test_weights_keep_their_signs_on_the_device_as_on_the_host(staged, tmp_path):
    (net, data), on_host = monotonic(staged), monotonic(staged)[0]
    options = {"method": eg.Adam(0.05), "batch_size": 20, "seed": 0}
    eg.Trainer(net, data, **options).iterate(15)
    eg.Trainer(on_host, data, device="numpy", **options).iterate(15)
    assert_allclose(net.weights, on_host.weights, atol=2e-3)
    assert np.count_nonzero(net.weights == 0) > 3
    slopes = net.jacobian(10 * data.x)
    assert slopes[..., 0].min() >= 0 >= slopes[..., 2].max()
    assert slopes[..., 0].max() > 0
    assert slopes[..., 1].any()
    eg.save(net, tmp_path / "net.h5")
    assert_array_equal(eg.load(tmp_path / "net.h5").topology.signs(), net.topology.signs())
    with pytest.raises(eg.OptionError, match="cannot keep a model monotonic"):
        eg.Trainer(net, data, method="scg")
