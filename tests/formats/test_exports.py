"""ONNX and C, run by onnxruntime and built by gcc."""

import ctypes
import json
import re
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
from cases import assert_close, regression, straying, swept
from legacy import DATA, ELEMENTWISE, ODD_NETWORKS, wired
from places import needs_gcc

import encogpy as eg
from encogpy.nn.network import made_monotonic
from encogpy.tables.columns.number import LogColumn, NumberColumn

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

X = 1.5 * regression(200)[1].x
NAMES = ["a */ int b; /* c", 'say "hi" \\', "two\nlines??/", "größe \u202e"]
in_both_formats = pytest.mark.parametrize("suffix", [".onnx", pytest.param(".c", marks=needs_gcc)])
in_each_precision = pytest.mark.parametrize("precision", [None, "float32", "float64"])


def outputs_of(graph, x, *, optimised):
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
    dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64}[session.get_inputs()[0].type]
    return session.run(None, {"x": np.asarray(x, dtype)})


def run_onnx(path, x):
    onnx.checker.check_model(path, full_check=True)
    return outputs_of(onnx.load(path), x, optimised=True)[0]


def run_onnx_node_by_node(path, x):
    """With no optimisation. No node may give an infinity, for these rows or for one of zeros."""
    graph = onnx.load(path)
    graph.graph.output.extend(onnx.ValueInfoProto(name=node.name) for node in graph.graph.node if node.name != "y")
    outputs = outputs_of(graph, np.vstack([x, np.zeros_like(x[:1])]), optimised=False)
    assert not [
        output.name for output, values in zip(graph.graph.output, outputs, strict=True) if np.isinf(values).any()
    ]
    return outputs[0][:-1]


def run_c(path, x):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion", "-Wshadow"]
    subprocess.run(["gcc", *flags, "-shared", "-fPIC", path, "-lm", "-o", path.with_suffix(".so")], check=True)
    (name, real, outputs), *others = re.findall(r"^void (\w+)\(.*, (\w+) y\[(\d+)\]\)$", path.read_text("utf-8"), re.M)
    assert not others
    function, x = getattr(ctypes.CDLL(path.with_suffix(".so")), name), np.array(x, real[0], order="C")
    y = np.empty((len(x), int(outputs)), x.dtype)
    for inputs, row_outputs in zip(x, y, strict=True):
        function(inputs.ctypes, row_outputs.ctypes)
    return y


def assert_exported(model, path, x, expected=None, precision=None):
    eg.save(model, path, precision=precision)
    expected = model.predict(x) if expected is None else expected
    is_double = precision == "float64" or (precision is None and path.suffix == ".c")
    is_double &= not (path.suffix == ".onnx" and eg.Activation("gelu") in model.activations)
    for run in (run_onnx, run_onnx_node_by_node) if path.suffix == ".onnx" else (run_c,):
        actual = run(path, x)
        assert actual.shape == expected.shape
        for found, column in zip(actual.T, expected.T, strict=True):
            assert_close(found, column, 1e-11 if is_double else 1e-5)


@in_both_formats
@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("activation", [*ELEMENTWISE, eg.Activation("softmax")], ids=str)
def test_every_activation(activation, precision, suffix, tmp_path):
    last = "linear" if activation.name == "fann_gaussian_stepwise" else activation
    net = wired([3, 7, 5, 2], [activation, "tanh", last], seed=4)
    net.weights[[5, 11]] += 0.5
    assert_exported(net, tmp_path / f"model{suffix}", X, precision=precision)


@in_both_formats
@pytest.mark.parametrize("kind", ["sparse", "shortcut", "sparse_shortcut", "biases", "per_neuron"])
@pytest.mark.parametrize("members", [1, 3])
def test_odd_wiring(kind, members, suffix, tmp_path):
    assert_exported(eg.Ensemble(map(ODD_NETWORKS[kind], range(members))), tmp_path / f"model{suffix}", X)


@pytest.mark.parametrize("activation", ["softplus", "log"])
def test_onnx_has_no_infinity_where_one_plus_a_sum_rounds_to_one(activation, tmp_path):
    net = eg.FlatNetwork([1, 1], output=activation, weights=[1, 0])
    assert_exported(net, tmp_path / "model.onnx", np.array([[-40], [1e-20], [1], [40]]))


@in_both_formats
def test_fanns_scaling(suffix, tmp_path):
    assert_exported(eg.load(DATA / "fann" / "scaled.net"), tmp_path / f"model{suffix}", 10 * X)


