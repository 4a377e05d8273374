"""No command or call loses a finished model or someone else's file."""

import contextlib
import io
import os
import shlex
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from numpy.testing import assert_array_equal

import encogpy as eg
from encogpy.cli import keeping, main, resuming
from encogpy.formats import atomic
from encogpy.nn.ensemble import weights_of
from encogpy.optim.optimizer import Optimizer

SMALL = "--effort quick --hidden 2 --ensemble 1 --iterations 4 --device numpy"
FIT = f"fit table.csv --target y {SMALL}"
BRIEFLY = "--iterations 4 --device numpy"
X = np.random.default_rng(0).normal(size=(30, 2))
ROWS = eg.Dataset(X, X[:, 0] - X[:, 1] ** 2)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": ROWS.y.ravel()})


def network(seed=0):
    return eg.FlatNetwork([2, 2, 1], seed=seed)


@pytest.fixture(scope="module")
def specimens(tmp_path_factory):
    """The bytes of all that may lie in an output's way."""
    folder = tmp_path_factory.mktemp("specimens")
    model = eg.fit(TABLE, "y", effort="quick", hidden=3, ensemble=1, iterations=3, device="numpy", verbose=False)
    eg.save(model, folder / "fitted.h5")
    for name in ("plain.h5", "plain.eg", "plain.net", "plain.c", "annotated.h5"):
        eg.save(network(1), folder / name)
    for name in ("rows.h5", "rows.npz", "rows.egb", "rows.data"):
        eg.save_data(ROWS, folder / name)
    for name in ("lab.h5", "annotated.h5"):
        with h5py.File(folder / name, "a") as file:
            file["raw"] = np.arange(9)
    np.savez(folder / "lab.npz", x=X, y=X, notes=np.arange(3))
    TABLE.to_csv(folder / "table.csv", index=False)
    shutil.copy(DATA / "releases" / "0.4.0" / "unfinished-fit.h5", folder)
    found = {path.name: path.read_bytes() for path in folder.iterdir()}
    return found | {"main.c": b"int main(void) { return 0; }\n", "cut.h5": found["fitted.h5"][:900]}


def lay_out(specimens):
    for name in ("fitted.h5", "plain.h5", "rows.npz", "table.csv"):
        Path(name).write_bytes(specimens[name])


@pytest.fixture(autouse=True)
def files(specimens, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(atomic.time, "sleep", lambda _: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    lay_out(specimens)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


class Killed(BaseException):
    """Nothing catches it, so nothing is saved."""


@contextlib.contextmanager
def stopped_at(moment, error=KeyboardInterrupt):
    """The moments are those before each step of training, and before and after each rename."""
    advance, rename, moments = Optimizer.advance, Path.replace, iter(range(10**6))

    def tick():
        if next(moments) == moment:
            raise error

    def advancing(self, *arguments, **options):
        self._burst_steps = 1
        tick()
        return advance(self, *arguments, **options)

    def renaming(draft, target):
        tick()
        rename(draft, target)
        tick()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Optimizer, "advance", advancing)
        patch.setattr(Path, "replace", renaming)
        yield


# Each command, with the specimens that naming them as its output gives it leave to replace.
MODELS = {"fitted.h5", "plain.h5", "plain.eg", "plain.net", "plain.c", "unfinished-fit.h5"}
DATA_SETS = {"rows.h5", "rows.npz", "rows.egb", "rows.data"}
TEXTS = {"table.csv", "main.c", "rows.data"}
JOBS = [
    *((f"{FIT} -o", suffix, MODELS) for suffix in (".h5", ".h5", ".c")),
    *((f"train plain.h5 rows.npz {BRIEFLY} -o", suffix, MODELS) for suffix in (".h5", ".eg")),
    (f"train fitted.h5 table.csv {BRIEFLY} -o", ".h5", MODELS),
    ("refit fitted.h5 table.csv --device numpy -o", ".h5", MODELS),
    *(("convert plain.h5", suffix, MODELS) for suffix in (".h5", ".net")),
    *(("convert rows.npz", suffix, DATA_SETS) for suffix in (".h5", ".npz", ".data")),
    ("predict fitted.h5 table.csv -o", ".csv", TEXTS),
    ("cluster table.csv -k 2 --restarts 1 --device numpy --centers", ".csv", TEXTS),
    (f"train out.h5 table.csv {BRIEFLY}", None, set()),
]


def place(name, content, random):
    """Return whether it is write-protected."""
    how = random.choice(["file", "file", "protected", "symbolic link", "hard link"])
    real = Path(name if "link" not in how else f"linked-{name}")
    real.write_bytes(content)
    if how == "protected":
        real.chmod(0o444)
    elif how != "file":
        (Path(name).symlink_to if how == "symbolic link" else Path(name).hardlink_to)(real)
    return how == "protected"


def run_quietly(line):
    with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(Killed):
        return main(shlex.split(line))
    return None


def require_whole(path, line):
    """A model must be finished too."""
    if path.suffix == ".h5" and "convert rows" not in line:
        with h5py.File(path) as file:
            assert "trainer" not in file or not file["trainer"].attrs["planned_iterations"]
        eg.load(path)
    elif path.suffix in (".eg", ".net"):
        eg.load(path)
    elif path.suffix == ".c":
        assert path.read_text().rstrip().endswith(("}", "#endif"))
    elif path.suffix == ".csv":
        assert len(pd.read_csv(path)) == (2 if "cluster" in line else len(TABLE))
    else:
        assert len(eg.load_data(path)) == len(ROWS)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 20))])
