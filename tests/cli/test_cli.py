"""The command line."""

import io
import json
import re
import sys

import numpy as np
import pytest
from cases import assert_close, regression
from numpy.testing import assert_array_equal
from places import needs_opencl, on_all_devices

import encogpy as eg
from encogpy.training.fit_loop import FitLoop


@pytest.fixture
def cli(command):
    """Run commands beside model.h5 and data.npz."""
    net, data = regression()
    eg.save(net, "model.h5")
    eg.save_data(data, "data.npz")
    return command


@on_all_devices
def test_train_twice_equals_one_longer_run(cli, place):
    where = f"--device {place['device']} --engine {place['engine']}"
    before = eg.load("model.h5").weights
    recipe = "--method adam --learning-rate 0.01 --batch-size 25 --seed 4 --l2 0.001"
    out, err = cli(f"train model.h5 data.npz -o out.h5 --iterations 10 {recipe} {where}")
    assert "iterations: 10" in out
    assert place["engine"] in err
    assert cli(f"train out.h5 data.npz --iterations 10 -q {where}").err == ""

    net, data = regression()
    eg.Trainer(net, data, method=eg.Adam(0.01), batch_size=25, seed=4, l2=0.001, **place).iterate(20)
    assert_array_equal(eg.load("out.h5").weights, net.weights)
    assert_array_equal(eg.load("model.h5").weights, before)
    assert "iterations: 20\n" in cli("info out.h5").out


def test_interrupted_run_is_saved_and_completed(cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(FitLoop, "_after_iterations", interrupt)
        assert "To go on" in cli("train model.h5 data.npz --iterations 30 --device numpy", 130).err
    assert "iterations: 1 of 30" in cli("info model.h5").out
    eg.save_data(regression(rows=9)[1], "other.npz")
    assert "--restart" in cli("train model.h5 other.npz", 2).err
    assert "iterations: 29" in cli("train model.h5 data.npz --device numpy").out

    net, data = regression()
    eg.Trainer(net, data, device="numpy").iterate(30)
    assert_array_equal(eg.load("model.h5").weights, net.weights)


def test_other_options_start_a_new_run(cli):
    cli("train model.h5 data.npz --iterations 3 --device numpy --l2 0.5")
    assert "new run" in cli("train model.h5 data.npz --iterations 2 --device numpy --method adam").err
    assert {"iterations: 2", "l2: 0.5"} <= set(cli("info model.h5").out.splitlines())


def test_train_with_validation(cli):
    eg.save_data(regression(seed=1)[1], "validation.h5")
    out = cli("train model.h5 data.npz --validation validation.h5 --patience 5 --device numpy").out
    assert "reason: patience" in out
    assert f"validation_{cli('evaluate model.h5 validation.h5').out.splitlines()[2]}" in out


@on_all_devices
def test_predict(cli, place, tmp_path):
    net, data = regression()
    np.savez("inputs.npz", x=data.x)
    line = f"predict model.h5 inputs.npz --device {place['device']} --engine {place['engine']}"
    out = cli(line).out
    assert out.startswith("y0,y1\n")
    assert_close(np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1), net.predict(data.x), 1e-5)
    assert cli(f"{line} -o out.csv").out == ""
    assert (tmp_path / "out.csv").read_text() == out


@on_all_devices
def test_evaluate_a_classifier(cli, place):
    net, x = eg.FlatNetwork([3, 4], output="softmax", seed=0), regression()[1].x
    labels, weights = np.arange(60) % 4, np.arange(60.0)
    eg.save(net, "model.h5")
    np.savez("data.npz", x=x, y=labels, sample_weight=weights)
    scores = json.loads(cli(f"evaluate model.h5 data.npz --json --device {place['device']}").out)
    probabilities = net.predict(x)
    assert {name: value for name, value in scores.items() if not name.startswith(("f1", "precision", "recall"))} == {
        "rows": 60,
        "loss_name": "cross_entropy",
        "loss": pytest.approx(np.average(-np.log(probabilities[np.arange(60), labels]), weights=weights), rel=1e-5),
        "log_loss": pytest.approx(scores["loss"], rel=1e-5),
        "accuracy": pytest.approx(np.average(probabilities.argmax(axis=1) == labels, weights=weights)),
    }


