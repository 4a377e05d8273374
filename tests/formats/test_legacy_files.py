"""Reading and writing the files of Encog, FANN and Proben1."""

import re
import shutil
import struct
import tracemalloc
import warnings

import numpy as np
import pytest
from cases import assert_close, regression, straying
from legacy import (
    DATA,
    NETWORK_CASES,
    ODD_NETWORKS,
    assert_within,
    needs_fann,
    on_cases,
    read_in_fann,
    run_in_fann,
    wired,
)
from numpy.testing import assert_array_equal

import encogpy as eg

ELMAN, SCALED = DATA / "encog" / "elman_saved_state.eg", DATA / "fann" / "scaled.net"
SPARSE, EGB, FANN_DATA = DATA / "fann" / "sparse.net", DATA / "encog" / "data.egb", DATA / "fann" / "data.data"
PROBEN = "bool_in=1\nreal_in=1\nbool_out=0\nreal_out=1\ntraining_examples=1\nvalidation_examples=1\ntest_examples=1\n"
PROBEN += "0 0.5 2\n1 0.25 3\n1 0.75 4\n"
X = 2 * regression()[1].x


def through(net, path):
    eg.save(net, path)
    return eg.load(path)


def entries_of(path):
    return dict(re.findall(r"^([^=\n]+)=(.*?) *$", path.read_text(), re.MULTILINE))


def assert_follows_encogs_rules(path):
    lines = path.read_text().splitlines()
    assert re.fullmatch(r"encog,BasicNetwork,java,[\d.]+,1,\d+", lines[0])
    assert [line for line in lines if line[0] == "["] == [
        "[BASIC]",
        "[BASIC:PARAMS]",
        "[BASIC:NETWORK]",
        "[BASIC:ACTIVATION]",
    ]
    start, end = lines.index("[BASIC:NETWORK]") + 1, lines.index("[BASIC:ACTIVATION]")
    number, values, rest, long_arrays = r"-?\d+(\.\d{1,20})?", {}, iter(lines[start:end]), 0
    for line in rest:
        key, text = line.split("=")
        if is_long := text.startswith("##"):
            assert text == f"##{long_arrays}"
            length, long_arrays = int(next(rest).removeprefix("##double#")), long_arrays + 1
            parts = list(iter(rest.__next__, "##end"))
            assert all(re.fullmatch(r"   \S+", part) and part.count(",") < 2048 for part in parts)
            text = ",".join(part.strip() for part in parts)
            assert text.count(",") + 1 == length
        if key != "hasContext":
            assert all(re.fullmatch(number, word) for word in text.split(","))
            assert is_long == (text.count(",") >= 2047)
        values[key] = text.split(",")
    assert list(values) == list(entries_of(ELMAN))
    assert all(re.fullmatch(rf'"Activation\w+"(,{number})*', line) for line in lines[end + 1 :])
    keys = ("layerIndex", "layerCounts", "layerFeedCounts", "layerContextCount", "biasActivation")
    for first, slots, neurons, contexts, bias in zip(*(map(float, values[key]) for key in keys), strict=True):
        assert bias == (float(values["output"][int(first + neurons)]) if slots > neurons + contexts else 0)


@on_cases(NETWORK_CASES)
def test_trip_through_hdf5_and_back(case, tmp_path):
    net, back = eg.load(case["path"]), tmp_path / case["file"]
    returned = through(through(net, tmp_path / "between.h5"), back)
    assert returned.topology == net.topology
    assert_array_equal(returned.predict(case["inputs"]), net.predict(case["inputs"]))
    # But for the last row's values in `output`, and FANN's rate and unused entries, it is the library's own file.
    differing = {key for key, value in entries_of(case["path"]).items() if entries_of(back)[key] != value}
    assert {key.split()[0] for key in differing} <= {"output", "connection_rate", "neurons", "connections"}
    if case["library"] == "encog":
        assert_follows_encogs_rules(back)