def test_whatever_is_interrupted_or_refused_nothing_is_lost(seed, specimens, tmp_path, monkeypatch):
    random, statuses = np.random.default_rng(seed), set()
    for trial, (line, suffix, replaceable) in enumerate(JOBS * 3):
        (tmp_path / str(trial)).mkdir()
        monkeypatch.chdir(tmp_path / str(trial))
        lay_out(specimens)
        output = Path(f"out{suffix or '.h5'}")
        likely = sorted(replaceable) if random.random() < 0.6 else sorted(specimens)
        victim = random.choice(likely) if suffix else "fitted.h5"
        is_protected = place(output.name, specimens[victim], random)
        for name in (f"{output}.h5", "out.previous.h5", "out.unfinished-0123abcd.h5", "out.c.unfinished-0123abcd.h5"):
            if random.random() < 0.5:
                place(name, specimens[random.choice(sorted(specimens))], random)
        line += f" {output}" * bool(suffix)
        line += " --checkpoint-every 2" * (line.startswith(("fit", "train")) and random.random() < 0.5)
        before, named = contents(), {output.name, output.resolve().name}

        with stopped_at(random.integers(10), [KeyboardInterrupt, Killed][random.integers(2)]):
            statuses.add(run_quietly(line))

        after, case = contents(), f"{line}, over {victim}"
        changed = {name for name in before if after.get(name) != before[name]}
        assert changed <= (set() if is_protected else named), case
        if changed:
            require_whole(output, line)
            copies = [name for name in after.keys() - before.keys() if after[name] == specimens[victim]]
            assert victim in replaceable or copies or before.get("out.previous.h5") == specimens[victim], case
    assert seed or statuses == {0, 2, 130, None}


def interrupt(command, line):
    """Return the command that is advised."""
    with stopped_at(2):
        return command(line, status=130).err.partition("To go on, run: encogpy ")[2].strip()


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("way", ["advised", "train", "again"])
def test_an_interrupted_fit_lies_beside_its_output_until_it_is_finished(way, exists, command, specimens):
    command(f"{FIT} -o unbroken.h5")
    output, before = "fitted.h5" if exists else "new.h5", contents()
    advice = interrupt(command, f"{FIT} -o {output}")
    assert contents().items() > before.items()
    lines = {"advised": advice, "train": f"train {output} table.csv --device numpy", "again": f"{FIT} -o {output}"}
    assert ("going on with" in command(lines[way]).err) == (way != "advised")
    assert_array_equal(eg.load(output).weights, eg.load("unbroken.h5").weights)
    copies = {"fitted.previous.h5": specimens["fitted.h5"]} if exists and way == "train" else {}
    assert {name: held for name, held in contents().items() if name not in (*before, output)} == copies


