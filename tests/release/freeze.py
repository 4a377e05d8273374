"""Record what a release promises: `python tests/release/freeze.py` writes tests/data/releases/VERSION.

It uses public names alone, so that the same code asks every later release the same questions.
"""

import contextlib
import inspect
import io
import json
import pickle
import re
import shlex
import shutil
import tempfile
import warnings
from dataclasses import astuple, is_dataclass
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import encogpy as eg
from encogpy import cluster, linalg
from encogpy.cli import main
from encogpy.sklearn import MLPClassifier, MLPRegressor

DATA = Path(__file__).parent.parent / "data"
PUBLIC_MODULES = ("encogpy", "encogpy.cluster", "encogpy.linalg", "encogpy.sklearn")
TABLE = eg.read_table(DATA / "plants.csv")
PARCELS = eg.read_table(DATA / "parcels.csv")
_DAYS = np.arange(420)
# A logistic map, which only the networks of a forecaster can follow.
_CHAOS = list(accumulate(range(2 * len(_DAYS) - 1), lambda last, _: 3.9 * last * (1 - last), initial=0.3))
SALES = pd.DataFrame(
    {
        "day": np.tile(pd.date_range("2024-01-01", periods=len(_DAYS)), 2),
        "shop": np.repeat(["north", "south"], len(_DAYS)),
        "offer": np.tile(_DAYS % 11 == 0, 2),
        "sales": 50 + 20 * np.array(_CHAOS),
    }
)
SALES.loc[SALES["day"] >= SALES["day"].iloc[-3], "sales"] = np.nan
X = np.sin(np.arange(120.0).reshape(40, 3) ** 2)
Y = np.column_stack([X[:, 0] * X[:, 1], np.tanh(X[:, 2])])
IMAGES = np.sin(np.arange(4 * 64.0).reshape(4, 8, 8) ** 2)
_QUIETLY = {"device": "numpy", "verbose": False}
_FIT = "--hidden 4 --iterations 12 --device numpy"
# For each stored file, the command that writes it. An unfinished one is interrupted at its first checkpoint.
COMMANDS = {
    "model.h5": "train start.h5 rows.npz --iterations 5 --device numpy",
    "ensemble.h5": f"fit plants.csv --target flow --effort quick --ensemble 2 {_FIT}",
    "unfinished-train.h5": "train start.h5 rows.npz --method adam --batch-size 16 --seed 1 --patience 9 "
    "--iterations 12 --checkpoint-every 4 --device numpy",
    "unfinished-fit.h5": "fit plants.csv --target grade --ignore site --method adam --learning-rate 0.05 --balanced "
    f"--effort quick --ensemble 2 --seed 3 --json --checkpoint-every 4 {_FIT}",
    "quick-log.h5": "fit parcels.csv --target cost --ignore town,late,fuel --effort quick "
    f"--transform log --ensemble 2 {_FIT}",
    "good-log.h5": "fit parcels.csv --target cost --ignore late,fuel --effort good --ensemble 2 "
    f"--transform log {_FIT}",
    "good-classes.h5": f"fit parcels.csv --target late --ignore cost,fuel --effort good --ensemble 1 {_FIT}",
    "best.h5": "fit parcels.csv --target cost,fuel --ignore late,town,shipped --effort best --ensemble 2 "
    f"--transform none --monotonic distance=+1 {_FIT}",
    "forecaster.h5": "forecast sales.csv --target sales --horizon 3 --series shop --known offer --lags 3 "
    "-o next.csv --device numpy",
    "unfinished-dropout.h5": "train embedded.h5 rows.npz --method adam --batch-size 16 --seed 1 --dropout 0.1 "
    "--iterations 12 --checkpoint-every 4 --device numpy",
    "unfinished-good-fit.h5": "fit parcels.csv --target late --ignore cost,fuel,town --effort good --ensemble 2 "
    f"--json --checkpoint-every 4 {_FIT}",
    "mixture.h5": "train mixed.h5 rows.npz --iterations 5 --device numpy",
    "unfinished-mixture.h5": "train mixed.h5 rows.npz --iterations 12 --checkpoint-every 4 --device numpy",
    "unfinished-log-fit.h5": "fit parcels.csv --target cost --ignore late,fuel,town --effort good --ensemble 2 "
    f"--transform log --json --checkpoint-every 4 {_FIT}",
}