@in_both_formats
@pytest.mark.parametrize(("kind", "cause"), [("elman", "context layers"), ("competitive", "encog_competitive")])
def test_what_cannot_be_exported_is_named(kind, cause, suffix, tmp_path):
    with pytest.raises(eg.ModelFileError, match=cause):
        eg.save(ODD_NETWORKS[kind](), tmp_path / f"model{suffix}")
    assert not list(tmp_path.iterdir())


def fitted(classifies, offset=0, ensemble=2):
    """A model with odd names, the table's rows as codes with some gaps, and its predictions for them."""
    codes, labels = (X[:, 0] > 0) + 1 * (X[:, 1] > 1), np.array(["*/", "b\nc", 'd"'], object)
    x = np.column_stack([X[:, 0] + offset, codes, X[:, 1] * 1e-7, X[:, 2] * 1e6]).astype(np.float32).astype(float)
    table = pd.DataFrame(dict(zip(NAMES, [x[:, 0], labels[codes], x[:, 2], x[:, 3]], strict=True)))
    targets = {"kind */": labels[codes]} if classifies else {"y */": 1e5 * X[:, 0] - 4e5, "z": X[:, 2] / 1e3}
    options = {
        "effort": "quick",
        "hidden": (8, 5),
        "ensemble": ensemble,
        "iterations": 20,
        "device": "numpy",
        "verbose": False,
    }
    with pytest.warns(eg.EncogWarning, match="gives the target away"):
        model = eg.fit(table.assign(unused=1, **targets), list(targets), **options)
    x[:3, 1], x[3, 0] = (np.nan, 7, 0.5), np.nan
    table.iloc[:3, 1] = table.iloc[3, 0] = None
    with pytest.warns(eg.EncogWarning, match="missing value"):
        return model, x, model.predict(table)


@in_both_formats
@in_each_precision
@pytest.mark.parametrize(("classifies", "offset", "ensemble"), [(False, 0, 1), (True, 0, 2), (False, 2000, 2)])
@straying
def test_scaling_categories_and_gaps(classifies, offset, ensemble, precision, suffix, tmp_path):
    model, x, expected = fitted(classifies, offset, ensemble)
    assert_exported(model, tmp_path / f"model{suffix}", x, expected, precision)


@in_both_formats
@pytest.mark.parametrize(
    ("members", "parts", "precision"),
    [(1, {}, None), (3, {}, "float64"), (2, {"waves": 0}, "float32"), (1, {"ramps": 0, "gate": False}, "float32")],
)
def test_an_embedding(members, parts, precision, suffix, tmp_path):
    x = np.column_stack([X * [1, 1e4, 1] + [0, 0, 3], X[:, 0] > 0]).astype(np.float32).astype(float)
    x[::7, 1] = np.nan
    embedding = eg.Embedding(x, **{"ramps": 6, "waves": 5, **parts})
    model = eg.Ensemble(eg.FlatNetwork([4, 9, 2], embedding=embedding, seed=seed) for seed in range(members))
    for seed, net in enumerate(model):
        net.weights += np.random.default_rng(seed).normal(0, 0.1, net.weights.size)
    x[1, 0], x[2, 2] = np.nan, 2.0**100
    assert_exported(model, tmp_path / f"model{suffix}", x, precision=precision)


@cache
def fitted_to_dates_and_many_levels():
    """The model, rows that include unusual ones, and its answers for them."""
    random = np.random.default_rng(0)
    x = np.column_stack(
        [random.normal(size=2000), random.integers(8 * 900, size=2000) / 8 + 19_000, np.arange(2000) % 250]
    )
    x[:, 0], x[::9, 0] = x[:, 0].astype(np.float32), np.nan

    def table_of(rows):
        shops = [None if np.isnan(code) else f"shop {code:05.1f}" for code in rows[:, 2]]
        return pd.DataFrame({"size": rows[:, 0], "day": pd.to_datetime(rows[:, 1], unit="D"), "shop": shops})

    table = table_of(x).assign(y=np.sin(x[:, 1]) + x[:, 2] % 3)
    model = eg.fit(table, "y", effort="good", hidden=8, ensemble=2, iterations=2, device="numpy", verbose=False)
    assert [column.width for column in model.encoding.input_columns] == [1, 10, 2]
    x[:4, 1], x[4:8, 2] = (np.nan, -400.5, 30_000, 19_600), (np.nan, 250, -1, 0.5)
    with pytest.warns(eg.EncogWarning, match="unseen"):
        return model, x, model.predict(table_of(x))


