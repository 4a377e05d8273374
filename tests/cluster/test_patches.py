"""PatchKMeans against plain loops over SciPy's correlations."""

import itertools

import numpy as np
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import on_each_device, only_simulated
from scipy.signal import correlate
from sklearn.metrics import pairwise_distances_argmin

import encogpy as eg
from encogpy.cluster import PatchKMeans


def unit(values):
    return (values - values.mean()) / np.linalg.norm(values - values.mean())


def oracle(images, filters, pool, stride):
    """Return the filters after one iteration, their counts, the winning scores' sum, and the features."""
    won, total, features, (height, width) = [[] for _ in filters], 0, [], filters[0].shape[:2]
    for image in images.astype(float):
        scores = np.array([correlate(image, kernel, "valid", "direct") for kernel in filters])
        scores = scores.reshape(scores.shape[:3])
        for top, left in itertools.product(*(range(0, image.shape[i] - pool[i] + 1, stride) for i in (0, 1))):
            rows, columns = range(top, top + pool[0] - height + 1), range(left, left + pool[1] - width + 1)
            features.append(scores[:, rows][:, :, columns].max(axis=(1, 2), initial=0))
            patches = {(y, x): image[y : y + height, x : x + width] for x in columns for y in rows}
            pairs = [(index, *place) for place in patches if patches[place].any() for index in range(len(filters))]
            if pairs:
                winner = max(pairs, key=scores.__getitem__)
                won[winner[0]].append(patches[winner[1:]])
                total += scores[winner]
    moved = [unit(np.mean(winners, axis=0)) if winners else old for winners, old in zip(won, filters, strict=True)]
    return np.array(moved), [*map(len, won)], total, np.reshape(features, (len(images), -1))


def sparse_images(shape):
    images = np.random.default_rng(0).integers(-50, 256, shape, np.int16)
    images[1::3] = 0
    images[::2, : shape[1] // 2 + 1] = 0
    return images


def check(images, shape, pool, stride, device, precision="float32", iterations=2):
    start = np.random.default_rng(1).random(shape)
    options = {"pool_shape": pool, "pool_stride": stride, "batch_size": 4, "device": device, "precision": precision}
    model = PatchKMeans(shape[0], shape[1:3], init=start, max_iter=iterations, **options).fit(images)
    filters, tolerance, scores = np.array([*map(unit, start)]), 1e-5 if precision == "float32" else 1e-12, []
    pool = pool or np.minimum(2 * np.array(shape[1:3]), images.shape[1:3])
    for _ in range(iterations):
        filters, counts, score, _ = oracle(images, filters, pool, stride)
        scores.append(score)
    assert_array_equal(model.counts_, counts)
    assert_close(model.filters_, filters, tolerance)
    assert_close(model.scores_, np.array(scores), tolerance)
    assert_close(model.transform(images), oracle(images, filters, pool, stride)[3], tolerance)


@on_each_device
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    ("images", "filters", "pool", "stride"),
    [
        ((11, 14, 13), (5, 3, 3), None, 2),
        ((6, 9, 16), (17, 2, 5), (4, 6), 3),
        ((7, 8, 7, 3), (33, 3, 2, 3), (3, 5), 1),
        ((1, 5, 5), (3, 4, 4), None, 2),
    ],
)
def test_matches_the_oracle_with_blank_images_and_a_partial_batch(images, filters, pool, stride, precision, device):
    check(sparse_images(images), filters, pool, stride, device, precision)


@on_each_device
def test_a_bright_background_with_blank_and_flat_parts(device):
    images = np.random.default_rng(0).integers(60_000, 60_010, (6, 12, 12), np.uint16)
    images[2] = 0
    check(images, (5, 3, 3), None, 2, device)
    flat = PatchKMeans(5, 3, random_state=0, device=device).fit(np.full((2, 6, 6), 0.3))
    assert flat.counts_.tolist() == [2, 0, 0, 0, 0]


@on_each_device
def test_whole_images_go_to_their_nearest_filter(device):
    images, start = np.random.default_rng(0).random((900, 4, 4)), np.random.default_rng(1).random((6, 4, 4))
    model = PatchKMeans(6, 4, init=start, max_iter=1, device=device).fit(images)
    nearest = pairwise_distances_argmin(images.reshape(900, -1), [unit(kernel).ravel() for kernel in start])
    assert_array_equal(model.counts_, np.bincount(nearest))


@on_each_device
def test_a_tie_goes_to_the_first_filter(device):
    images, start = np.array([[[0, 1, 0], [1, 0, 0]]]), np.array([[[1, 0]], [[1, 0]]])
    model = PatchKMeans(2, (1, 2), pool_shape=(2, 3), init=start, max_iter=1, device=device).fit(images)
    assert model.counts_.tolist() == [1, 0]


@on_each_device
@pytest.mark.parametrize("init", ["random", "patches"])
def test_the_score_never_falls_and_flat_images_give_no_nan(init, device):
    model = PatchKMeans(9, 3, init=init, random_state=0, device=device)
    scores = model.fit(sparse_images((40, 12, 12))).scores_
    assert np.all(np.diff(scores) >= -1e-6 * scores[0])
    assert scores[-1] > 1.05 * scores[0]
    with pytest.warns(eg.EncogWarning, match="blank"):
        start = model.fit(np.zeros((3, 8, 8))).filters_
    assert_array_equal(model.fit(np.full((3, 8, 8), 0.1)).filters_, start)
    assert_close(np.linalg.norm(start, axis=(1, 2)), np.ones(9), 1e-12)


@pytest.mark.parametrize(
    ("options", "images", "words"),
    [
        ({}, np.ones((5, 64)), "shape"),
        ({}, np.ones((5, 2, 8)), "too small"),
        ({}, np.array([np.ones((4, 4)), np.full((4, 4), np.nan)]), "Image 1"),
        ({"pool_shape": 2}, np.ones((1, 8, 8)), "must hold"),
        ({"filter_shape": 1}, np.ones((1, 8, 8)), "two weights"),
        ({"filter_shape": (3, 3, 3)}, np.ones((1, 8, 8)), "rows, columns"),
        ({"init": np.ones((2, 3, 3))}, np.ones((1, 8, 8)), "constant"),
        ({"n_filters": 10**9}, np.ones((1, 8, 8)), "fewer filters"),
    ],
)
def test_refusals(options, images, words):
    with pytest.raises((eg.DataError, eg.OptionError), match=words):
        PatchKMeans(**{"n_filters": 2, "filter_shape": 3, **options}).fit(images)


@pytest.mark.simulated
@only_simulated
def test_kernels_around_training():
    check(sparse_images((5, 6, 7)), (5, 2, 3), (4, 4), 2, "gpu", iterations=1)
