"""Every engine against float64."""

from dataclasses import replace

import numpy as np
import pytest
from cases import (
    ACTIVATIONS,
    Case,
    assert_close,
    assert_matches_float64,
    check_case,
    random_cases,
    regression,
    swept,
)
from numpy.testing import assert_array_equal
from places import (
    NARROW,
    OPENCL,
    SIMULATED,
    lacks_float64,
    needs_pocl,
    on_every_opencl_device,
    on_layered_engines,
    on_narrow_engines,
    on_opencl_engines,
    sweeping,
)

import encogpy as eg
from encogpy.engines import opencl, select, single_kernel
from encogpy.engines.engine import Variant
from encogpy.engines.fused.cpu import FusedCpuEngine
from encogpy.engines.layered import engine as layered
from encogpy.engines.layered import plan as layered_plan
from encogpy.engines.layered.plan import LaunchPlan
from encogpy.runtime.gemm import cpu_tiles
from encogpy.runtime.queue import Queue

SWEEP = list(random_cases(24, widest=300, most_rows=800, seed=1))


def test_sweep_covers_what_it_claims():
    assert {name for case in SWEEP for name in case.hidden} == {case.output for case in SWEEP} == set(ACTIVATIONS)
    assert {len(case.sizes) - 1 for case in SWEEP} == {1, 2, 3, 4, 5, 6}
    assert {1, 300} <= {size for case in SWEEP for size in case.sizes}
    assert {1, 47, 49, 255, 257} <= {case.rows for case in SWEEP}


@on_opencl_engines
@pytest.mark.parametrize("case", swept(SWEEP, 6), ids=str)
def test_random_shapes(case, place):
    check_case(case, place)


@sweeping(OPENCL, "fused_cpu", "layered")
@pytest.mark.parametrize(
    "case",
    swept(
        [
            Case((64, 64, 64, 64, 16), rows=40_000),
            Case((300, 300, 300, 7), "relu", "softmax", rows=3000, weighted=True),
            Case(
                (5, 33, 17, 2),
                [eg.Activation("sin", frequency=2), eg.Activation("elliott", steepness=3)],
                loss=eg.Huber(0.3),
            ),
        ],
        1,
    ),
    ids=str,
)
def test_chosen_shapes(case, place):
    check_case(case, place)


@sweeping(OPENCL, "layered")
@pytest.mark.parametrize("case", swept(SWEEP[:16:3], 0), ids=str)
def test_float64(case, place):
    if lacks_float64(place):
        pytest.skip("this engine has no float64")
    check_case(case, place, "float64")


@pytest.mark.simulated
@pytest.mark.skipif(not SIMULATED, reason="runs under Oclgrind, from test_oclgrind.py")
@on_opencl_engines
@pytest.mark.parametrize("case", swept(random_cases(12, widest=13, most_rows=35, seed=2), 2, 6), ids=str)
def test_small_shapes(case, place):
    check_case(case, place)


@needs_pocl
@pytest.mark.parametrize(
    ("native_width", "precision"), swept([(4, "float32"), (4, "float64"), (8, "float32"), (16, "float32")], 3)
)
def test_cpu_kernels_for_other_processors(native_width, precision, monkeypatch):
    def variants(device, job):
        yield Variant(lambda: FusedCpuEngine(device, job, native_width), cycles=1)

    monkeypatch.setattr(FusedCpuEngine, "variants", variants)
    monkeypatch.setattr(layered, "cpu_tiles", lambda _, real: cpu_tiles(native_width, real))
    for engine in ("fused_cpu", "layered"):
        check_case(Case((19, 83, 3), rows=101), {"device": "cpu", "engine": engine}, precision)
    # Every side is longer than a tile's, and ends in part of one.
    check_case(Case((541, 275, 267, 3), rows=1061), {"device": "cpu", "engine": "layered"}, precision)


@on_narrow_engines
def test_rounding_does_not_grow_with_the_rows(place):
    """Equal rows are the worst case: every addition rounds the same way."""
    net, _ = regression()
    rows = 3_000_000
    x, y = np.broadcast_to(np.float32([0.3, -0.7, 1.1]), (rows, 3)), np.broadcast_to(np.float32([0.9, 0.1]), (rows, 2))
    expected = eg.Trainer(net, eg.Dataset(x[:1], y[:1]), device="numpy").evaluate()
    for actual, exact in zip(eg.Trainer(net, eg.Dataset(x, y), **place).evaluate(), expected, strict=True):
        assert_close(actual, exact, 1e-5)