@in_both_formats
@in_each_precision
def test_dates_and_labels_with_many_levels(precision, suffix, tmp_path):
    model, x, expected = fitted_to_dates_and_many_levels()
    assert_exported(model, tmp_path / f"model{suffix}", x, expected, precision)


@pytest.mark.parametrize(
    ("loss", "suffix"), swept([("mse", ".c"), ("poisson", ".onnx"), ("mse", ".onnx"), ("poisson", ".c")], 0, 1)
)
@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
def test_a_trend_goes_on_after_the_last_date(loss, suffix, tmp_path):
    random, steps = np.random.default_rng(0), np.arange(800)
    means = 50 + 0.1 * steps + 10 * np.sin(steps / 58.1)
    table = pd.DataFrame({"day": pd.to_datetime(18000 + steps, unit="D"), "y": random.poisson(means)})
    model = eg.fit(table, "y", loss=loss, ensemble=2, iterations=10, hidden=8, verbose=False)
    x = 18000.0 + np.array([[400], [799], [900], [1265], [9000], [np.nan]])
    assert np.diff(model.predict(x)[2:4, 0]) > 20
    # An encoded row tells how late it is only to some minutes, so float64 would show a difference.
    assert_exported(model, tmp_path / f"model{suffix}", x, precision="float32")


@pytest.mark.parametrize(
    ("effort", "target"),
    swept([(effort, target) for effort in ("good", "quick", "best") for target in ("cost", "size", "kind")], 0),
)
@straying
def test_onnx_agrees_with_each_effort_of_fit(effort, target, tmp_path):
    random, rows = np.random.default_rng(0), 240
    x = np.column_stack(
        [random.normal(size=rows), np.exp(3 * random.normal(size=rows)), np.arange(rows) % 3, random.random(rows) < 0.2]
    )
    x = x.astype(np.float32).astype(float)
    signal = x[:, 0] + x[:, 2] + random.normal(0, 0.1, rows)
    targets = {"cost": np.exp(signal), "size": 1e4 * signal, "kind": np.where(signal > 1, "high", "low")}
    x[::11, 0] = np.nan
    table = pd.DataFrame(x, columns=["a", "skewed", "shop", "flag"]).assign(shop=[f"shop {code}" for code in x[:, 2]])
    options = {"ensemble": 2, "iterations": 3, "hidden": 8, "device": "numpy", "verbose": False}
    options |= {"transform": "log"} if target == "cost" else {}
    model = eg.fit(table.assign(y=targets[target]), "y", effort=effort, **options)
    expected = model.predict(table)
    for precision in (None, "float32", "float64"):
        assert_exported(model, tmp_path / "model.onnx", x, expected, precision)


def test_onnx_takes_float64_where_float32_would_blur_a_column(tmp_path):
    times = 1.7e9 + 60 * X[:, 0]
    model = eg.fit(
        {"time": times, "y": np.sin(X[:, 0])}, "y", effort="quick", iterations=20, device="numpy", verbose=False
    )
    assert_exported(model, tmp_path / "model.onnx", times[:, None])


