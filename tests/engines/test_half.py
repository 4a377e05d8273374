"""Half precision on tensor cores, and what stands in for it elsewhere."""

from contextlib import nullcontext

import numpy as np
import pytest
from cases import Case, assert_close, assert_matches_float64, check_case, random_cases, regression
from numpy.testing import assert_array_equal
from places import OPENCL_DEVICES, TENSOR_DEVICES, has_tensor_cores, on_every_opencl_device, on_half_engines

import encogpy as eg


@on_half_engines
@pytest.mark.parametrize("case", list(random_cases(24, widest=60, most_rows=800, seed=3)), ids=str)
def test_random_shapes(case, place):
    check_case(case, place, "half")


@pytest.mark.parametrize("device", list(filter(has_tensor_cores, OPENCL_DEVICES)), ids=str)
@pytest.mark.parametrize("case", list(random_cases(16, widest=300, most_rows=800, seed=1)), ids=str)
def test_random_wide_shapes(case, device):
    check_case(case, {"device": device}, "half")


@on_half_engines
@pytest.mark.parametrize("sizes", [(32, 32, 32, 1), (64, 64, 64, 64, 16), (20, 100, 70, 40)], ids=str)
def test_many_rows(sizes, place):
    check_case(Case(sizes, rows=150_001, weighted=True), place, "half")


@on_half_engines
@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e3, 1e12])
def test_deltas_of_any_size(scale, place):
    """With no weights in the last layer but its biases, the deltas are as small or large as the targets."""
    net, data = Case((9, 20, 20, 3), rows=5000).build()
    assert_matches_float64(net, eg.Dataset(data.x, data.y * scale), place, precision="half")
    net.weights[: net.weight_index[1]] = 0
    assert_matches_float64(net, eg.Dataset(data.x, data.y * scale), place, precision="half")


@on_half_engines
def test_deltas_that_grow_along_the_rows(place):
    net, data = Case((9, 20, 20, 3), rows=200_000).build()
    targets = np.abs(data.y) * np.geomspace(1, 1e9, len(data))[:, None]
    assert_matches_float64(net, eg.Dataset(data.x, targets), place, precision="half")


@on_half_engines
def test_shuffled_training_follows_float64_and_repeats(place, tmp_path):
    options = {"method": eg.Backprop(0.02), "batch_size": 100, "seed": 1, "l2": 0.01}
    data = regression(rows=1050)[1]
    first, again = (eg.Trainer(regression()[0], data, precision="half", **options, **place) for _ in range(2))
    exact = eg.Trainer(regression()[0], data, device="numpy", **options)
    assert first.iterate(4) == pytest.approx(exact.iterate(4), rel=3e-3)
    assert_close(first.net.weights, exact.net.weights, 3e-3)

    again.iterate(2)
    again.save(tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", data, **place)
    resumed.iterate(2)
    assert_array_equal(resumed.net.weights, first.net.weights)


@on_half_engines
def test_overflow_is_never_silent(place):
    net, data = Case((3, 9, 2), "relu").build()
    trainer = eg.Trainer(net, data, precision="half", **place)
    with pytest.raises(eg.DataError, match="too large for float16"):
        trainer.fit(validation=eg.Dataset(data.x * 1e6, data.y))
    net.weights *= 1e5
    with pytest.raises(eg.DataError, match="overflows"):
        eg.predict(net, data.x, precision="half", **place)
    with pytest.raises(eg.DivergenceError, match="half"):
        trainer.iterate()


@on_every_opencl_device
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_inputs_outside_its_range_run_in_float32(device, scale):
    net, data = regression()
    net.weights[net.weight_index[1] :] /= scale
    with pytest.warns(eg.EncogWarning, match="float32"):
        trainer = assert_matches_float64(net, eg.Dataset(data.x * scale, data.y), {"device": device}, precision="half")
    assert trainer.precision == "float32"


@pytest.mark.parametrize("device", [d for d in OPENCL_DEVICES if not has_tensor_cores(d)], ids=str)
def test_other_devices_run_float32_and_say_so(device):
    with pytest.warns(eg.EncogWarning, match="Running in float32.*no half precision"):
        assert eg.Trainer(*regression(), device=device, precision="half").precision == "float32"


@pytest.mark.parametrize("device", TENSOR_DEVICES, ids=str)
@pytest.mark.parametrize(("rows", "memory_limit"), [(8192, None), (8193, None), (200_000, 1 << 21)])
def test_epoch_gpu_rounds_as_the_precision_that_it_reports(rows, memory_limit, device):
    (net, data), (exact, _) = regression(rows), regression(rows)
    start, precision = net.weights.copy(), "half" if rows == 8192 else "float32"
    options = {"method": eg.Backprop(0.1), "batch_size": 8000 if memory_limit else None, "seed": 0}
    place = {"device": device, "engine": "epoch_gpu", "precision": "half", "memory_limit": memory_limit}
    with nullcontext() if precision == "half" else pytest.warns(eg.EncogWarning, match="Running in float32"):
        trainer = eg.Trainer(net, data, **place, **options)
    trainer.iterate()
    eg.Trainer(exact, data, device="numpy", **options).iterate()
    error = np.abs(net.weights - exact.weights).max() / np.abs(exact.weights - start).max()
    assert trainer.precision == precision
    assert 1e-5 < error < 3e-3 if precision == "half" else error < 1e-5