@pytest.mark.simulated
@on_narrow_engines
def test_pass_in_several_launches(place, monkeypatch):
    monkeypatch.setattr(opencl.OpenCLEngine, "_chunk_rows", 11)
    net, data = regression()
    options = {"method": "adam", "batch_size": 25, "seed": 0}
    on_host = net.copy()
    assert_matches_float64(net, data, place, slices=[(0, None), (7, 22)], **options).iterate(1)
    eg.Trainer(on_host, data, device="numpy", **options).iterate(1)
    assert_close(net.weights, on_host.weights, 1e-6)
    assert_close(eg.predict(net, data.x, **place), net.predict(data.x), 1e-5)


@on_narrow_engines
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_columns_and_targets_of_any_scale(scale, place):
    """Each weight's gradient is judged on its own column's scale, where a small one cannot hide behind the others."""
    net, data = regression(rows=700)
    columns, first = np.geomspace(1e-10, 1e10, 3), slice(net.weight_index[-2], None)
    units = np.ones_like(net.weights)
    units[first].reshape(9, 4)[:, :3] = columns
    net.weights /= units
    net.weights[: net.weight_index[1]] *= scale
    units[: net.weight_index[1]] = 1 / scale
    data = eg.Dataset(data.x * columns, data.y * scale)
    (loss, gradient), exact = (eg.Trainer(net, data, **where).evaluate() for where in (place, {"device": "numpy"}))
    assert_close(loss, exact[0], 1e-5)
    assert_close(gradient / units, exact[1] / units, 1e-5)


@sweeping(NARROW, "layered", "epoch_cpu")
def test_confident_answers_keep_their_gradient(place):
    for output, y, weights in (("softmax", [0], [20, 0, 0, 0]), ("sigmoid", [[1, 0]], [20, 0, -21, 0])):
        net = eg.FlatNetwork([1, 2], output=output, weights=weights)
        loss, gradient = eg.Trainer(net, eg.Dataset([1], y), loss="cross_entropy", **place).evaluate()
        exact = eg.Trainer(net, eg.Dataset([1], y), loss="cross_entropy", device="numpy").evaluate()
        assert_close(loss, exact[0], 1e-5)
        assert_close(gradient, exact[1], 1e-5)


@sweeping(NARROW, "layered")
def test_tanh_over_its_range(place):
    sums = np.concatenate([np.linspace(-12, 12, 4001), np.geomspace(1e-30, 1e30, 500)]).astype(np.float32)
    outputs = eg.predict(eg.FlatNetwork([1, 1], output="tanh", weights=[1, 0]), sums, **place)[:, 0]
    np.testing.assert_allclose(outputs, np.tanh(sums.astype(float)), rtol=6e-7, atol=1e-37)
    assert np.abs(outputs).max() <= 1


@on_narrow_engines
def test_same_bits_every_time(place):
    runs = []
    for _ in range(2):
        net, data = regression(rows=30_000)
        runs.append((eg.Trainer(net, data, **place).iterate(20), *net.weights))
    assert_array_equal(*runs)


@on_narrow_engines
def test_weightless_row_is_absent_even_if_its_loss_overflows(place):
    net, data = regression()
    y, weights = data.y.copy(), np.ones(len(data))
    y[4], weights[4] = 1e30, 0
    assert_matches_float64(net, eg.Dataset(data.x, y, sample_weight=weights), place)


@on_every_opencl_device
@pytest.mark.sweep
def test_a_long_run_takes_a_tuned_engine_unless_the_network_is_very_deep(device):
    net, data = regression()
    assert eg.Trainer(net, data, device=device, expected_iterations=10**9).engine.startswith("fused")
    # With so few rows, a step is mostly its launches, of which the mini-batch engines need the fewest.
    for depth, engine in ((20, ("layered", "epoch")), (300, "general")):
        deep = eg.FlatNetwork([3, *[4] * depth, 2], activation="sigmoid", seed=0)
        assert assert_matches_float64(deep, data, {"device": device}).engine.startswith(engine)


def launches_of(action, monkeypatch):
    launched, run = [], Queue.run
    with monkeypatch.context() as patch:
        patch.setattr(Queue, "run", lambda queue, launches: run(queue, (launched.append(x) or x for x in launches)))
        patch.setattr(Queue, "write", lambda *_: pytest.fail("uploaded again"))
        action()
    return [launch.kernel.name for launch in launched]


