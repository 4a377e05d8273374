"""Sums, products and least squares against NumPy."""

import numpy as np
import pytest
from cases import assert_close, swept
from numpy.testing import assert_array_equal
from places import on_each_device, on_every_opencl_device, only_simulated

import encogpy as eg
from encogpy import linalg
from encogpy.linalg import block_product, elementwise, systems

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
# Rows, depth and columns, either side of the vectors, blocks and tiles of all devices.
SIZES = [(1, 1, 1), (3, 63, 5), (4, 64, 16), (17, 65, 15), (63, 7, 33), (65, 129, 31), (127, 9, 129), (241, 70, 257)]


def drawn(shape, dtype, seed=0):
    random, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.random(shape) < 0.5 if dtype.kind == "b" else random.normal(size=shape).astype(dtype)


def assert_product(a, b, device):
    actual, dtype = linalg.matmul(a, b, device), np.result_type(a, b)
    assert actual.dtype == dtype
    if dtype.kind == "f":
        assert_close(actual, a.astype(float) @ b.astype(float), 30 * np.finfo(dtype).eps)
    else:
        assert_array_equal(actual, a.astype(int) @ b.astype(int) % 2 == 1 if dtype.kind == "b" else a @ b, strict=True)


@on_each_device
@pytest.mark.parametrize("dtype", swept(["bool", *INTEGERS, "float32", "float64"], 0, 1, 4, 9, 10))
def test_add_and_matmul_in_every_type(dtype, device):
    for rows, depth, columns in SIZES:
        a, b, c = drawn((rows, depth), dtype), drawn((depth, columns), dtype, 1), drawn((depth,), dtype)
        assert_array_equal(linalg.add(a, c, device), a + c, strict=True)
        assert_product(a, b, device)


@on_each_device
@pytest.mark.parametrize("dtype", ["bool", "int32", "float32"])
def test_vectors_batches_and_blocks(dtype, device, monkeypatch):
    monkeypatch.setattr(block_product, "buffer_values", lambda queue: 700)
    monkeypatch.setattr(elementwise, "buffer_values", lambda queue: 700)
    for left, right in [
        ((70,), (70,)),
        ((9,), (4, 9, 3)),
        ((4, 2, 9), (9,)),
        ((50, 3, 4), (50, 4, 2)),
        ((2, 1, 17, 5), (3, 5, 18)),
        ((5, 7, 30), (30, 20)),
        ((40, 3000), (3000, 35)),
    ]:
        a = drawn(left, dtype)
        assert_product(a, drawn(right[::-1], dtype).T, device)
        assert_array_equal(linalg.add(a, a[::-1], device), a + a[::-1])
    for left, right in [((0, 3), (3, 2)), ((2, 0), (0, 2)), ((0, 2, 3), (3, 4)), ((4, 2, 0), (0, 3))]:
        a, b = np.ones(left, dtype), np.ones(right, dtype)
        assert_array_equal(linalg.matmul(a, b, device), a @ b, strict=True)
        assert_array_equal(linalg.add(a, a, device), a + a, strict=True)


@on_each_device
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_operands_that_are_read_where_they_lie(dtype, device, monkeypatch):
    monkeypatch.setattr(block_product, "LAUNCH_SECONDS", 0.002)
    values = drawn((1100 * 272 + 3,), dtype)
    values.flags.writeable = False
    off_a_vector = values[3:].reshape(1100, 272)
    off_an_element = np.frombuffer(b"." + values[: 272 * 144].tobytes(), dtype, offset=1).reshape(272, 144)
    assert_product(off_a_vector, off_an_element, device)
    assert_product(off_a_vector[:272], off_a_vector[:272], device)


@on_each_device
def test_mixed_types_byte_orders_and_infinities(device):
    for left, right in (("int8", "uint8"), ("bool", "int16"), (">i4", "int8"), ("int64", "float32")):
        a, b = drawn((20, 20), left[-2:] if ">" in left else left).astype(left), drawn((20, 20), right)
        assert_product(a, b, device)
        assert_array_equal(linalg.add(a, b, device), a + b, strict=True)
    for a, b in ((2, 3), (np.ones(3, "f4"), 1.5), (1, np.array([255], "u1")), (np.array([2**63 + 1], "u8"), 1)):
        assert_array_equal(linalg.add(a, b, device), np.add(a, b), strict=True)
    a, b = drawn((19, 19), "float32"), drawn((19, 19), "float32", 1)
    a[3, 18], b[18, 7] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(linalg.matmul(a, b, device), a @ b, atol=1e-4)


@on_each_device
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "uint64"])
def test_bit_intersections(dtype, device):
    for rows, depth, columns in [*SIZES, (2, 70_000, 3)]:
        a, b = drawn((rows, depth), dtype), drawn((columns, depth), dtype, 1)
        left, right = (
            (matrix if dtype == "bool" else np.unpackbits(matrix.view("u1"), axis=1)).astype(float) for matrix in (a, b)
        )
        assert_array_equal(linalg.bit_intersections(a, b, device), (left @ right.T).astype(np.int32), strict=True)