def run(line):
    """Return a command's status and output."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
        try:
            status = main(shlex.split(line))
        except SystemExit as ending:
            status = ending.code
    return status, out.getvalue()


def _arguments(function):
    """Each argument's name, its place if it may be given by position, and its default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [
        f"{p.name}{f' at {place}' if p.kind == p.POSITIONAL_OR_KEYWORD else ''}"
        + ("" if p.default is p.empty else f" = {p.default!r}")
        for place, p in enumerate(parameters)
        if not p.name.startswith("_")
    ]


def interface():
    """Every public name with its arguments or base classes, and every command with its flags and their choices."""
    found = {}
    for module in map(import_module, PUBLIC_MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = _arguments(value) if callable(value) else []
            if not inspect.isclass(value):
                continue
            if issubclass(value, Exception):
                found[path] += [f"is a {base.__name__}" for base in value.__mro__[1:-2]]
            for base in value.__mro__:
                for member in vars(base) if base.__module__.startswith("encogpy") else ():
                    attribute = getattr(value, member, None)
                    is_foreign = callable(attribute) and not getattr(attribute, "__module__", "encogpy").startswith(
                        "encogpy"
                    )
                    if not (member.startswith("_") or is_foreign):
                        found[f"{path}.{member}"] = _arguments(attribute) if callable(attribute) else []
    for command in re.findall(r"^    (\w+) ", run("--help")[1], re.MULTILINE):
        usage, flags = run(f"{command} --help")[1].partition("\n\n")[::2]
        words = re.findall(r"^  (?:(-\w)(?: \S+)?, )?(--[\w-]+)", flags, re.MULTILINE)
        choices = re.findall(r"(--[\w-]+)\s+\[?\{(.*?)\}", usage)
        found[f"encogpy {command}"] = sorted({flag for pair in words for flag in pair if flag}) + [
            f"{flag} {choice}" for flag, listed in choices for choice in listed.split(",")
        ]
    return found


def _trainer(kind, nets, **options):
    trainer = kind(nets, eg.Dataset(X, Y), device="numpy", seed=0, **options)
    trainer.iterate(2)
    return trainer


def _objects():
    """One of every public object that pickles. A trainer does not: it saves checkpoints."""

    def net(seed=0):
        return eg.FlatNetwork([3, 4, 2], activation=eg.Activation("leaky_relu", slope=0.2), seed=seed)

    quick = {"effort": "quick", "hidden": 4, "iterations": 12, "ensemble": 2, **_QUIETLY}
    regression, seen = eg.fit(TABLE, "flow", **quick), []
    result = _trainer(eg.Trainer, net()).fit(2, validation=eg.Dataset(X, Y), callback=seen.append)
    _trainer(eg.EnsembleTrainer, [net(), net(1)]).fit(1, callback=seen.append)
    estimator = {"effort": "quick", "hidden_layer_sizes": 4, "max_iter": 5, "random_state": 0, "device": "numpy"}
    errors = [value for value in vars(eg).values() if inspect.isclass(value) and issubclass(value, Exception)]
    legacy = ("encog/elman_saved_state.eg", "fann/per_neuron.net", "fann/scaled.net", "fann/sparse.net")
    methods = (eg.Adam(0.02, beta2=0.9), eg.Backprop(0.1), eg.Manhattan(), eg.Quickprop(), eg.Rprop("rprop-"))
    good = quick | {"effort": "good"}
    costs = eg.fit(PARCELS, "cost", ignore=["late", "fuel"], transform="log", **good)
    smooth = PARCELS[["weight", "distance", "fuel"]].dropna()[:80]
    good_estimator = estimator | {"effort": "good", "ensemble": 2}
    mixture = eg.Mixture([_embedded(), eg.Ensemble([net(), net(1)])], weights=[1, 3])
    return {
        "network": net(),
        "ensemble": eg.Ensemble([net(), net(1)]),
        "mixture": mixture,
        "best regression": eg.fit(PARCELS, "cost", ignore=["late", "fuel"], **quick | {"effort": "best"}),
        "regression": regression,
        "classifier": eg.fit(TABLE, "grade", **quick | {"ensemble": 1}),
        **{name: eg.load(DATA / name) for name in legacy},
        "encoding": regression.encoding,
        "dataset": eg.Dataset(X, Y, sample_weight=np.arange(40)),
        "activation": eg.Activation("sin", frequency=2),
        **{f"method {m.name}": m for m in (*methods, eg.ScaledConjugateGradient(), eg.LevenbergMarquardt(damping=1))},
        **{f"loss {loss.name}": loss for loss in (eg.Huber(0.3), eg.MSSSIM(3), eg.MixLoss(3, alpha=0.5))},
        "device": eg.devices()[-1],
        "profile": _trainer(eg.Trainer, net(), profile=True).profile,
        **{type(report).__name__: report for report in (result, *seen)},
        **{kind.__name__: kind("message", *[-5] * issubclass(kind, eg.OpenCLError)) for kind in errors},
        "KMeans": cluster.KMeans(3, random_state=0, device="numpy").fit(X),
        "PatchKMeans": cluster.PatchKMeans(2, 3, device="numpy").fit(IMAGES),
        "Solutions": linalg.lstsq(X[None], Y[None], "numpy"),
        "Shifts": linalg.solve_shifts(linalg.shift_pairs(3), Y[None, :3], device="numpy"),
        "MLPRegressor": MLPRegressor(**estimator).fit(X, Y),
        "MLPClassifier": MLPClassifier(**estimator).fit(X, Y[:, 0] > 0),
        "good regression": costs,
        "table model of a mixture": eg.TableModel(eg.Mixture([costs[0], costs[1]], weights=[2, 1])),
        "good classifier": eg.fit(PARCELS, "late", ignore=["cost", "fuel"], **good),
        "marquardt regression": eg.fit(smooth, "fuel", effort="good", ensemble=2, **_QUIETLY),
        "good encoding": costs.encoding,
        "encoded dataset": costs.encoding.dataset(PARCELS[:8]),
        "embedded network": _embedded(),
        "embedding": eg.Embedding(X, ramps=4, waves=2),
        "method cosine": eg.Adam(0.02, weight_decay=0.1, schedule=eg.Cosine(8, 0.25)),
        "loss quantile": eg.Quantile(0.8),
        "forecaster": eg.fit_forecaster(SALES, "sales", 3, lags=3, known="offer", series="shop", **_QUIETLY),
        "partly fitted MLPRegressor": MLPRegressor(**estimator).partial_fit(X, Y),
        "good MLPRegressor": MLPRegressor(**good_estimator).fit(X, np.exp(3 * Y[:, 0])),
        "good MLPClassifier": MLPClassifier(**good_estimator).fit(X, Y[:, 0] > 0),
    }


def _embedded():
    return eg.FlatNetwork([3, 4, 2], embedding=eg.Embedding(X, ramps=4, waves=2), seed=0)


def _parcel_answers(model):
    """All that a model from `fit` can be asked."""
    rows, targets = PARCELS[:6].assign(weight=[np.nan, 1, 2, 3, 4, 5]), model.encoding.targets
    found = [model.predict(rows), model.copy().predict(rows), model.jacobian(rows)]
    found.append(model.explain(rows[:2], output=targets[0] if len(targets) > 1 else None, device="numpy").to_numpy())
    if model.scores is None:
        return found
    found.append([model.scores[name] for name in ("rmse", "rmse[cost]", "log_loss") if name in model.scores])
    if model.encoding.classes is None:
        return [*found, model.predict_interval(rows)]
    return [*found, " ".join(model.predict_labels(rows, threshold="f1"))]


def answer(name, thing):
    """What using an object gives: a list of arrays and texts."""
    with warnings.catch_warnings(action="ignore", category=eg.EncogWarning):  # Some rows have missing values.
        return _answer(name, thing)


def _answer(name, thing):
    if isinstance(thing, eg.Forecaster):
        table = thing.forecast(SALES, interval=0.8)
        return [table.filter(like="sales").to_numpy(), " ".join(table["day"].astype(str)), thing.scores["rmse"]]
    if isinstance(thing, eg.Embedding):
        return [eg.FlatNetwork([3, 2], embedding=thing, seed=0).predict(X[:5])]
    if isinstance(thing, eg.FlatNetwork | eg.Ensemble | eg.Mixture | eg.TableModel):
        if thing.encoding and "distance" in thing.encoding.inputs:
            return _parcel_answers(thing)
        named = thing.encoding and set(thing.encoding.inputs) <= set(TABLE)
        rows = TABLE[:5] if named else np.resize(X, (5, thing.sizes[0]))
        more = [thing.predict_interval(rows), thing.jacobian(rows)] if named and thing.sizes[-1] == 1 else []
        return [thing.predict(rows), thing.copy().predict(rows), *more]
    if name.startswith(("method", "loss")):
        data, net = eg.Dataset(X, np.resize(Y**2, (40, 9))), eg.FlatNetwork([3, 9], seed=0)
        return [eg.Trainer(net, data, device="numpy", **{name.split()[0]: thing}).iterate(4)]
    if isinstance(thing, eg.Encoding | eg.Dataset):
        is_encoding = isinstance(thing, eg.Encoding)
        data = thing.dataset(PARCELS if "distance" in thing.inputs else TABLE) if is_encoding else thing
        return [data.take([1, 2]).x, data.take([1, 2]).y, repr(data)]
    if isinstance(thing, eg.Activation):
        return [eg.FlatNetwork([3, 1], output=thing, seed=0).predict(X[:5])]
    if isinstance(thing, eg.FitResult):
        return [*astuple(thing)[:4], *thing.history.values()]
    if isinstance(thing, cluster.PatchKMeans):
        return [thing.transform(IMAGES[:1])]
    if hasattr(thing, "predict"):
        return [thing.predict(X)]
    if isinstance(thing, Exception):
        return [type(thing).__name__, str(thing), str(getattr(thing, "code", ""))]
    if isinstance(thing, tuple) or (is_dataclass(thing) and name != "device"):
        return [value for value in (thing if isinstance(thing, tuple) else astuple(thing)) if value is not None]
    return [thing.rows("total")[0].run if name == "profile" else str(thing)]


def lay_out_inputs():
    """Write the files that the commands read, in the working folder."""
    for name in ("plants.csv", "parcels.csv"):
        shutil.copy(DATA / name, ".")
    SALES.to_csv("sales.csv", index=False)
    eg.save(_embedded(), "embedded.h5")
    eg.save(eg.FlatNetwork([3, 4, 2], seed=0), "start.h5")
    eg.save(eg.Mixture([_embedded(), eg.FlatNetwork([3, 2], seed=0)], weights=[1, 3]), "mixed.h5")
    eg.save_data(eg.Dataset(X, Y), "rows.npz")


def file_answer(path):
    """What a stored file predicts, and for an unfinished one what it goes on to."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is an unfinished `encogpy fit`")
        found = answer(path.name, eg.load(path))
    if path.name.startswith("unfinished"):
        data = COMMANDS[path.name].split()[1 if "fit" in path.name else 2]
        status, out = run(f"train {shlex.quote(str(path))} {data} -o finished.h5 --device numpy")
        # Release 0.3.0 had none of these.
        out = re.sub(r'"((precision|recall|f1)(_at_threshold)?|threshold|positive)": [^,}]+', "", out)
        if data == "parcels.csv":  # Rounding decides how its copies of rows rank among themselves.
            out = re.sub(r'"(roc_auc|average_precision)": [^,}]+', "", out)
        printed = [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", out)]
        found += [status, out[:12], printed, *answer(path.name, eg.load("finished.h5"))]
    return found


def encoded_rows_answer(folder):
    """A stored data set is still known to be encoded for the model that was stored with it."""
    model, data = eg.load(folder / "good-log.h5"), eg.load_data(folder / "encoded-rows.h5")
    return [eg.EnsembleTrainer(model, data, method="adam", device="numpy").evaluate()[0]]


def _interrupting_once():
    replace, armed = Path.replace, [True]

    def replacing(draft, target):
        replace(draft, target)
        if armed and armed.pop():
            raise KeyboardInterrupt

    return mock.patch.object(Path, "replace", replacing)


def freeze(folder):
    folder.mkdir(parents=True)
    pickles = {name: pickle.dumps(thing, 4) for name, thing in _objects().items()}
    (folder / "objects.pickle").write_bytes(pickle.dumps(pickles, 4))
    answers = {name: answer(name, pickle.loads(stored)) for name, stored in pickles.items()}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        lay_out_inputs()
        for name, line in COMMANDS.items():
            unfinished = name.startswith("unfinished")
            with _interrupting_once() if unfinished else contextlib.nullcontext():
                assert run(f"{line} {'--save' if line.startswith('forecast') else '-o'} {name}")[0] == (
                    130 if unfinished else 0
                )
            written = next(Path().glob(f"{Path(name).stem}.unfinished-*"), name)
            answers[name] = file_answer(Path(shutil.copy(written, folder / name)))
        eg.save_data(eg.load("good-log.h5").encoding.dataset(PARCELS[:8]), folder / "encoded-rows.h5")
        answers["encoded-rows.h5"] = encoded_rows_answer(folder)
    for name, content in (("answers", answers), ("interface", interface())):
        lines = (f"{json.dumps(key)}: {json.dumps(value, default=np.ndarray.tolist)}" for key, value in content.items())
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    freeze(DATA.resolve() / "releases" / eg.__version__)