@pytest.mark.parametrize("other", [FIT.replace("table.csv", "other.csv"), f"{FIT} --seed 1"])
def test_another_fit_neither_takes_nor_replaces_unfinished_work(other, command):
    TABLE[::-1].to_csv("other.csv", index=False)
    command(f"{other} -o unbroken.h5")
    checkpoint = interrupt(command, f"{FIT} -o new.h5").split()[1]
    unfinished = contents()[checkpoint]
    command(f"{other} -o new.h5")
    assert_array_equal(eg.load("new.h5").weights, eg.load("unbroken.h5").weights)
    assert contents()[checkpoint] == unfinished
    os.utime(checkpoint, (0, 0))
    assert "going on" not in command(f"train new.h5 table.csv {BRIEFLY}").err


@pytest.mark.parametrize(
    "line",
    [
        "predict {} table.csv",
        "evaluate {} table.csv",
        "explain {} table.csv",
        "refit {} table.csv -o x.h5",
        "convert {} x.c",
    ],
)
def test_an_unfinished_fit_gives_no_answers(line, command):
    checkpoint = interrupt(command, f"{FIT} -o new.h5").split()[1]
    shutil.copy(DATA / "releases" / "0.3.0" / "unfinished-fit.h5", "old.h5")
    for name in (checkpoint, "new.h5", "old.h5"):
        assert f"run `encogpy train {name} TABLE`" in command(line.format(name), status=2).err
    with pytest.warns(eg.EncogWarning, match="unfinished"):
        eg.load(checkpoint)


def test_training_a_fitted_model_in_place_keeps_each_earlier_one(command, specimens):
    line = f"train fitted.h5 table.csv --no-early-stopping {BRIEFLY}"
    command(f"{line} -o unbroken.h5")
    advice = interrupt(command, line)
    assert contents()["fitted.h5"] == specimens["fitted.h5"]
    command(advice)
    assert_array_equal(eg.load("fitted.h5").weights, eg.load("unbroken.h5").weights)
    second = contents()["fitted.h5"]
    assert "kept as fitted.previous-2.h5" in command(line).err
    command(f"{line} -o fitted.h5")
    kept = {name: held for name, held in contents().items() if name.startswith("fitted.") and name != "fitted.h5"}
    assert kept == {"fitted.previous.h5": specimens["fitted.h5"], "fitted.previous-2.h5": second}


def test_train_says_when_it_finds_nothing_better(command):
    line = f"train fitted.h5 table.csv -q -o new.h5 {BRIEFLY} --method backprop"
    assert "nothing better" in command(f"{line} --learning-rate 20").err
    assert_array_equal(weights_of(eg.load("new.h5")), weights_of(eg.load("fitted.h5")))
    assert "nothing better" not in command(f"{line} --learning-rate 0.001 --validation table.csv").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} -o lab.h5", "did not write"),
        (f"{FIT} -o main.c", "did not write"),
        (f"{FIT} -o new.h5 --plot model-link.png", "holds a model"),
        (f"{FIT} -o new.h5 --plot text-link.png", "another kind of file"),
        (f"{FIT} -o new.h5 --plot new-link.png", "cannot both"),
        (f"train plain.h5 rows.npz {BRIEFLY} -o rows.h5", "holds a data set"),
        ("forecast table.csv --target y --device numpy --save lab.h5", "did not write"),
    ],
)
def test_a_refusal_comes_before_the_work(line, message, command, specimens):
    for name in ("lab.h5", "main.c", "rows.h5"):
        Path(name).write_bytes(specimens[name])
    for link, target in (("model", "plain.h5"), ("text", "main.c"), ("new", "new.h5")):
        Path(f"{link}-link.png").symlink_to(target)
    before, notes = contents(), command(line, status=2).err
    assert message in notes
    assert notes.count("\n") == 1
    assert contents() == before