@on_each_device
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-12)])
def test_least_squares_with_columns_of_any_scale(dtype, tolerance, device, monkeypatch):
    monkeypatch.setattr(systems, "buffer_values", lambda queue: 5000)
    for count, rows, unknowns, sides in [(1, 1, 1, 1), (17, 9, 4, 2), (70, 130, 11, 3), (2, 20_000, 3, 1)]:
        a, b = drawn((count, rows, unknowns), dtype), drawn((count, rows, sides), dtype, 1)
        expected = np.linalg.pinv(a.astype(float)) @ b
        scales = np.logspace(-25, 25, unknowns, dtype=dtype)
        x, ok = linalg.lstsq(a * scales, b, device)
        assert (x.dtype, ok.shape, ok.all()) == (dtype, (count,), True)
        assert_close(x * scales[:, None], expected, tolerance)
    a, b = a[0, :9], b[:, :9, 0]
    assert_close(linalg.lstsq(a, b[0], device).x, np.linalg.lstsq(a, b[0], rcond=None)[0], tolerance)
    assert_close(linalg.lstsq(a[None], b, device).x, np.linalg.lstsq(a, b.T, rcond=None)[0].T, tolerance)


@on_each_device
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [60, 20_000])
def test_a_singular_system_is_reported_and_spoils_no_other(rows, dtype, device):
    unknowns = 60 if rows == 60 else 4
    a, b = drawn((9, rows, unknowns), dtype), drawn((9, rows), dtype)
    a[0, :, 3] = a[0, :, 1]
    a[1, :, 2] = 0
    a[2, :, 0], a[2, :, 1] = 1, 0.1
    a[3, :, 3] = 0.3 * a[3, :, 0] - 1.7 * a[3, :, 2]
    a[4, 5, 1], b[5, 0] = np.nan, np.inf
    # Its diagonal is all ones, and yet its inverse has entries of 2⁵⁸.
    a[6, :unknowns] = 2 * np.eye(unknowns) - np.triu(np.ones(unknowns))
    b[8] = 0
    x, ok = linalg.lstsq(a, b, device)
    assert ok.tolist() == [*[False] * 6, rows != 60, True, True]
    assert np.isnan(x[~ok]).all()
    assert not x[8].any()
    assert_close(x[7], np.linalg.lstsq(a[7].astype(float), b[7], rcond=None)[0], 1e-3)
    assert not linalg.lstsq(a[7, :2], b[7, :2], device).ok


@pytest.mark.parametrize(
    ("function", "a", "b", "words"),
    [
        (linalg.add, np.ones(3), np.ones(4), "broadcast"),
        (linalg.add, np.ones(3, "u1"), 300, "does not fit"),
        (linalg.add, ["a"], [1], "real numbers"),
        (linalg.matmul, np.ones((2, 3)), np.ones((2, 3)), "as many columns"),
        (linalg.matmul, 2, np.ones(3), "as many columns"),
        (linalg.matmul, np.ones((2, 3, 3)), np.ones((4, 3, 3)), "batches"),
        (linalg.matmul, np.ones(2, "f2"), np.ones(2, "f2"), "float16"),
        (linalg.matmul, np.ones(2, complex), np.ones(2), "real numbers"),
        (linalg.bit_intersections, np.ones((2, 3), int), np.ones((2, 4), int), "one length"),
        (linalg.bit_intersections, [[1, 2], [3]], [[1, 2]], "equal length"),
        (linalg.bit_intersections, np.ones((2, 3), "u1"), np.ones((2, 3), bool), "one width"),
        (linalg.bit_intersections, *[np.broadcast_to(1, (1, 2**25))] * 2, "int32"),
        (linalg.lstsq, np.ones((5, 3, 2)), np.ones((5, 4)), "shapes"),
        (linalg.lstsq, np.ones(3), np.ones(3), "shapes"),
    ],
)
def test_refusals(function, a, b, words):
    with pytest.raises(eg.DataError, match=words):
        function(a, b)


@on_every_opencl_device
def test_a_profile_and_a_system_too_large_for_a_launch(device):
    profile, a = eg.Profile(), drawn((20, 20), "float32")
    for _ in range(2):
        linalg.matmul(a, a, device, profile=profile)
    assert [(row.kernel, row.calls, row.run > 0) for row in profile.rows()] == [("tiled_product", 2, True)]
    with pytest.raises(eg.OptionError, match="too large"):
        linalg.lstsq(np.eye(700), np.ones(700), device)


@pytest.mark.simulated
@only_simulated
def test_kernels_around_training():
    for dtype in ("bool", "int8", "float32"):
        a, b = drawn((2, 17, 5), dtype), drawn((2, 5, 18), dtype)
        assert_product(a, b, "gpu")
        assert_array_equal(linalg.add(a, a[0], "gpu"), a + a[0])
    assert_close(linalg.lstsq(a, a[..., :2], "gpu").x, np.array([np.eye(5, 2)] * 2), 1e-5)