@on_every_opencl_device
def test_an_iteration_is_two_launches_and_no_upload(device, monkeypatch):
    trainer = eg.Trainer(*regression(rows=50_000), device=device)
    launched = launches_of(lambda: trainer.iterate(50), monkeypatch)
    assert [name for name in launched if name != "snapshot"] == [trainer.engine, "update"] * 50


@on_every_opencl_device
def test_small_steps_share_a_launch(device, monkeypatch):
    trainer = eg.Trainer(*regression(), device=device, method="adam", batch_size=10, shuffle=False)
    launched = launches_of(lambda: trainer.iterate(500), monkeypatch)
    assert set(launched) - {"snapshot"} in ({"persistent"}, {"epoch_gpu"})
    assert len(launched) < 100


@on_every_opencl_device
def test_a_wide_network_goes_layer_by_layer(device):
    net, data = Case((300, 900, 900, 5), rows=2000).build()
    trainer = assert_matches_float64(net, data, {"device": device})
    assert trainer.engine.startswith(("layered", "epoch"))
    # A network of this size has its weights put back in order on the device.
    on_host = net.copy()
    for network, where in ((net, device), (on_host, "numpy")):
        eg.Trainer(network, data, device=where, method="backprop").iterate(2)
    assert_close(net.weights, on_host.weights, 1e-6)


@on_layered_engines
@pytest.mark.parametrize("shape", swept(range(6), 2))
def test_every_shape_of_tile(shape, place, monkeypatch):
    def with_one_shape(device, job, offered, half=False):
        plan, tiles = LaunchPlan(device, job, offered, half), offered[shape % len(offered)]
        plan.runs = plan._cut_stages([tiles], job.rows, 17_000)[1]
        plan.gradient_tiles = tiles if tiles.m >= 32 else plan.gradient_tiles
        return plan

    monkeypatch.setattr(layered, "LaunchPlan", with_one_shape)
    case = Case((139, 261, 35, 131), ["gelu", "softmax"], rows=2100, weighted=True)
    for precision in ("float32", "half")[: 1 + ("tensor" in place["engine"])]:
        check_case(case, place, precision)


@on_layered_engines
def test_scratch_is_bounded_whatever_the_rows(place, monkeypatch):
    for machine in ("_CPU", "_GPU"):
        monkeypatch.setattr(layered_plan, machine, replace(getattr(layered_plan, machine), scratch_bytes=100_000))
    trainer = assert_matches_float64(*regression(rows=20_000), place)
    assert 0 < 4 * trainer._recovery.optimizer.engine._scratch.count < 110_000


@on_every_opencl_device
@pytest.mark.parametrize("batch_size", [None, 1500])
def test_steps_that_several_groups_share(device, batch_size):
    """On NVIDIA, the group that finishes last does the update, and must see what all the others wrote."""
    options = {"method": eg.Backprop(0.05), "batch_size": batch_size, "seed": 0, "l2": 0.01}
    first, again, exact = (
        eg.Trainer(*regression(rows=4000), device=where, **options) for where in (device, device, "numpy")
    )
    assert first.iterate(200) == pytest.approx(exact.iterate(200), rel=1e-4)
    assert_close(first.net.weights, exact.net.weights, 1e-4)
    assert first.iterate(3000) == again.iterate(3200)
    assert_array_equal(first.net.weights, again.net.weights)


@needs_pocl
@pytest.mark.parametrize("engine", ["fused_cpu", "epoch_cpu"])
def test_a_team_of_threads_gets_the_same_bits_whoever_takes_its_tasks(engine, monkeypatch):
    """Groups that never wait leave at once, and more groups than threads cannot all run together."""

    def run(spins):
        with monkeypatch.context() as patch:
            patch.setattr(single_kernel, "_spins_after", lambda operations: spins)
            patch.setattr(select.ENGINES[engine], "_groups_for", lambda *_: 3)
            patch.setattr(f"{select.ENGINES[engine].__module__}.can_team", lambda *_: True)
            trainer = eg.Trainer(*regression(rows=900), device="cpu", engine=engine, **options)
            assert set(launches_of(lambda: trainer.iterate(100), monkeypatch)) == {
                "snapshot",
                "order_rows",
                "persistent",
            }
        return trainer.net.weights

    options = {"method": eg.Backprop(0.05), "batch_size": 250, "seed": 0, "l2": 0.01}
    exact = eg.Trainer(*regression(rows=900), device="numpy", **options)
    exact.iterate(100)
    assert_close(patient := run(1 << 21), exact.net.weights, 1e-4)
    for spins in (0, 100, 1 << 21):
        assert_array_equal(run(spins), patient)
