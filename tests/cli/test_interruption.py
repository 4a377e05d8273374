"""Commands that are stopped by a signal, or killed, and then go on."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import assert_close, regression, swept
from conftest import DATA, environment
from numpy.testing import assert_array_equal
from places import OPENCL_DEVICES, on_all_devices, on_opencl_devices

import encogpy as eg
from encogpy.formats.models import load
from encogpy.nn.ensemble import weights_of
from encogpy.optim.optimizer import Optimizer

# Set it to 50 for a thorough run.
KILLS = int(os.environ.get("ENCOGPY_TEST_KILLS", "3"))


@pytest.fixture(autouse=True)
def files(tmp_path):
    net, data = regression(200)
    for name in ("model.h5", "unbroken.h5"):
        eg.save(net, tmp_path / name)
    eg.save_data(data, tmp_path / "data.npz")
    eg.save_data(regression(seed=1)[1], tmp_path / "validation.npz")
    pd.DataFrame(np.hstack([data.x, data.y]), columns=list("abcuv")).to_csv(tmp_path / "table.csv", index=False)


def started(line, folder, checkpoint):
    """Start a command, and return once it has written a checkpoint."""
    path = folder / checkpoint
    before = path.exists() and path.stat().st_mtime_ns
    command = [sys.executable, "-m", "encogpy", *shlex.split(line)]
    process = subprocess.Popen(command, cwd=folder, env=environment(), stderr=subprocess.PIPE, text=True)
    while (path.exists() and path.stat().st_mtime_ns) == before:
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.002)
    return process


@pytest.fixture
def signalled(monkeypatch):
    """Make a signal arrive once some steps are done."""

    def arm(number, steps, after=lambda optimizer: True):
        advance, armed = Optimizer.advance, [True]

        def advancing(self, *arguments, **options):
            self._burst_steps = 1
            if self.counters()["steps"].max() >= steps and after(self) and armed and armed.pop():
                signal.raise_signal(number)
            return advance(self, *arguments, **options)

        monkeypatch.setattr(Optimizer, "advance", advancing)

    return arm


def advice_in(notes):
    return notes.partition("To go on, run: encogpy ")[2].strip()


@on_opencl_devices
def test_kills_at_random_moments_lose_nothing(place, command, tmp_path):
    where = f"--validation validation.npz --device {place['device']} --engine general"
    first = f"--method adam --batch-size 30 --seed 1 --patience 100000 --iterations {60 * KILLS}"
    command(f"train unbroken.h5 data.npz {where} {first}")
    random, iterations = np.random.default_rng(0), []
    for kill in range(KILLS):
        process = started(
            f"train model.h5 data.npz {where} {f'{first} --checkpoint-every 1' * (not kill)}", tmp_path, "model.h5"
        )
        time.sleep(random.uniform(0, 0.03))
        process.kill()
        process.communicate()
        iterations.append(eg.Trainer.resume("model.h5", regression(200)[1], "numpy").iteration)
    assert iterations == sorted(set(iterations))
    command(f"train model.h5 data.npz {where}")
    assert_array_equal(eg.load("model.h5").weights, eg.load("unbroken.h5").weights)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_process_with_a_checkpoint_and_its_status(number, tmp_path):
    process = started(
        "train model.h5 data.npz --iterations 100000000 --checkpoint-every 50 -o new.eg", tmp_path, "new.eg.h5"
    )
    process.send_signal(number)
    process.send_signal(number)
    notes = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    assert advice_in(notes) == "train new.eg.h5 data.npz -o new.eg"
    assert f"iteration {eg.Trainer.resume(tmp_path / 'new.eg.h5', regression(200)[1], 'numpy').iteration}," in notes


def test_a_signal_inside_a_destructor_is_not_lost(command, monkeypatch):
    class Doomed:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    advance, doomed = Optimizer.advance, [Doomed()]
    monkeypatch.setattr(Optimizer, "advance", lambda *given, **options: doomed.clear() or advance(*given, **options))
    command("train model.h5 data.npz --iterations 100000 --device numpy", status=143)


@on_all_devices
@pytest.mark.parametrize("stopping", ["--validation validation.npz --patience 4", "--patience 2", "--target-loss 0.1"])
def test_the_advised_command_completes_the_run_with_its_early_stopping(stopping, place, command, signalled):
    options = f"{stopping} --method adam --learning-rate 0.05 --batch-size 30 --seed 1 --iterations 300"
    options += f" --device {place['device']} --engine {place['engine']}"
    expected = command(f"train unbroken.h5 data.npz {options}").out
    assert "reason: iterations" not in expected
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    signalled(signal.SIGTERM, 17)
    notes = command(f"train model.h5 data.npz {options}", status=143).err
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert command(advice_in(notes)).out.splitlines()[1:] == expected.splitlines()[1:]
    assert_array_equal(eg.load("model.h5").weights, eg.load("unbroken.h5").weights)


def test_other_data_is_noticed(command, signalled):
    signalled(signal.SIGINT, 3)
    command("train model.h5 data.npz --validation validation.npz --device numpy", status=130)
    data = regression(200)[1]
    eg.save_data(data.take(np.r_[1, 0, 2:200]), "reordered.npz")
    eg.save_data(eg.Dataset(data.x, data.y, sample_weight=np.r_[2, np.ones(199)]), "weighted.npz")
    data.x[150, 1] += 1e-9
    eg.save_data(data, "edited.npz")
    for name in ("reordered", "weighted", "edited"):
        assert "other values" in command(f"train model.h5 {name}.npz --validation validation.npz", status=2).err
    assert "other validation data" in command("train model.h5 data.npz --validation data.npz", status=2).err
    assert "Give --validation" in command("train model.h5 data.npz", status=2).err
    with pytest.warns(eg.EncogWarning, match="other data"):
        eg.Trainer.resume("model.h5", data, "numpy")
    command("convert data.npz same.egb")
    command("train model.h5 same.egb --validation validation.npz --iterations 1 --device numpy")
    assert "a new run starts" in command("train model.h5 edited.npz --iterations 1 --device numpy").err


@on_all_devices
@pytest.mark.parametrize("more", ["", "--ensemble 1 --validation table.csv --batch-size 50"])
def test_an_interrupted_fit_goes_on_to_the_same_model(more, place, command, signalled):
    line = f"fit table.csv --target u --ignore v --effort quick --hidden 9 --iterations 40 --patience 5 --json {more}"
    line += f" --device {place['device']} --engine {place['engine']}"
    scores = command(f"{line} -o unbroken.h5").out
    signalled(signal.SIGINT, 9)
    notes = command(f"{line} -o model.h5", status=130).err
    assert "unfinished: encogpy fit" in command(f"info {advice_in(notes).split()[1]}").out
    pd.read_csv("table.csv").iloc[::-1].to_csv("other.csv", index=False)
    assert "other rows" in command(advice_in(notes).replace("table.csv", "other.csv", 1), status=2).err
    assert "its own options" in command(f"{advice_in(notes)} --method scg", status=2).err

    assert command(advice_in(notes)).out == scores
    resumed, unbroken = eg.load("model.h5"), eg.load("unbroken.h5")
    assert_array_equal(weights_of(resumed), weights_of(unbroken))
    assert_array_equal(resumed.predict_interval([0, 0, 0]), unbroken.predict_interval([0, 0, 0]))


@pytest.mark.parametrize("device", swept(["numpy", *(device.id for device in OPENCL_DEVICES)], 0))
def test_a_search_goes_on_from_the_recipe_that_was_interrupted(device, command, signalled):
    """A signal falls in each recipe. The targets are noise, so that the members keep different epochs."""
    pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6))).add_prefix("c").to_csv("table.csv", index=False)
    line = "fit table.csv --target c0 --effort good --hidden 9 --ensemble 5 --iterations 30 --json"
    line += f" --method adam --learning-rate 0.1 --device {device}"
    scores = command(f"{line} -o unbroken.h5").out
    signalled(signal.SIGINT, 70)
    advice = advice_in(command(f"{line} -o model.h5", status=130).err)
    signalled(signal.SIGINT, 41, after=lambda optimizer: optimizer.counters()["steps"].max() < 70)
    assert command(advice_in(command(advice, status=130).err)).out == scores
    assert_array_equal(weights_of(eg.load("model.h5")), weights_of(eg.load("unbroken.h5")))


@pytest.mark.parametrize(
    ("name", "more", "status"),
    [
        ("origin", ',"--plot=x.png","-o","y.h5","--hidden=9999,9999"]', 0),
        ("origin", ',"--ensemble=9999"]', 2),
        ("origin", ',"-h"]', 2),
        ("attachment/record", ',"plot":"x.png","output":"y.h5","hidden":[9999,9999]}', 0),
        ("attachment/record", ',"ensemble":9999}', 2),
        ("attachment/record", ',"method":{"name":"adam","beta9":1}}', 2),
        ("attachment/record", ',"seed":"one"}', 2),
    ],
)
def test_stored_options_of_a_fit_reach_no_file_and_no_large_network(name, more, status, command, signalled, tmp_path):
    shutil.copy(DATA / "releases" / "0.3.0" / "unfinished-fit.h5", "model.h5")
    shutil.copy(DATA / "plants.csv", ".")
    if name != "origin":
        signalled(signal.SIGINT, 2)
        line = "fit plants.csv --target flow --effort quick --hidden 4 --iterations 5 --device numpy -o new.h5"
        command(line, status=130)
        next(tmp_path.glob("new.unfinished-*.h5")).replace("model.h5")
    with h5py.File("model.h5", "r+") as file:
        file[f"trainer/{name}"] = np.array([file["trainer"].pop(name)[0][:-1] + more.encode()])
        assert (b"attachment" in file.attrs["requires"].tolist()) == (name != "origin")
    command("train model.h5 plants.csv --device numpy", status)
    assert weights_of(load("model.h5")).shape[1] < 100
    assert not list(tmp_path.glob("[xy].*"))


def test_a_full_disk_leaves_the_previous_checkpoint(command, python, tmp_path):
    command("train model.h5 data.npz --iterations 3 --device numpy")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    script = """
        import resource, encogpy.cli
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        raise SystemExit(encogpy.cli.main("train model.h5 data.npz --checkpoint-every 1 --device numpy".split()))
    """
    done = python(script, check=False)
    assert (done.returncode, "Any earlier file is unchanged" in done.stderr) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_drafts_of_killed_runs_are_removed_once_they_are_old(command, tmp_path):
    for name, age in (
        (".model.h5.0123abcd.part", 3600),
        (".model.h5.4567abcd.part", 0),
        (".other.h5.0123abcd.part", 3600),
    ):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    command("train model.h5 data.npz --iterations 1 --device numpy")
    assert sorted(path.name[:14] for path in tmp_path.glob(".*.part")) == [".model.h5.4567", ".other.h5.0123"]


def test_unfinished_runs_of_format_1_still_go_on(command):
    stored = DATA
    data, table = (shlex.quote(str(path)) for path in (stored / "format-1" / "data.h5", stored / "plants.csv"))
    for name, rest in (("train", f"{data} --validation {data}"), ("fit", table)):
        start = shlex.quote(str(stored / "format-1" / f"unfinished-{name}.h5"))
        command(f"train {start} {rest} -o done.h5 --device numpy")
        expected = eg.load(stored / "format-1" / f"finished-{name}.h5")
        found = eg.load("done.h5")
        if name == "train":
            assert_close(weights_of(found), weights_of(expected), 1e-9)
        else:  # Its networks never improve, and now give way to the baseline.
            assert (found.encoding, found.sizes) == (expected.encoding, expected.sizes)
            assert found.scores["rows"] > 0
