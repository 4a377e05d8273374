"""`convert`, and the other commands on the files of Encog and FANN."""

import io
import json
import shutil

import numpy as np
import pytest
from cases import assert_close, regression
from legacy import DATA, ODD_NETWORKS, wired
from numpy.testing import assert_array_equal

import encogpy as eg


@pytest.fixture(autouse=True)
def files(tmp_path):
    for source, name in (
        ("encog/bias_values.eg", "old.eg"),
        ("fann/scaled.net", "old.net"),
        ("encog/data.egb", "rows.egb"),
    ):
        shutil.copy(DATA / source, tmp_path / name)
    eg.save_data(regression()[1], tmp_path / "rows.data")


def printed(out):
    return np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1, ndmin=2)


@pytest.mark.parametrize(("model", "data"), [("old.eg", "rows.egb"), ("old.net", "rows.data")])
def test_train_replaces_the_file_and_every_command_reads_it(model, data, command, tmp_path):
    before = json.loads(command(f"evaluate {model} {data} --json --importance").out)
    command(f"train {model} {data} --iterations 20 --flat-spot 0.1 --loss atan --device numpy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.eg", "old.net", "rows.data", "rows.egb"]
    assert json.loads(command(f"evaluate {model} {data} --json").out)["loss"] < before["loss"]
    assert sorted(before["importance"]) == ["x0", "x1", "x2"]
    assert "layers: 3-" in command(f"info {model}").out
    assert "numpy" in command(f"bench {model} --rows 10 --device numpy").out

    command(f"convert {data} rows.csv")
    expected = eg.load(model).predict(eg.load_data(data).x)
    ignored = "y0,y1" + ",sample_weight" * (data == "rows.egb")
    for line in (f"predict {model} {data}", f"predict {model} rows.csv --ignore {ignored}"):
        assert_close(printed(command(line).out), expected, 1e-12)


def test_checkpoints_go_beside_an_encog_file_and_resume_into_it(command):
    shutil.copy("old.eg", "whole.eg")
    command("train whole.eg rows.egb --iterations 10 --device numpy")
    command("train old.eg rows.egb --iterations 6 --checkpoint-every 2 --device numpy")
    command("train old.eg.h5 rows.egb --iterations 4 -o old.eg --device numpy")
    assert_close(eg.load("old.eg").weights, eg.load("whole.eg").weights, 1e-15)


def test_a_format_that_cannot_hold_the_model_costs_no_work(command, tmp_path):
    eg.save(ODD_NETWORKS["jordan"](), "jordan.eg")
    notes = command("train jordan.eg rows.data -o new.net", status=2).err
    assert "context layers" in notes
    assert "training on" not in notes
    notes = command("fit rows.data --activation gelu --iterations 2 --device numpy -o new.net", status=2).err
    assert "FANN has no gelu activation. The trained model is in new.net.h5" in notes
    assert eg.load("new.net.h5").sizes == (3, 64, 32, 2)


def test_fit_takes_a_data_file_and_writes_for_fann(command):
    notes = command("fit rows.data --hidden 8 --device numpy -o new.net").err
    assert "new.net takes 'x0', 'x1', 'x2'" in notes
    assert json.loads(command("evaluate new.net rows.data --json").out)["r2[y1]"] > 0.8


def test_predict_takes_a_recurrent_networks_rows_in_order(command):
    eg.save(net := ODD_NETWORKS["elman"](), "elman.eg")
    assert "wiring: context layers" in command("info elman.eg").out
    assert_close(printed(command("predict elman.eg rows.data").out), net.predict(regression()[1].x), 1e-12)


def test_models_and_data_go_round(command):
    for source, output in (("old.eg", "a.H5"), ("a.H5", "b.net"), ("b.net", "c.c"), ("b.net", "c.onnx")):
        command(f"convert {source} {output}")
    x = regression()[1].x
    assert_close(eg.load("b.net").predict(x), eg.load("old.eg").predict(x), 1e-12)
    for line in ("rows.egb d.h5", "d.h5 e.npz", "e.npz f.csv", "f.csv g.egb --target y0,y1"):
        command(f"convert {line}")
    for name in ("x", "y", "sample_weight"):
        assert_array_equal(getattr(eg.load_data("g.egb"), name), getattr(eg.load_data("rows.egb"), name))


def test_a_table_may_be_named_as_fanns_data_is(command, tmp_path):
    eg.save(net := wired([3, 2]), "model.h5")
    (tmp_path / "commas.data").write_text("a,b,c\n1,2,3\n")
    (tmp_path / "spaces.data").write_text("1 2 3\n")
    for line in ("commas.data", "spaces.data --no-header --separator space"):
        assert_close(printed(command(f"predict model.h5 {line}").out), net.predict([1, 2, 3]), 1e-12)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("old.eg new.egb", "named as a data set"),
        ("rows.egb new.net", "named as a model"),
        ("old.eg OLD.txt", "suffix must be"),
        ("rows.egb new.dt", "suffix must be"),
        ("old.eg old.eg", "is the input"),
        ("absent.h5 new.eg", "No such file"),
        ("rows.egb new.data", "row weights"),
        ("rows.egb new.npz --target y0", "for tables"),
        ("rows.egb new.npz --precision float32", "for exporting"),
    ],
)
def test_mistakes(line, cause, command, tmp_path):
    assert cause in command(f"convert {line}", status=2).err
    assert len(list(tmp_path.iterdir())) == 4
