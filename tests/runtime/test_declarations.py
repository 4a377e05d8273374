"""Structs that the host reads from the kernels' source."""

import numpy as np
import pytest

from encogpy.runtime.declarations import declared_struct, pack_structs


@pytest.mark.parametrize(("real", "size"), [("f4", 56), ("f8", 72)])
def test_fields_lie_where_c_puts_them(real, size):
    """Three longs, two ints and five reals, with the whole padded to its widest field."""
    counters = declared_struct("nn/counters.cl", "Counters", real)
    assert counters.names[:4] == ("iteration", "steps", "best_iteration", "batch")
    assert counters.fields["last_loss"][1] == 32
    assert counters.fields["best_loss"][1] == 32 + 4 * np.dtype(real).itemsize
    assert counters.itemsize == size


def test_an_array_is_one_field():
    assert declared_struct("update/step.cl", "Settings", "float64")["rule"] == np.dtype((np.float64, 8))


@pytest.mark.parametrize(
    ("file", "name", "message"),
    [("nn/pass.cl", "Span", "cannot share '__global const int"), ("nn/pass.cl", "Counters", "declares no struct")],
)
def test_what_the_host_cannot_lay_out_is_refused(file, name, message):
    with pytest.raises(ValueError, match=message):
        declared_struct(file, name)


def test_records_are_matched_by_name():
    shape = declared_struct("linalg/shifts.cl", "Shape")
    packed = pack_structs(shape, [{"reference": 4, "axes": 3, "frames": 2, "pairs": 1}])
    assert packed.view(np.int32).tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="differ on the fields axes, axis"):
        pack_structs(shape, [{"reference": 4, "axis": 3, "frames": 2, "pairs": 1}])