def test_names_stay_text(tmp_path):
    model = fitted(classifies=True)[0]
    labels = list(model.encoding.classes)
    for name in ("model.onnx", "model.c"):
        eg.save(model, tmp_path / name)
    stored = {entry.key: json.loads(entry.value) for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert stored == {"inputs": NAMES, "categories": {NAMES[1]: labels}, "targets": ["kind */"], "classes": labels}
    comment, code = (tmp_path / "model.c").read_text("utf-8").split("*/", 1)
    assert code.startswith("\n\n#include")
    assert [json.loads(text) for text in re.findall(r'x\[\d\]  (".*")', comment)] == NAMES
    assert [json.loads(text) for text in re.findall(r'(?:\d =|y\[\d\] ) (".*")', comment)] == 2 * labels


@needs_gcc
@pytest.mark.parametrize("name", ["sin.c", "2 größen-v1.C", "_.c"])
def test_any_file_name_gives_a_valid_function_and_nan_is_not_hidden(name, tmp_path):
    net = wired([3, 4, 2], "relu")
    eg.save(net, tmp_path / name)
    assert np.isnan(run_c((tmp_path / name).rename(tmp_path / "model.c"), [[np.nan, 0, 0]])).all()


def test_mistakes(tmp_path):
    net = eg.FlatNetwork([1, 1], weights=[1e60, 0])
    with pytest.raises(eg.ModelFileError, match="too large for float32"):
        eg.save(net, tmp_path / "model.onnx")
    with pytest.raises(eg.OptionError, match="choice of precision"):
        eg.save(net, tmp_path / "model.h5", precision="float32")
    with pytest.raises(eg.ModelFileError, match="only for export"):
        eg.load(tmp_path / "model.c")


@in_both_formats
@in_each_precision
def test_logarithms_of_inputs_and_targets(precision, suffix, tmp_path):
    inputs = (LogColumn("a", 0.3, 1.2), NumberColumn("b", 1.0, 2.0))
    targets = (NumberColumn("y", 4e3, 3e3), LogColumn("z", -9.0, 0.7))
    encoding = eg.Encoding(inputs, targets)
    model = eg.Ensemble(eg.FlatNetwork([2, 5, 2], seed=seed, encoding=encoding) for seed in range(2))
    x = np.column_stack([np.exp(X[:, 0]), X[:, 1]]).astype(np.float32).astype(float)
    x[:4, 0] = 0, -2, np.nan, 2.0**-100
    with pytest.warns(eg.EncogWarning, match="missing value"):
        assert_exported(model, tmp_path / f"model{suffix}", x, precision=precision)
    for legacy in ("model.eg", "model.net"):
        with pytest.raises(eg.ModelFileError, match="has no logarithms"):
            eg.save(model[0], tmp_path / legacy)


@in_both_formats
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_a_monotonic_model_stays_so(precision, suffix, tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(y=np.exp(np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 2] - X[:, 1]))
    options = {"hidden": (8, 8), "ensemble": 2, "iterations": 10, "transform": "log", "verbose": False}
    model, random = eg.fit(table, "y", effort="good", monotonic={"a": 1, "b": -1}, **options), np.random.default_rng(0)
    x, steps = random.normal(size=(2, 20_000, 3)) * 10.0 ** random.integers(-3, 7, (2, 20_000, 3))
    eg.save(model, path := tmp_path / f"model{suffix}", precision=precision)
    both = np.vstack([x, x + np.abs(steps) * [1, -1, 0]])
    before, after = np.split((run_onnx if suffix == ".onnx" else run_c)(path, both), 2)
    assert (after >= before).all()
    assert (after > before).mean() > 0.3


@in_both_formats
def test_a_mixture_is_the_weighted_sum_of_its_parts(suffix, tmp_path):
    x = X[:, :3] + [0, 0, 1000]
    embeddings = (eg.Embedding(x, ramps=4, waves=2), eg.Embedding(x[:50], ramps=0, waves=3))
    parts = [
        eg.Ensemble(eg.FlatNetwork([3, 4, 2], embedding=embeddings[0], seed=seed) for seed in range(2)),
        eg.FlatNetwork([3, 5, 3, 2], activation="silu", embedding=embeddings[1], seed=2),
        eg.FlatNetwork([3, 2], weights=[1, 2, 0, 3, 4, 5, 0, 6]),
    ]
    expected = np.tensordot([0.5, 0.3, 0.2], [part.predict(x) for part in parts], 1)
    assert_exported(eg.Mixture(parts, [5, 3, 2]), tmp_path / f"model{suffix}", x, expected)
    eg.save(eg.Mixture(parts), tmp_path / f"model{suffix}")  # Such a file is known for a model, and is replaced.


@in_both_formats
@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_a_mixture_of_unlike_parts_holds_what_they_share_once(output, suffix, tmp_path):
    x = np.where(np.arange(len(X))[:, None] % 7 == [0, -1, -1], np.nan, X[:, :3])

    def part(hidden, ramps, waves):
        options = {"activation": "silu", "output": output, "embedding": eg.Embedding(x, ramps, waves)}
        nets = [eg.FlatNetwork([3, *hidden, 2], seed=seed, **options) for seed in range(2)]
        for seed, net in enumerate(nets):
            net.weights = np.random.default_rng(seed).normal(0, 0.4, len(net.weights)).astype(np.float32)
        return eg.Ensemble(nets)

    model = eg.Mixture([part([5, 4], 6, 2), part([], 6, 0), part([], 0, 3), part([4], 0, 0)], [4, 3, 2, 1])
    assert_exported(model, path := tmp_path / f"model{suffix}", x)
    lows = model[0].embedding.parts.piecewise.lows
    if suffix == ".c":
        assert path.read_text().count(f"{lows[0]}, {lows[1]},") == 1
        assert "static const double weights" not in path.read_text()
    else:
        assert path.read_bytes().count(lows.astype(np.float32).tobytes()) == 1


@in_both_formats
def test_a_monotonic_mixture_of_a_table_stays_monotonic(suffix, tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.exp(X[:, 0] + np.sin(4 * X[:, 0]) + X[:, 1])})
    options = {
        "effort": "quick",
        "monotonic": {"a": 1},
        "transform": "log",
        "iterations": 20,
        "device": "numpy",
        "verbose": False,
    }
    first = eg.fit(table, "y", hidden=4, ensemble=2, **options)
    deeper = eg.FlatNetwork([2, 3, 3, 1], activation="relu", encoding=first.encoding, seed=0)
    model = eg.TableModel(eg.Mixture([first.networks, made_monotonic(deeper, first.topology.monotonicity)], [3, 1]))
    x = np.column_stack([np.linspace(X[:, 0].min(), X[:, 0].max(), 400), np.zeros(400)])
    expected = first.predict(x) ** 0.75 * model[2].predict(x) ** 0.25
    assert_exported(model, path := tmp_path / f"model{suffix}", x, expected)
    assert (np.diff((run_c if suffix == ".c" else run_onnx)(path, x)[:, 0]) >= 0).all()


