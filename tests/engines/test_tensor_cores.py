"""Float32 by split operands in the fused engine, and wgmma with its way back to mma.sync."""

import pytest
from cases import Case, check_case, random_cases
from places import TENSOR_DEVICES

from encogpy.engines.fused import tensor
from encogpy.engines.fused.tensor_tiling import GroupShape
from encogpy.runtime import programs, soundness
from encogpy.runtime.devices import limits_of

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