@pytest.mark.parametrize("suffix", [".eg", ".net"])
def test_large_network(suffix, tmp_path):
    net = eg.FlatNetwork([3, 2100, 46, 2], output="sigmoid", seed=0)
    assert net.weights.size > 100_000
    first = through(net, tmp_path / f"first{suffix}")
    assert_close(first.predict(X), net.predict(X), 1e-8)
    second = through(through(first, tmp_path / "between.h5"), tmp_path / f"second{suffix}")
    assert_array_equal(second.predict(X), first.predict(X))
    if suffix == ".eg":
        assert_follows_encogs_rules(tmp_path / "second.eg")


@needs_fann
@on_cases([case for case in NETWORK_CASES if case["producer"].startswith("FANN 2.2.0")])
def test_fann_runs_its_own_networks_after_we_have_trained_them(case, tmp_path):
    net = eg.load(case["path"])
    eg.Trainer(net, eg.Dataset(case["inputs"], np.array(case["outputs"]) * 0.9), device="numpy").iterate(5)
    eg.save(net, tmp_path / "trained.net")
    found = run_in_fann(tmp_path / "trained.net", case["inputs"], case["network"]["scaled"])
    assert_within(found, net.predict(case["inputs"]), 1e-5)


_A = eg.Activation
_FOR_BOTH = [
    *map(_A, ["linear", "sigmoid", "tanh", "encog_steepened_sigmoid", "encog_bipolar_steepened_sigmoid"]),
    *map(_A, ["encog_clipped_linear", "encog_ramp", "encog_step"]),
    *(_A("sin", frequency=0.6), _A("gaussian", steepness=0.4), _A("gaussian", steepness=40)),
    *(_A("elliott", steepness=2), _A("elliott_symmetric", steepness=0.5), _A("encog_step", low=-1)),
]


@needs_fann
@pytest.mark.parametrize(
    "net",
    [wired([3, 6, 2], [hidden, "linear"]) for hidden in _FOR_BOTH]
    + [ODD_NETWORKS[kind]() for kind in ("sparse", "shortcut", "sparse_shortcut")]
    + [wired([3, 4, 3, 2], biases=(-0.5, None, 2, 1)), wired([3, 8, 2], missing=0.8), wired([3, 300, 300, 2], seed=1)],
    ids=repr,
)
def test_fann_runs_our_networks(net, tmp_path):
    net.weights /= max(net.sizes) ** 0.25
    x = np.vstack([X, 200 * X[:5] * (net.activations[0].name != "sin")])  # FANN would clip such sums.
    assert_close(through(net, tmp_path / "ours.net").predict(x), net.predict(x), 1e-12)
    for rows in (slice(len(X)), slice(None)):
        assert_close(run_in_fann(tmp_path / "ours.net", x[rows]), net.predict(x[rows]), 1e-5)


@pytest.mark.parametrize(
    "hidden", [*_FOR_BOTH, _A("relu"), _A("log"), _A("softmax"), _A("fann_sigmoid", steepness=2)], ids=str
)
def test_our_networks_as_encogs(hidden, tmp_path):
    net = wired([3, 6, 2], [hidden, "linear"], missing=0.2)
    net.weights[np.flatnonzero(net.weights)[:2]] = 0, 1e-14
    written = through(net, tmp_path / "ours.eg")
    assert_follows_encogs_rules(tmp_path / "ours.eg")
    assert_close(written.predict(X), net.predict(X), 1e-8)
    assert_array_equal(written.topology.missing, net.topology.missing)


def fitted(rows=60, target=None, **columns):
    x = regression(rows)[1].x * [1e4, 1e-4, 1] + [3e4, 0, -20]
    table = {"a": x[:, 0], "b": x[:, 1], 'c\n"': x[:, 2], **columns}
    y = 1e6 + 30 * x[:, 0] + 1e9 * x[:, 1] if target is None else target
    return eg.fit(table | {"y": y}, "y", effort="quick", ensemble=1, iterations=5, device="numpy", verbose=False), x


@pytest.mark.parametrize("suffix", [".eg", pytest.param(".net", marks=needs_fann)])
@straying
def test_scaling_is_folded_into_the_weights(suffix, tmp_path):
    model, x = fitted()
    written = through(model, tmp_path / f"folded{suffix}")
    assert written.encoding is None
    assert_close(written.predict(x), model.predict(x), 1e-8)
    if suffix == ".net":
        assert_close(run_in_fann(tmp_path / "folded.net", x), model.predict(x), 1e-5)
    else:
        assert_follows_encogs_rules(tmp_path / "folded.eg")
        assert entries_of(tmp_path / "folded.eg")["encogpy.inputs"] == r'["a", "b", "c\n\""]'


