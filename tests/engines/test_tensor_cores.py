"""What only NVIDIA runs: float32 by split operands, barriers across groups, and wgmma with its way back."""

import pytest
from cases import Case, assert_close, check_case, random_cases
from numpy.testing import assert_array_equal
from places import TENSOR_DEVICES

import encogpy as eg
from encogpy.engines import single_kernel
from encogpy.engines.fused import tensor
from encogpy.engines.fused.tensor_tiling import GroupShape
from encogpy.engines.layered import engine as layered
from encogpy.engines.layered.plan import LaunchPlan
from encogpy.engines.minibatch import gpu as minibatch
from encogpy.engines.persistent import GpuPhases
from encogpy.engines.tuned import pinned, setting_name
from encogpy.nn.ensemble import weights_of
from encogpy.runtime import programs, soundness
from encogpy.runtime.devices import Limits, limits_of

pytestmark = pytest.mark.parametrize("device", TENSOR_DEVICES, ids=str)


@pytest.mark.parametrize("case", list(random_cases(24, widest=48, most_rows=800, seed=3)), ids=str)
def test_random_shapes(case, device):
    check_case(case, {"device": device, "engine": "fused_tensor"})


@pytest.mark.parametrize("sizes", [(32, 32, 32, 1), (48, 48, 48, 48, 16), (70, 30, 7)], ids=str)
def test_many_rows(sizes, device):
    check_case(Case(sizes, rows=150_001, weighted=True), {"device": device, "engine": "fused_tensor"})


@pytest.mark.parametrize("precision", ["float32", "half"])
@pytest.mark.parametrize("in_turn", [False, True])
def test_both_orders_of_summing_the_gradient(in_turn, precision, device, monkeypatch):
    shape = GroupShape(warps=4, slabs=1, groups_per_unit=1, in_turn=in_turn)
    monkeypatch.setattr(tensor, "_HALF_SHAPES" if precision == "half" else "_FLOAT_SHAPES", (shape,))
    case = Case((19, 23, 7, 33, 3), ["gelu", "softmax", "tanh"], rows=40_001, weighted=True)
    check_case(case, {"device": device, "engine": "fused_tensor"}, precision)


@pytest.mark.parametrize(
    ("edit", "works"),
    [(programs._for_hopper, True), (lambda ptx: ptx, False), (lambda ptx: ptx.replace(programs._HIDDEN, b""), False)],
    ids=["as it is", "wrong answers", "refused"],
)
def test_wgmma_is_used_only_where_its_trial_is_right(edit, works, device, monkeypatch, request):
    def forget():
        programs._cached_build.cache_clear()
        soundness._multiplies_by_warpgroups.cache_clear()

    forget()
    request.addfinalizer(forget)
    monkeypatch.setattr(programs, "_for_hopper", edit)
    trainer = check_case(Case((300, 520, 270, 5), rows=20_001), {"device": device, "engine": "layered_tensor"}, "half")
    used = trainer._recovery.optimizer.engine._plan.tiles
    assert any(tiles.needs_warpgroups for tiles in used) == (works and limits_of(device).nvidia_capability == 90)


@pytest.mark.parametrize("tiles", ["128 by 64", "64 by 64", "32 by 32"])
def test_each_tile_of_doubles(tiles, device):
    if not limits_of(device).has_float64_tensor_cores:
        pytest.skip("needs Hopper")
    with pinned(setting_name(device, "layered_tensor", f"tiles of {tiles}")):
        case = Case((70, 150, 9, 33, 5), ["gelu", "tanh", "tanh"], rows=5001, weighted=True)
        trainer = check_case(case, {"device": device, "engine": "layered_tensor"}, "float64")
    assert {str(used) for used in trainer._recovery.optimizer.engine._plan.tiles} == {f"tiles of {tiles}"}


