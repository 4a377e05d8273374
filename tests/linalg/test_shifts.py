"""solve_shifts against planted shifts, and against a loop of numpy.linalg.lstsq."""

import numpy as np
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import on_each_device, only_simulated

import encogpy as eg
from encogpy.linalg import shift_pairs, solve_shifts


def planted(pairs, tiles, outliers, noise=0.05, reference=0):
    random = np.random.default_rng(0)
    shifts = random.normal(0, 5, (tiles, pairs.max() + 1, 2))
    measured = shifts[:, pairs[:, 1]] - shifts[:, pairs[:, 0]] + random.normal(0, noise, (tiles, len(pairs), 2))
    wrong = random.permuted(np.arange(len(pairs)) < random.integers(outliers + 1, size=(tiles, 1)), axis=1)
    measured[wrong] += random.uniform(4, 30, (wrong.sum(), 2)) * random.choice([-1, 1], (wrong.sum(), 2))
    return measured, shifts - shifts[:, [reference]], wrong


def oracle(pairs, measured):
    """The unknowns are the shifts between consecutive frames."""
    steps = np.arange(pairs.max())
    design = (steps < pairs[:, 1:]).astype(float) - (steps < pairs[:, :1])
    kept = np.ones(len(pairs), bool)
    while True:
        between = np.linalg.lstsq(design[kept], measured[kept], rcond=None)[0]
        squares = kept * np.square(design @ between - measured).sum(axis=1)
        if squares.max() <= 1:
            return np.cumsum([[0, 0], *between], axis=0), ~kept
        kept[squares.argmax()] = False


@pytest.mark.parametrize(("frames", "reference", "size"), [(12, 0, 5), (12, 6, 4), (12, 11, 5), (3, 1, 5), (2, 0, 1)])
def test_pairings(frames, reference, size):
    block = min(size, frames - 1)
    counts = {
        "full": frames * (frames - 1) // 2,
        "reference": frames - 1,
        "reference_block": block * (block - 1) // 2 + block * (frames - block),
        "blocks": block * (2 * frames - block - 1) // 2,
    }
    for pairing, count in counts.items():
        pairs = shift_pairs(frames, pairing, reference=reference, block_size=size)
        assert len(pairs) == len(np.unique(pairs, axis=0)) == count
        assert pairing == "blocks" or (pairs == reference).sum() == frames - 1


@on_each_device
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_planted_shifts_and_outliers_in_ten_thousand_tiles(dtype, device):
    pairs = shift_pairs(10)
    measured, expected, wrong = planted(pairs, 10_000, 3, reference=4)
    shifts, rejected, ok = solve_shifts(pairs, measured.reshape(100, 100, -1, 2).astype(dtype), device, reference=4)
    assert (shifts.dtype, ok.shape, ok.all()) == (dtype, (100, 100), True)
    assert_array_equal(rejected.reshape(wrong.shape), wrong)
    assert np.abs(shifts.reshape(expected.shape) - expected).max() < 0.15


@on_each_device
@pytest.mark.parametrize("pairing", ["full", "reference", "reference_block", "blocks"])
def test_each_pairing_matches_the_oracle(pairing, device):
    pairs = shift_pairs(11, pairing, reference=3)
    pairs[::3] = pairs[::3, ::-1]
    measured = planted(pairs, 37, 2, noise=0.3)[0]
    expected, wrong = map(np.array, zip(*(oracle(pairs, tile) for tile in measured), strict=True))
    shifts, rejected, ok = solve_shifts(pairs, measured, device)
    assert ok.all()
    assert wrong.any() == (pairing != "reference")
    assert_array_equal(rejected, wrong)
    assert_close(shifts, expected, 1e-12)


@on_each_device
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gaps_and_tiles_that_fail(dtype, device):
    pairs = shift_pairs(8)
    measured, expected, _ = planted(pairs, 8, 0, noise=0)
    of_last = np.flatnonzero(pairs[:, 1] == 7)
    measured[0, :3, 0] = np.nan, np.inf, np.nan
    measured[1, [0, 14]] += 9, 1e15
    measured[2, of_last] = np.nan
    measured[3, [0, 13, 22]] += [[9], [20], [40]]
    measured[4, of_last[2:]], measured[4, of_last[0]] = np.nan, 50  # Either of the two that remain may be wrong.
    measured[5] = np.nan
    measured[6, 0] = 0.9 * np.finfo(dtype).max
    shifts, rejected, ok = solve_shifts(pairs, measured.astype(dtype), device, max_rejections=2)
    assert ok[[0, 1, 2, 3, 4, 5, 7]].tolist() == [True, True, False, False, False, False, True]
    assert [np.flatnonzero(flags).tolist() for flags in rejected[[0, 1, 3, 7]]] == [[0, 1, 2], [0, 14], [13, 22], []]
    assert np.isnan(shifts[~ok]).all()
    assert_close(shifts[ok], expected[ok], 1e-5)
    assert not solve_shifts([[0, 1], [2, 3]], np.ones((2, 1), dtype), device).ok
    assert solve_shifts(pairs, measured[3].astype(dtype), device, threshold=100).ok
    assert solve_shifts(pairs, measured[:0].astype(dtype), device).shifts.shape == (0, 8, 2)


@on_each_device
def test_the_longest_chain_is_told_from_a_broken_one(device):
    frames = 128 if device.startswith("gpu") else 256
    pairs = shift_pairs(frames, "blocks", block_size=1)
    measured = np.full((3, frames - 1, 1), 10.1, np.float32)
    measured[1, 0] = measured[2, 100] = np.nan
    shifts, _, ok = solve_shifts(pairs, measured, device, max_rejections=1)
    assert ok.tolist() == [True, False, False]
    assert_close(shifts[0, :, 0], 10.1 * np.arange(frames), 3e-7)


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        ([[0, 0]], "different"),
        ([[-1, 2]], "different"),
        ([[0, 10**9]], "to 255"),
        ([[0.0, 1.0]], "frame numbers"),
        ([[0, 1], [1, 2]], "2 pairs"),
    ],
)
def test_refusals(pairs, words):
    with pytest.raises(eg.DataError, match=words):
        solve_shifts(pairs, np.ones((4, 1, 2)))


@pytest.mark.simulated
@only_simulated
def test_kernels_around_training():
    measured, expected, wrong = planted(pairs := shift_pairs(5), 5, 1, noise=0)
    shifts, rejected, _ = solve_shifts(pairs, measured, "gpu")
    assert_array_equal(rejected, wrong)
    assert_close(shifts, expected, 1e-12)