@straying
def test_classifier_keeps_its_labels_in_encogs_parameters(tmp_path):
    model, x = fitted(target=["no", "yes"] * 30)
    assert_close(through(model, tmp_path / "classes.eg").predict(x), model.predict(x), 1e-8)
    assert entries_of(tmp_path / "classes.eg")["encogpy.classes"] == '["no", "yes"]'


@pytest.mark.parametrize(
    ("make", "suffix", "cause"),
    [
        (lambda: eg.Ensemble([wired([3, 2])] * 2), ".eg", "no ensembles"),
        (lambda: eg.Ensemble([wired([3, 2])] * 2), ".net", "no ensembles"),
        (lambda: wired([3, 2], "gelu"), ".eg", "no gelu"),
        (lambda: wired([3, 2], "softmax"), ".net", "no softmax"),
        (lambda: wired([3, 2], _A("leaky_relu", slope=0.2)), ".net", r"no leaky_relu\(0.2\)"),
        (ODD_NETWORKS["shortcut"], ".eg", "shortcut"),
        (ODD_NETWORKS["jordan"], ".net", "context"),
        (lambda: eg.load(DATA / "fann" / "per_neuron.net"), ".eg", "each neuron|clips"),
        (lambda: eg.load(DATA / "fann" / "sum_clamp.net"), ".eg", "clips"),
        (lambda: eg.load(SCALED), ".eg", "scaling of its targets"),
        (lambda: fitted(site=["north", "south"] * 30)[0], ".eg", "categories.*'site'"),
        (lambda: eg.FlatNetwork([1, 1], output="tanh", weights=[1e39, 0]), ".net", "too large for float32"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(make, suffix, cause, tmp_path):
    (path := tmp_path / f"old{suffix}").write_text("earlier")
    with pytest.raises(eg.ModelFileError, match=cause):
        eg.save(make(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("name", "suffix", "cause"), [("relu", ".net", "newer than 2.2.0"), ("softplus", ".eg", "C#")])
def test_what_only_some_versions_can_run_is_written_with_a_warning(name, suffix, cause, tmp_path):
    net = wired([3, 5, 2], [name, "linear"])
    with pytest.warns(eg.EncogWarning, match=cause):
        assert_close(through(net, tmp_path / f"new{suffix}").predict(1e3 * X), net.predict(1e3 * X), 1e-12)


def test_files_from_csharp(tmp_path):
    net = wired(
        [3, 5, 4, 2], ["encog_clipped_linear", _A("encog_relu", threshold=0.5), "encog_bipolar_steepened_sigmoid"]
    )
    eg.save(net, path := tmp_path / "csharp.eg")
    path.write_text(re.sub(r",3.4.1,1,\d+", ",3.3.0,1,63549000000000", path.read_text()))
    swapped = ("encog_bipolar_steepened_sigmoid", "relu", "encog_clipped_linear")
    for loaded in (eg.load(path), through(through(eg.load(path), tmp_path / "between.h5"), tmp_path / "back.eg")):
        assert loaded.activations == tuple(map(_A, swapped))
    assert re.match(r"encog,BasicNetwork,java,3.3.0,1,6\d{13}\n", (tmp_path / "back.eg").read_text())


def test_settings_of_the_libraries_are_written_back(tmp_path):
    for source, old, new in (
        (ELMAN, "[BASIC:PARAMS]\n", "[BASIC:PARAMS]\nnote=a=b, é\n"),
        (ELMAN, "beginTraining=0", "beginTraining=1"),
        (SCALED, "learning_rate=0.700000", "learning_rate=0.125000"),
    ):
        (path := tmp_path / source.name).write_text(source.read_text().replace(old, new), encoding="utf-8")
        eg.save(through(eg.load(path).copy(), tmp_path / "between.h5"), path)
        assert new in path.read_text(encoding="utf-8")


@needs_fann
def test_fann_neuron_with_no_links_gives_one(tmp_path):
    text = (DATA / "fann" / "default.net").read_text()
    links = int(re.search(r"\(([1-9]\d*), 4,", text)[1])
    text = re.sub(rf"(weight\)=)(\([^)]*\) ){{{links}}}", r"\1", text.replace(f"({links}, 4,", "(0, 4,", 1))
    (path := tmp_path / "constant.net").write_text(text)
    net = eg.load(path)
    assert_within(net.predict(X[:, :2]), run_in_fann(path, X[:, :2]), 1e-5)
    eg.save(net, path)
    assert_within(net.predict(X[:, :2]), run_in_fann(path, X[:, :2]), 1e-5)


@pytest.mark.parametrize("suffix", [".egb", ".data", ".train"])
def test_data_round_trip(suffix, tmp_path):
    data = eg.Dataset(
        X * [1, 1e-9, 1e12], np.arange(len(X)), sample_weight=np.abs(X[:, 0]) if suffix == ".egb" else None
    )
    eg.save_data(data, tmp_path / f"rows{suffix}")
    back = eg.load_data(tmp_path / f"rows{suffix}")
    for actual, expected in ((back.x, data.x), (back.y[:, 0], data.y), (back.sample_weight, data.sample_weight)):
        assert_array_equal(actual, expected)


def test_written_egb_has_encogs_bytes_and_fann_data_refuses_weights(tmp_path):
    eg.save_data(eg.load_data(EGB), tmp_path / "again.egb")
    assert (tmp_path / "again.egb").read_bytes() == EGB.read_bytes()
    with pytest.raises(eg.DataError, match="no row weights"):
        eg.save_data(eg.load_data(EGB), tmp_path / "weighted.data")


@needs_fann
def test_fann_reads_our_data(tmp_path):
    eg.save_data(data := regression()[1], tmp_path / "rows.data")
    read_in_fann(tmp_path / "rows.data")
    assert_within(eg.load_data(tmp_path / "rows.data").x, data.x, 1e-6)


def content_of(path):
    if path.suffix.lower() in (".eg", ".net"):
        net = eg.load(path)
        return net.topology, net.weights.tolist(), net.encoding
    return [values.tolist() for values in (eg.load_data(path).x, eg.load_data(path).y)]


@pytest.fixture
def samples(tmp_path):
    """A small file of each kind."""
    folder = tmp_path / "samples"
    folder.mkdir()
    (folder / "rows.dt").write_text(PROBEN)
    eg.save(eg.FlatNetwork([1, 700, 1], weights=np.arange(2101) % 5), folder / "long.eg")
    for path in (ELMAN, SCALED, SPARSE, DATA / "fann" / "shortcut.net", FANN_DATA, EGB):
        shutil.copy(path, folder)
    return sorted(folder.iterdir())


def test_line_ends_marks_blank_lines_and_upper_case_make_no_difference(samples, tmp_path):
    for sample in samples:
        clean = sample.read_bytes()
        variants = [clean.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + clean, b"\n" + clean.replace(b"\n", b" \n\n\t\n")]
        for content in [clean] if sample.suffix == ".egb" else [*variants, clean.rstrip()]:
            (path := tmp_path / sample.name.upper()).write_bytes(content)
            assert content_of(path) == content_of(sample)


@pytest.mark.parametrize(
    ("source", "old", "new", "cause"),
    [
        (ELMAN, "weights=0.7582706169,", "weights=", "38 weights, and it holds 37"),
        (ELMAN, "weights=0.7582706169", "weights=?", "Weight 0 is nan"),
        (ELMAN, "layerCounts=2,5,7", "layerCounts=2,5,7000000000000", "values in output"),
        (ELMAN, "layerFeedCounts=2,4,2", "layerFeedCounts=2,4000000000,2", "contradict"),
        (ELMAN, "weights=", "weights=##0\n##double#99999999999\n", "99,999,999,999 values"),
        (ELMAN, "contextTargetOffset=0,10", "contextTargetOffset=0,3", "context tables"),
        (ELMAN, "weightIndex=0,10", "weightIndex=0,11", "weightIndex contradicts"),
        (ELMAN, "BasicNetwork", "SVM", "Encog 'SVM'"),
        (ELMAN, "3.4.1,1", "3.4.1,2", "file version is 2"),
        (ELMAN, "encog,", '<?xml version="1.0"?><Document>', "XML, as Encog 2"),
        (ELMAN, "ActivationTANH", "ActivationMine", "ActivationMine"),
        (ELMAN, "ActivationTANH", "ActivationRamp", "needs 4 parameters"),
        (SCALED, "FANN_FLO_2.1", "FANN_FIX_2.0", "fixed-point"),
        (SCALED, "FANN_FLO_2.1", "FANN_FLO_1.1", "FANN 1"),
        (SCALED, "layer_sizes=4 5", "layer_sizes=4 5000000000", "5,000,000,007 neurons"),
        (SCALED, "(4, 5, 5.0", "(4000000000, 5, 5.0", "4,000,000,022 connections"),
        (SCALED, "(4, 5, 5.0", "(4, 77, 5.0", "code 77"),
        (SCALED, "(0, -4.59783792495727539062e-01) ", "", "26 connections, and it holds 25"),
        (SCALED, "(0, -4.5978", "(0, -4,5978", "not a comma"),
        (SCALED, "(0, -4.5978", "(9, -4.5978", "neuron 4 has a link from neuron 9"),
        (SCALED, "(0, -4.5978", "(1, -4.5978", "twice"),
        (SCALED, "scale_factor_out=0.400000", "scale_factor_out=0", "factor of 0"),
        (FANN_DATA, "6 3 2", "6000000000000 3 2", "6,000,000,000,000 rows"),
        (FANN_DATA, "6 3 2", "5 3 2", "25 numbers"),
        (FANN_DATA, "6 3 2", "a,b,c", "read_table"),
        (FANN_DATA, "1.847600", "1,847600", "not a comma"),
        (FANN_DATA, "1.847600", "nan", "nan at row 0, column 1"),
        (EGB, "ENCOG-00", "ENCOG-01", "ENCOG-01"),
        (EGB, struct.pack("<d", 3), struct.pack("<d", 1e15), "1e.15 inputs"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_faults_are_named(source, old, new, cause, tmp_path):
    old, new = (text if isinstance(text, bytes) else text.encode() for text in (old, new))
    assert old in source.read_bytes()
    (path := tmp_path / source.name).write_bytes(source.read_bytes().replace(old, new, 1))
    with pytest.raises(eg.ModelFileError if source.suffix in (".eg", ".net") else eg.DataError, match=cause):
        content_of(path)


def test_a_file_that_is_cut_short_is_refused(samples, tmp_path):
    for sample in samples:
        whole, path = sample.read_bytes().rstrip(), tmp_path / sample.name
        # A cut inside the last number of a data file, or between the rows of an .egb, leaves a sound file.
        end = whole.rindex(b" ") if sample.suffix in (".data", ".dt") else len(whole)
        for length in [*range(0, end, max(1, end // 150)), end - 1]:
            if sample.suffix != ".egb" or length <= 24 or (length - 24) % 48:
                path.write_bytes(whole[:length])
                with pytest.raises(
                    (eg.ModelFileError, eg.DataError), match=r"cut short|is not a number|does not start|whole number"
                ):
                    content_of(path)


def mutated(content, random):
    pieces = re.split(rb"([\s,=()#]+)", content)
    for _ in range(random.integers(1, 4)):
        place, other = random.integers(min(len(pieces), 600), size=2)
        odd = [b"", b"0", b"1", b"7", b"-1", b"4000000000", b"9" * 30, b"1e400", b"nan", b"\n", b"\0", b"##0"]
        pieces[place] = [*odd, pieces[other], random.bytes(len(pieces[place]))][random.integers(len(odd) + 2)]
    return b"".join(pieces)


def test_mutations_load_or_are_refused_in_little_memory(samples, tmp_path):
    random, loaded = np.random.default_rng(0), 0
    tracemalloc.start()
    try:
        for sample in samples * 100:
            (path := tmp_path / sample.name).write_bytes(mutated(sample.read_bytes(), random))
            try:
                with warnings.catch_warnings(action="ignore", category=eg.EncogWarning):
                    content_of(path)
                    if sample.suffix in (".eg", ".net"):
                        net = eg.load(path)
                        net.predict(np.ones((2, net.sizes[0])))
                loaded += 1
            except (eg.ModelFileError, eg.DataError):
                pass
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert 0 < loaded < 400
