"""KMeans against scikit-learn and float64."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import OPENCL_DEVICES, has_tensor_cores, on_each_device, on_every_opencl_device, only_simulated
from scipy import sparse
from sklearn import cluster
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import encogpy as eg
from encogpy.cluster import KMeans, device_lloyd, host_lloyd, schedules
from encogpy.cluster.lloyd import converge
from encogpy.cluster.points import Points
from encogpy.runtime.queue import Queue

TENSOR = [device.id for device in OPENCL_DEVICES if has_tensor_cores(device)]
IDS = ["numpy", *(device.id for device in OPENCL_DEVICES)]
PLACES = [{"device": name, "kernel": kernel} for name in IDS for kernel in ("direct", "product")]
PLACES += [{"device": name, "kernel": "tensor"} for name in TENSOR]
on_all_kernels = pytest.mark.parametrize("place", PLACES, ids=lambda place: "-".join(place.values()))
# Either side of a vector, a block, a band and a tile.
SHAPES = [(1, 1, 1), (1025, 1, 3), (2047, 7, 5), (3001, 17, 17), (2100, 64, 33), (4099, 130, 290), (900, 270, 9)]


def blobs(rows, dimensions, clusters, spread=1.0, seed=0):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(clusters, dimensions))
    return centres[random.integers(clusters, size=rows)] + spread * random.normal(size=(rows, dimensions))


def peer(x, start, sample_weight=None, **options):
    return cluster.KMeans(len(start), init=start, n_init=1, **options).fit(x, sample_weight=sample_weight)


def assert_consistent(model, x, tolerance=1e-4):
    """Each label names a nearest centre, and the inertia is that of these labels."""
    squares = np.array([np.square(x - centre).sum(axis=1) for centre in model.cluster_centers_]).T
    assigned = squares[np.arange(len(x)), model.labels_]
    assert np.all(assigned - squares.min(axis=1) <= 10 * tolerance * assigned.mean())
    assert model.inertia_ == pytest.approx(assigned.sum(), rel=tolerance)


@on_all_kernels
@pytest.mark.parametrize(("rows", "dimensions", "clusters"), SHAPES)
def test_a_step_and_a_run_match_scikit_learn_far_from_the_origin(rows, dimensions, clusters, place):
    x = blobs(rows, dimensions, clusters) + 1e6
    step = KMeans(clusters, x[:clusters], max_iter=1, **place).fit(x)
    assert_close(step.cluster_centers_ - 1e6, peer(x, x[:clusters], max_iter=1).cluster_centers_ - 1e6, 1e-5)
    model = KMeans(clusters, x[:clusters], **place).fit(x)
    assert model.inertia_ == pytest.approx(peer(x, x[:clusters]).inertia_, rel=1e-4)
    assert rows == 1 or (model.kernel_, model.device_.id) == (place["kernel"], place["device"])
    assert_consistent(model, x)
    assert_array_equal(model.predict(x), model.labels_)


@pytest.mark.skipif(not TENSOR, reason="needs NVIDIA's tensor cores")
@pytest.mark.parametrize(("rows", "dimensions", "clusters"), [*SHAPES[1:], (3000, 2048, 20)])
def test_half(rows, dimensions, clusters):
    x = 1e4 * blobs(rows, dimensions, clusters) + 1e9
    model = KMeans(clusters, x[:clusters], device=TENSOR[0], precision="half").fit(x)
    assert (model.kernel_, model.precision_) == ("tensor", "half")
    assert model.inertia_ == pytest.approx(peer(x, x[:clusters]).inertia_, rel=1e-2)
    assert_consistent(model, x, 1e-2)


@on_each_device
@pytest.mark.parametrize("tol", [0, 1e-2])
def test_float64_stops_where_scikit_learn_does(tol, device):
    x = blobs(3000, 20, 12, spread=3)
    model, expected = KMeans(12, x[:12], tol=tol, device=device, precision="float64").fit(x), peer(x, x[:12], tol=tol)
    assert model.n_iter_ == expected.n_iter_ > 5
    assert_array_equal(model.labels_, expected.labels_)
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-12)
    assert_close(model.transform(x), expected.transform(x), 1e-12)
    assert model.score(x[:100]) == pytest.approx(expected.score(x[:100]), rel=1e-12)


@on_all_kernels
def test_weights_and_chunks(place, monkeypatch):
    monkeypatch.setattr(device_lloyd, "_CHUNK_VALUES", 1)
    x, weights = blobs(3500, 7, 5), 1e30 * np.random.default_rng(1).integers(4, size=3500)
    model, expected = KMeans(5, x[:5], **place).fit(x, sample_weight=weights), peer(x, x[:5], weights)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-5)
    assert_close(model.cluster_centers_, expected.cluster_centers_, 1e-4)


@on_all_kernels
def test_an_empty_cluster_takes_the_farthest_point(place):
    x = blobs(500, 7, 5)
    for start in (np.vstack([x[:4], x[:1]]), np.vstack([x[:4], x[:1] + 1e9])):
        for iterations in (1, 300):
            model = KMeans(5, start, max_iter=iterations, **place).fit(x)
            assert_close(model.cluster_centers_, peer(x, start, max_iter=iterations).cluster_centers_, 1e-5)


@on_each_device
@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("distinct", [1, 3])
def test_fewer_distinct_points_than_clusters(distinct, init, device):
    x = np.tile(blobs(distinct, 7, 3), (400, 1))
    with pytest.warns(eg.EncogWarning, match=f"Only {distinct} of the 5"):
        model = KMeans(5, init, random_state=0, device=device).fit(x)
    assert model.inertia_ < 1e-20
    assert model.n_iter_ < 10
    assert_close(model.cluster_centers_[model.labels_], x, 1e-12)
    assert np.isfinite(model.cluster_centers_).all()


@on_each_device
@pytest.mark.parametrize(("apart", "precision"), [(1e4, "float32"), (1e9, "float64")])
def test_tight_clusters_far_apart_get_finer_arithmetic(apart, precision, device):
    x = blobs(2000, 20, 3) + apart * (np.arange(2000) % 2)[:, None]
    model = KMeans(6, x[:6], device=device, kernel="product").fit(x)
    assert device == "numpy" or (model.kernel_, model.precision_) == ("direct", precision)
    halves = (peer(x[side::2], x[side:6:2], tol=0, max_iter=model.n_iter_).inertia_ for side in (0, 1))
    assert model.inertia_ == pytest.approx(sum(halves), rel=1e-4)


@on_each_device
def test_tight_clusters_beside_a_loose_one(device):
    random = np.random.default_rng(0)
    centres, labels = 20 + 3e-3 * random.normal(size=(16, 64)), random.integers(16, size=900)
    x = np.vstack([centres[labels] + 3e-4 * random.normal(size=(900, 64)), random.normal(size=(1000, 64))])
    model = KMeans(17, np.vstack([centres, np.zeros(64)]), device=device).fit(x)
    assert_array_equal(model.labels_[:900], labels)


@on_each_device
def test_a_fill_value_spoils_no_other_point(device):
    x = blobs(3000, 7, 5, spread=0.1)
    x[0] = 9.97e36
    assert_consistent(KMeans(6, random_state=0, device=device).fit(x), x)
    weighted = KMeans(5, x[1:6], device=device).fit(x, sample_weight=np.arange(3000) > 0)
    assert_array_equal(weighted.labels_[1:], peer(x[1:], x[1:6]).labels_)


def test_named_columns_and_odd_types():
    frame = pd.DataFrame(blobs(200, 3, 4), columns=list("abc"))
    model = KMeans(4, n_init="auto", random_state=0, device="numpy").fit(frame)
    assert_array_equal(model.predict(frame[list("cab")]), model.labels_)
    with pytest.raises(eg.DataError, match="lacks the columns 'c'"):
        model.transform(frame.rename(columns={"c": "d"}))
    for dtype in (np.longdouble, np.float16, np.uint8, bool):
        x = np.abs(frame.to_numpy() * 3).astype(np.uint8).astype(dtype)
        assert_consistent(model.fit(x), x.astype(float))


@on_each_device
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_units_do_not_matter(scale, device):
    x = blobs(500, 7, 5)
    model = KMeans(5, scale * x[:5], device=device).fit(scale * x)
    assert model.inertia_ / scale**2 == pytest.approx(peer(x, x[:5]).inertia_, rel=1e-5)
    assert model.predict(1e4 * scale * x[:20]).tolist() == model.transform(1e4 * scale * x[:20]).argmin(1).tolist()


@on_each_device
def test_spread_starts_find_rare_far_clusters_but_no_weightless_one(device, monkeypatch):
    monkeypatch.setattr(device_lloyd, "_CHUNK_VALUES", 1)
    x, weights = 0.01 * blobs(5000, 7, 1), np.ones(5000)
    x[np.arange(7) * 700 + 3] += 50 * np.eye(7)
    x[-1], weights[-1] = 80, 0
    for seed in range(5):
        model = KMeans(8, random_state=seed, max_iter=1, device=device).fit(x, sample_weight=weights)
        assert sorted(np.bincount(model.labels_[:-1])) == [*[1] * 7, 4992]


@on_each_device
def test_restarts_keep_the_best_and_a_seed_repeats(device):
    x = blobs(1500, 7, 20, spread=0.2)
    one, many, again = (KMeans(20, "random", count, random_state=1, device=device).fit(x) for count in (1, 8, 8))
    assert many.inertia_ < one.inertia_
    assert_array_equal(many.cluster_centers_, again.cluster_centers_)
    ours, theirs = (
        np.mean([kind(20, random_state=seed, **more).fit(x).inertia_ for seed in range(12)])
        for kind, more in ((KMeans, {"device": device}), (cluster.KMeans, {}))
    )
    assert ours < 1.1 * theirs


@pytest.mark.parametrize(
    ("options", "x", "error", "words"),
    [
        ({"n_clusters": 5}, np.eye(4), eg.DataError, "as many points"),
        ({"n_clusters": 0}, np.eye(4), eg.OptionError, "n_clusters"),
        ({}, [[0], [np.nan]], eg.DataError, "nan at row 1"),
        ({}, sparse.eye(3), eg.DataError, "sparse"),
        ({}, [1, 2, 3], eg.DataError, "shape"),
        ({}, [[-1e308], [1e308]], eg.DataError, "Scale them"),
        ({"init": np.eye(3)}, np.eye(3), eg.DataError, "3 centres"),
        ({"init": [[0], [1e30]]}, [[0], [1]], eg.DataError, "as far"),
        ({"init": "kmeans++"}, np.eye(3), eg.OptionError, "Did you mean"),
        ({"tol": -1}, np.eye(3), eg.OptionError, "tol"),
        ({"device": "gpu:99"}, np.eye(3), eg.DeviceNotFoundError, "gpu:99"),
    ],
)
def test_refusals(options, x, error, words):
    with pytest.raises(error, match=words):
        KMeans(**{"n_clusters": 2, **options}).fit(x)


def test_scikit_learns_conventions():
    x, model = blobs(200, 7, 3, spread=0.1), KMeans(3, random_state=np.random.RandomState(0), device="numpy")
    with pytest.raises(eg.OptionError, match="not fitted"):
        model.predict(x)
    pipeline = make_pipeline(StandardScaler(), clone(model).set_params(n_init=2))
    labels = pipeline.fit_predict(x)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(x), labels)
    assert repr(KMeans(3, tol=0)) == "KMeans(n_clusters=3, tol=0)"
    with pytest.warns(eg.EncogWarning, match="Running in float64"):
        KMeans(3, device="numpy", precision="half").fit(x)


@on_every_opencl_device
def test_the_profile_and_the_memory(device, monkeypatch):
    demands, allocate = [], Queue.allocate
    monkeypatch.setattr(
        Queue, "allocate", lambda queue, *a, **k: demands.append(queue.demand) or allocate(queue, *a, **k)
    )
    x = blobs(50_000, 7, 500)
    model = KMeans(500, x[:500], max_iter=3, device=device, profile=True).fit(x)
    assert {row.kernel: row.calls for row in model.profile_.rows()}["judge"] == 3
    assert max(demands) < len(x) * 500


@pytest.mark.simulated
@only_simulated
@pytest.mark.parametrize("kernel", ["direct", "product"])
@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_kernels_around_training(kind, kernel, monkeypatch):
    monkeypatch.setattr(schedules, "_SUMS_BYTES", 1300)
    x, queue = blobs(70, 9, 5), Queue(OPENCL_DEVICES[0])
    points = Points.framed(x, np.linspace(0.5, 1, 70))[0]
    job = (queue, points, 5, kernel, "float32")
    implementations = (
        schedules.CpuLloyd(*job) if kind == "cpu" else schedules.lloyd_on(*job),
        host_lloyd.HostLloyd(points, 5, kernel),
    )
    assert_close(*(converge(lloyd, points[:5], 2, 0).centres for lloyd in implementations), 1e-5)
    assert_close(*(lloyd.try_out(points[:3], 0) for lloyd in implementations), 1e-5)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_estimator_checks():
    """A seeded start depends on the rows' order and number, so scikit-learn's own KMeans fails that one check too."""
    from sklearn.utils.estimator_checks import check_estimator

    results = check_estimator(KMeans(2, n_init=2, device="numpy"), on_fail=None)
    failed = {check["check_name"]: check["exception"] for check in results if check["status"] == "failed"}
    assert list(failed) == ["check_sample_weight_equivalence_on_dense_data"], failed