@pytest.mark.parametrize(
    ("engine", "precision"), [("layered_tensor", "half"), ("layered_tensor", "float32"), ("layered", "float32")]
)
def test_a_relay_of_stages_has_the_bits_of_separate_launches(engine, precision, device, monkeypatch):
    def trained(is_relayed):
        case = Case((40, 300, 260, 150, 5), ["silu", "tanh", "tanh"], rows=2100, weighted=True)
        nets, data = [case.build()[0] for _ in range(2)], case.build()[1]
        options = {"method": "adam", "batch_size": 700, "dropout": 0.1, "seed": 0, "precision": precision}
        trainer = eg.EnsembleTrainer(nets, data, device=device, engine=engine, **options)
        trainer.fit(30, validation=data.take(slice(333)))
        assert len(trainer._recovery.optimizer.engine._kernels) > 1 or is_relayed
        return weights_of(trainer._model)

    def plan_with(is_relayed):
        def planned(device, job, offered, half):
            plan = LaunchPlan(device, job, offered, half)
            plan.is_relayed, plan.runs = is_relayed, plan._cut_stages([min(offered, key=lambda t: t.n)], job.rows, 0)[1]
            return plan

        return planned

    results = []
    for is_relayed in (True, False):
        monkeypatch.setattr(layered, "LaunchPlan", plan_with(is_relayed))
        results.append(trained(is_relayed))
    assert_array_equal(*results)


@pytest.mark.parametrize("rows", [16, 32, 64])
@pytest.mark.parametrize("sizes", [(1100, 70, 300, 9, 40), (5, 3, 130, 1)], ids=str)
def test_each_height_of_a_mini_batch_tile(sizes, rows, device):
    """The widths take in rows too long for local memory, layers of several blocks, and those that warps share."""
    case = Case(sizes, ["silu", "tanh", "tanh"][: len(sizes) - 2], rows=1300, weighted=True)
    net, data = case.build()
    options = {"method": eg.Backprop(0.02), "batch_size": 333, "seed": 0, "dropout": 0.2}
    with pinned(setting_name(device, "epoch_tensor", f"{rows} rows for 256 items, blocks of 8")):
        trainer = check_case(case, {"device": device, "engine": "epoch_tensor"})
        ours = eg.EnsembleTrainer([net.copy() for _ in range(3)], data, device=device, **options)
    exact = eg.EnsembleTrainer([net.copy() for _ in range(3)], data, device="numpy", **options)
    assert trainer._recovery.optimizer.engine._shape.rows == ours._recovery.optimizer.engine._shape.rows == rows
    assert_close(ours.iterate(2), exact.iterate(2), 1e-5)
    assert_close(weights_of(ours._model) - net.weights, weights_of(exact._model) - net.weights, 2e-5)


@pytest.mark.parametrize("engine", ["epoch_gpu", "epoch_tensor", "fused_gpu", "fused_tensor"])
def test_groups_that_give_a_barrier_up_go_on_in_separate_launches_with_the_same_bits(engine, device, monkeypatch):
    def trained():
        net, data = Case((20, 32, 32, 3), rows=8000).build()
        eg.Trainer(net, data, method="adam", batch_size=1000, seed=0, device=device, engine=engine).iterate(3)
        return net.weights

    expected, stalls, fall_back = trained(), [], GpuPhases.without_barriers
    for module in (minibatch, single_kernel):
        monkeypatch.setattr(module, "SPINS", 0)
    monkeypatch.setattr(GpuPhases, "without_barriers", lambda self: stalls.append(self) or fall_back(self))
    assert_array_equal(trained(), expected)
    assert stalls


@pytest.mark.parametrize(
    ("engine", "sizes", "precision"),
    [
        ("layered_tensor", (300, 520, 270, 5), "half"),
        ("layered_tensor", (300, 520, 270, 5), "float32"),
        ("fused_tensor", (32, 32, 32, 1), "half"),
        ("fused_tensor", (32, 32, 32, 1), "float32"),
        ("epoch_tensor", (300, 520, 270, 5), "float32"),
    ],
)
def test_within_48_kb(engine, sizes, precision, device, monkeypatch):
    monkeypatch.setattr(Limits, "hidden_local_memory", 48 << 10)
    monkeypatch.setattr(layered, "warpgroup_tiles", lambda _: [])
    check_case(Case(sizes, rows=5001), {"device": device, "engine": engine}, precision)
