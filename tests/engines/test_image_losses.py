"""MSSSIM and MixLoss against scikit-image, finite differences and float64."""

import numpy as np
import pytest
from cases import assert_close, assert_matches_float64, swept
from conftest import DATA
from numpy.testing import assert_array_equal
from places import HAS_GPU, NUMPY, OPENCL, on_all_devices, on_layered_engines, sweeping
from skimage.metrics import structural_similarity

import encogpy as eg

SERVING = [place for place in OPENCL if not place.id.endswith(("fused_gpu", "epoch_gpu", "epoch_tensor"))]
MIX = eg.MixLoss((5, 7, 2), 0.6, sigmas=(2, 0.5, 1), data_range=2)


def problem(outputs, rows=37, output="sigmoid"):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, 4)), random.random((rows, outputs))
    y[::3] = y[::3, :1]
    return eg.FlatNetwork([4, 6, outputs], output=output, seed=0), eg.Dataset(x, y, sample_weight=np.arange(rows) % 4)


def showing(patch, target):
    """A network whose outputs are its biases, and one row."""
    net = eg.FlatNetwork([1, patch.size])
    net.weights = np.column_stack([np.zeros(patch.size), patch.ravel()]).ravel()
    return net, eg.Dataset([[0]], target.reshape(1, -1))


def patch_pairs(shape):
    random = np.random.default_rng(0)
    clean, flat = random.random(shape), np.full(shape, 0.8)
    noisy = clean + random.normal(0, 0.1, shape)
    return [(noisy, clean), (1 - clean, clean), (flat - 0.1, flat), (flat + 1e-3 * noisy, flat), (0 * flat, clean)]


@on_all_devices
@pytest.mark.parametrize(("sigma", "channels", "data_range"), swept([(0.5, 1, 1), (1.5, 3, 255), (8, 1, 1)], 1))
def test_one_scale_matches_scikit_image(sigma, channels, data_range, place):
    shape = (*[2 * int(3.5 * sigma + 0.5) + 1] * 2, channels)
    options = {"gaussian_weights": True, "sigma": sigma, "use_sample_covariance": False, "channel_axis": 2}
    loss = eg.MSSSIM(shape, sigmas=[sigma], data_range=data_range)
    for pair in data_range * np.array(patch_pairs(shape)):
        expected = structural_similarity(*pair, data_range=data_range, **options)
        actual = 1 - eg.Trainer(*showing(*pair), loss=loss, **place).evaluate()[0]
        assert actual == pytest.approx(expected, abs=1e-11 if place["device"] == "numpy" else 1e-5)


def test_scales_multiply_and_the_mix_adds_weighted_l1():
    x, y = patch_pairs((31, 31))[0]
    expected, offsets = 1, np.arange(-15, 16)
    for sigma in (0.5, 1, 2, 4, 8):
        window = np.outer(*[np.exp(-(offsets**2) / (2 * sigma**2))] * 2).ravel()
        (vx, s), (_, vy) = np.cov(x.ravel(), y.ravel(), aweights=window, bias=True)
        expected *= (2 * s + 0.03**2) / (vx + vy + 0.03**2)
    mx, my, l1 = (np.average(image.ravel(), weights=window) for image in (x, y, np.abs(x - y)))
    expected *= (2 * mx * my + 0.01**2) / (mx**2 + my**2 + 0.01**2)
    for loss, value in ((eg.MSSSIM(31), 1 - expected), (eg.MixLoss((31, 31)), 0.84 * (1 - expected) + 0.16 * l1)):
        assert eg.Trainer(*showing(x, y), loss=loss, device="numpy").evaluate()[0] == pytest.approx(value, rel=1e-12)