@in_both_formats
@pytest.mark.parametrize("options", [{}, {"exposure": "years"}], ids=str)
def test_the_floor_and_the_exposure(options, suffix, tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "years": 1 + X[:, 1] ** 2, "y": np.maximum(X[:, 0], 0)})
    model = eg.fit(table, "y", effort="quick", hidden=(), iterations=20, device="numpy", verbose=False, **options)
    assert (model.predict(table).min() == 0) != bool(options)
    assert_exported(model, tmp_path / f"model{suffix}", table[["a", "years"]].to_numpy())


def field(encoder, seed=0):
    net = eg.FlatNetwork([encoder.inputs, 6, 2], embedding=encoder, seed=seed)
    net.weights += np.random.default_rng(seed).normal(0, 0.3, net.weights.size)
    return net


def field_rows(inputs):
    """The corners of a box, and rows of which some lie on its edges and beyond."""
    box = np.array([[-1.0, 2, 0, -8], [3, 2.5, 1, 8]])[:, :inputs]
    x = box[0] + np.random.default_rng(inputs).uniform(-0.1, 1.1, (100, inputs)) * (box[1] - box[0])
    return box, np.vstack([box, x]).astype(np.float32).astype(float)


@in_both_formats
@pytest.mark.parametrize(
    ("inputs", "features", "table_size", "members", "precision"),
    [(1, 1, 64, 1, "float64"), (2, 2, 64, 1, "float32"), (3, 3, 256, 2, "float64"), (4, 2, 128, 1, "float64")],
)
def test_hash_grids(inputs, features, table_size, members, precision, suffix, tmp_path):
    box, x = field_rows(inputs)
    grid = eg.HashGrid(box, 3, features, table_size, coarsest=2, finest=13)
    model = eg.Ensemble([field(grid, seed) for seed in range(members)])
    assert_exported(model, tmp_path / f"model{suffix}", x, precision=precision)


@in_both_formats
@pytest.mark.parametrize(("members", "precision"), [(1, "float32"), (2, "float64")])
def test_fourier_features(members, precision, suffix, tmp_path):
    box, x = field_rows(3)
    model = eg.Ensemble([field(eg.FourierFeatures(box, 5, scale=1), seed) for seed in range(members)])
    assert_exported(model, tmp_path / f"model{suffix}", x, precision=precision)


@in_both_formats
def test_a_mixture_of_fields(suffix, tmp_path):
    box, x = field_rows(2)
    grid = eg.HashGrid(box, 2, table_size=32, finest=9)
    parts = [field(grid), field(grid, 1), field(eg.FourierFeatures(box, 3, scale=1))]
    assert_exported(eg.Mixture(parts), tmp_path / f"model{suffix}", x, precision="float64")


@in_both_formats
def test_a_grid_reads_no_entry_beyond_its_table_for_a_nan(suffix, tmp_path):
    box, x = field_rows(2)
    eg.save(net := field(eg.HashGrid(box, 2, table_size=32, finest=9)), path := tmp_path / f"model{suffix}")
    found = (run_c if suffix == ".c" else run_onnx)(path, [[np.nan, 2.2], [1e30, -1e30], x[5]])
    assert np.isnan(found[0]).all()
    assert_close(found[1:], net.predict([[box[1, 0], box[0, 1]], x[5]]), 1e-5)