@pytest.mark.parametrize("suffix", [".h5", ".eg", ".net", ".c", ".onnx", ".npz", ".egb", ".data", ".csv"])
def test_every_format_replaces_its_own_kind_and_an_empty_file_alone(suffix, specimens):
    path, is_model = Path(f"out{suffix}"), suffix in (".h5", ".eg", ".net", ".c", ".onnx")
    save, thing, error = (eg.save, network(), eg.ModelFileError) if is_model else (eg.save_data, ROWS, eg.DataError)
    path.touch()
    save(thing, path)
    save(thing, path)
    for name in ("lab.h5", "lab.npz", "annotated.h5", "cut.h5", "rows.h5" if is_model else "plain.h5"):
        path.write_bytes(specimens[name])
        with pytest.raises(error, match="would be lost"):
            save(thing, path)
        assert path.read_bytes() == specimens[name]


def test_a_trainer_spares_data_and_finished_models(specimens):
    Path("lab.h5").write_bytes(specimens["lab.h5"])
    before, trainer = contents(), eg.Trainer(network(), ROWS, device="numpy")
    with pytest.raises(eg.ModelFileError, match="would be lost"):
        trainer.save("lab.h5")
    for name in ("lab.h5", "fitted.h5"):
        with pytest.raises(eg.ModelFileError, match="Choose another name"):
            trainer.fit(4, checkpoint=name, checkpoint_every=2)
    assert (trainer.iteration, contents()) == (0, before)


@pytest.mark.parametrize("line", [FIT, f"train plain.h5 rows.npz {BRIEFLY}"])
def test_a_file_that_appears_during_the_work_stays_and_so_does_the_work(line, command, specimens, monkeypatch):
    command(f"{line} -o unbroken.h5")
    advance = Optimizer.advance

    def advancing(*arguments, **options):
        Path("new.h5").write_bytes(specimens["lab.h5"])
        return advance(*arguments, **options)

    monkeypatch.setattr(Optimizer, "advance", advancing)
    rescued = command(f"{line} -o new.h5", status=2).err.partition("The trained model is in ")[2].rstrip(".\n")
    assert contents()["new.h5"] == specimens["lab.h5"]
    assert_array_equal(eg.load(rescued).weights, eg.load("unbroken.h5").weights)


@pytest.mark.parametrize(("refusals", "status", "is_noted"), [(3, 0, False), (8, 0, True), (1000, 2, True)])
def test_a_file_that_windows_finds_open_does_not_end_the_run(refusals, status, is_noted, command, monkeypatch):
    command(f"train plain.h5 rows.npz {BRIEFLY} -o unbroken.h5")
    rename, attempts = Path.replace, iter(range(refusals))

    def renaming(draft, target):
        if target.name == "plain.h5" and next(attempts, None) is not None:
            raise PermissionError(13, "Access is denied")
        rename(draft, target)

    monkeypatch.setattr(Path, "replace", renaming)
    notes = command(f"train plain.h5 rows.npz {BRIEFLY} --checkpoint-every 1", status).err
    assert ("The run goes on" in notes) == is_noted
    result = next(Path().glob("plain.rescued-*.h5"), "plain.h5")
    assert_array_equal(eg.load(result).weights, eg.load("unbroken.h5").weights)
    assert not list(Path().glob(".*.part"))


def test_advice_is_quoted_for_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    line = resuming.command_line(r"C:\runs\m.h5", r"R&D\it's mine.csv", "--sheet=a b\\", '--separator="')
    assert line == r'''encogpy C:\runs\m.h5 "R&D\it's mine.csv" "--sheet=a b\\" "--separator="""'''


@pytest.mark.parametrize("name", ["a [1]*.h5", "é" * 125 + ".h5", "folder/model.hdf5"])
def test_a_checkpoint_is_found_whatever_the_output_is_called(name, command):
    Path("folder").mkdir()
    interrupt(command, f"{FIT} -o '{name}'")
    assert len(keeping.unfinished_beside(name)) == 1
    command(f"train '{name}' table.csv --device numpy")
    assert not keeping.unfinished_beside(name)