@on_all_devices
def test_gradient_matches_finite_differences_on_flat_patches_too(place):
    for pair in patch_pairs((5, 7, 2)):
        net, data = showing(*pair)
        ends = [
            [
                eg.Trainer(*showing(pair[0].ravel() + step, pair[1]), loss=MIX, device="numpy").evaluate()[0]
                for step in steps
            ]
            for steps in (1e-7 * np.eye(70), -1e-7 * np.eye(70))
        ]
        assert_close(eg.Trainer(net, data, loss=MIX, **place).evaluate()[1][1::2], np.subtract(*ends) / 2e-7, 1e-4)
    loss, gradient = eg.Trainer(*showing(pair[1], pair[1]), loss=MIX, **place).evaluate()
    assert (loss, np.abs(gradient).max()) == pytest.approx((0, 0), abs=1e-15)


def test_gradient_where_one_scale_is_zero():
    loss, y = eg.MSSSIM((1, 3), sigmas=(1e5, 0.5)), np.array([[0.5, 0.4, 0.6]])
    x = 0.5 - (y - 0.5) * 0.03**2 / (2 * y.var())
    terms, gradient = loss.measure(x, y)
    assert terms.sum() == pytest.approx(1, abs=1e-9)
    differences = [(loss.measure(x + h, y)[0] - loss.measure(x - h, y)[0]).sum() / 2e-7 for h in 1e-7 * np.eye(3)]
    assert_close(gradient[0], np.array(differences), 1e-6)


@pytest.mark.simulated
@sweeping(SERVING, "fused_cpu")
def test_engines_match_float64(place):
    assert_matches_float64(*problem(70, rows=6), place, loss=MIX)


@on_layered_engines
@pytest.mark.parametrize("precision", swept(["float32", "float64", "half"], *[0] * HAS_GPU))
def test_a_full_sized_patch(precision, place):
    if precision == ("float64" if "tensor" in place["engine"] else "half"):
        pytest.skip("the engine lacks this precision")
    assert_matches_float64(*problem(961, 300, "softplus"), place, loss=eg.MSSSIM(31), precision=precision)


@pytest.mark.parametrize("place", [NUMPY, *SERVING[:1]])
def test_training_resumes_and_evaluates(place, command):
    net, data = problem(70)
    trainer = eg.Trainer(net, data, loss=MIX, method="adam", batch_size=8, **place)
    first = trainer.iterate()
    trainer.save("run.h5")
    resumed = eg.Trainer.resume("run.h5", data, **place)
    eg.save_data(data, "data.npz")
    assert f"loss: {resumed.evaluate()[0]:.3f}"[:-1] in command("evaluate run.h5 data.npz --device numpy").out
    assert trainer.iterate(30) == resumed.iterate(30) < first
    assert_array_equal(net.weights, resumed.net.weights)


def test_a_checkpoint_of_format_1_keeps_its_loss():
    stored, data = DATA / "format-1" / "image-loss.h5", problem(70)[1]
    fresh = eg.Trainer(eg.load(stored), data, loss=MIX, device="numpy")
    assert eg.Trainer.resume(stored, data, "numpy").evaluate()[0] == fresh.evaluate()[0]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: eg.MSSSIM((8, 8)), "odd"),
        (lambda: eg.MSSSIM(10**6 + 1), "at most"),
        (lambda: eg.MSSSIM(7, sigmas=[]), "sigmas"),
        (lambda: eg.MSSSIM(7, sigmas=[0]), "sigma"),
        (lambda: eg.MSSSIM(7, sigmas=np.array(1.0)), "sigmas"),
        (lambda: eg.MSSSIM(np.array(7)), "patch_shape"),
        (lambda: eg.fit({"a": range(20), "b": range(20)}, target="b", loss=eg.MSSSIM(1)), "standardises"),
        (lambda: eg.MixLoss(7, alpha=1.1), "alpha"),
        (lambda: eg.Trainer(*problem(69), loss=MIX), "70 outputs"),
        (lambda: eg.Trainer(*problem(70, output="softmax"), loss=MIX), "softmax"),
        (lambda: eg.Trainer(*problem(70), loss=MIX, method="lm"), "not mix"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(eg.OptionError, match=words):
        make()