def test_info_and_devices(cli):
    assert cli("info model.h5").out == "layers: 3-9-2\nactivations: tanh, linear\nweights: 56\n"
    listing = cli("devices").out
    assert all(device.id in listing and device.name in listing for device in eg.devices())


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train absent.h5 data.npz", 2, "No such file"),
        ("train data.npz model.h5", 2, "not named as a model"),
        ("train model.h5 model.h5 -o out.h5", 2, "no array 'x'"),
        ("train model.h5 data.npz -o absent/out.h5", 2, "folder does not exist"),
        ("train model.h5 data.npz --learning-rate 0.1", 2, "does not apply to irprop+"),
        ("train model.h5 data.npz --device numpy --iterations -1 -q", 2, "iterations"),
        ("train model.h5 data.npz --device tpu", 2, "auto, gpu, cpu"),
        ("train model.h5 data.npz --device gpu:99", 1, "gpu:99"),
        ("train model.h5 data.npz --device numpy --method backprop --learning-rate 1e6 -q", 1, "diverged"),
        ("predict model.h5 data.npz -o model.h5", 2, ".csv"),
        ("evaluate model.h5 data.npz --loss cross_entropy", 2, "softmax or sigmoid"),
    ],
)
def test_failure_is_one_message_and_changes_no_file(cli, tmp_path, line, status, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = cli(line, status)
    assert not out
    assert err.startswith("encogpy: error: ")
    assert err.count("\n") == 1
    assert message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_without_a_driver_it_trains_on_numpy_and_says_so(cli, spawn, no_driver):
    done = spawn(sys.executable, "-m", "encogpy", "train", "model.h5", "data.npz", "--iterations", "2", **no_driver)
    assert done.stderr.startswith("encogpy: Running on numpy. No OpenCL driver")


def test_closed_pipe_is_quiet(cli, spawn):
    np.savez("many.npz", x=np.zeros((100_000, 3)))
    done = spawn("sh", "-c", '"$0" -m encogpy predict model.h5 many.npz | head -n 1', sys.executable)
    assert (done.stdout, done.stderr) == ("y0,y1\n", "")


@needs_opencl
def test_train_prints_a_profile(cli):
    err = cli("train model.h5 data.npz --iterations 5 --engine general --profile total").err
    assert re.search(r"^update +\S+ +5 ", err, re.MULTILINE)


@pytest.mark.sweep
def test_bench_times_every_device_and_marks_its_choice(cli):
    lines = [line.split() for line in cli("bench model.h5 --rows 60").out.splitlines()[1:]]
    assert [line[0] for line in lines if "*" in line] == [device.id for device in eg.devices()]
    assert all(float(line[-2]) > 0 for line in lines if "-" not in line)


@pytest.fixture
def ensemble(cli):
    nets = [regression(seed=seed)[0] for seed in range(3)]
    eg.save(eg.Ensemble(nets), "many.h5")
    return nets


def test_every_command_takes_an_ensemble(cli, ensemble):
    data = regression()[1]
    assert "reason: iterations (3)" in cli("train many.h5 data.npz --iterations 4 --device numpy").out
    cli("train many.h5 data.npz --iterations 3 --device numpy")
    eg.EnsembleTrainer(ensemble, data, device="numpy").iterate(7)
    assert "members: 3\n" in cli("info many.h5").out

    outputs = np.array([net.predict(data.x) for net in ensemble])
    out = cli("predict many.h5 data.npz --spread").out
    assert out.startswith("y0,y1,y0_spread,y1_spread\n")
    table = np.loadtxt(io.StringIO(out), delimiter=",", skiprows=1)
    assert_close(table, np.hstack([outputs.mean(axis=0), outputs.std(axis=0)]), 1e-12)
    loss = json.loads(cli("evaluate many.h5 data.npz --json").out)["loss"]
    assert loss == pytest.approx(np.mean((outputs.mean(axis=0) - data.y) ** 2))
    assert "3 3-9-2 networks" in cli("bench many.h5 --rows 10 --device numpy").err
    assert "needs an ensemble" in cli("predict model.h5 data.npz --spread", status=2).err


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_an_ensembles_cross_entropy_is_that_of_its_mean(cli, output):
    ensemble = eg.Ensemble(eg.FlatNetwork([3, 2], output=output, seed=seed) for seed in range(2))
    x = regression()[1].x
    y, mean = np.eye(2)[(x[:, 0] > 0) * 1], ensemble.predict(x)
    eg.save(ensemble, "many.h5")
    eg.save_data(eg.Dataset(x, y), "classes.npz")
    right = mean[y == 1] if output == "softmax" else np.where(y, mean, 1 - mean)
    loss = json.loads(cli("evaluate many.h5 classes.npz --loss cross_entropy --json").out)["loss"]
    assert loss == pytest.approx(-np.log(right).mean())


def test_second_order_methods_resume_with_their_settings(cli):
    cli("train model.h5 data.npz --method lm --bayesian --damping 2 --iterations 3 --device numpy")
    cli("train model.h5 data.npz --iterations 3 --device numpy")
    trainer = eg.Trainer(*regression(), method=eg.LevenbergMarquardt(damping=2, bayesian=True), device="numpy")
    trainer.iterate(6)
    assert_array_equal(eg.load("model.h5").weights, trainer.net.weights)
    assert f"l2: {trainer.l2}" in cli("info model.h5").out
    assert "does not apply to scg" in cli("train model.h5 data.npz --method scg --bayesian", status=2).err
