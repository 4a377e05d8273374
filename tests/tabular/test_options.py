"""Each option is declared once, and messages name it as their reader would type it."""

import ast
import inspect
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import encogpy as eg
from encogpy.cli import main
from encogpy.sklearn import MLPRegressor
from encogpy.support.spelling import option
from encogpy.tabular.arguments import FitArguments

PACKAGE = Path(eg.__file__).parent
X = np.linspace(0, 1, 30)
TABLE = pd.DataFrame({"x": X, "y": X**2})

USE_OF_A_NEW_OPTION = """
import inspect
import encogpy as eg
from encogpy.cli import main
from encogpy.nn.bundle import provenance_of

assert inspect.signature(eg.fit).parameters["sweetness"].default == 2
assert "sweetness : int, default 2\\n    Lumps of sugar." in eg.fit.__doc__
line = "fit t.csv --target y -o m.h5 --hidden 0 --iterations 1 --device numpy -q --sweetness".split()
assert main([*line, "0"]) == 2
assert main([*line, "7"]) == 0
model, quietly = eg.load("m.h5"), {"device": "numpy", "verbose": False}
assert provenance_of(model).settings["sweetness"] == 7
assert provenance_of(model.refit("t.csv", **quietly)).settings["sweetness"] == 7
assert provenance_of(model.refit("t.csv", sweetness=3, **quietly)).settings["sweetness"] == 3
"""


def test_one_line_adds_an_option_to_python_the_flags_the_file_and_refit(tmp_path):
    source = shutil.copytree(PACKAGE, tmp_path / "encogpy") / "tabular" / "options.py"
    field = '    sweetness: int = declare(2, WholeNumber(at_least=1), "Lumps of sugar.")\n'
    source.write_text(source.read_text("utf-8").replace("    restarts: int", f"{field}    restarts: int"), "utf-8")
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    done = subprocess.run([sys.executable, "-c", USE_OF_A_NEW_OPTION], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--sweetness must be a whole number of at least 1" in done.stderr


@pytest.mark.parametrize(("name", "call"), [("fit", eg.fit), ("forecast", eg.fit_forecaster), ("train", eg.Trainer)])
def test_every_keyword_is_a_flag(name, call, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    flags = {flag.replace("-", "_") for flag in re.findall(r"^  --(?:no-)?([\w-]+)", capsys.readouterr().out, re.M)}
    for_python_alone = {"table", "net", "data", "verbose", "progress", "comm", "expected_iterations", "equations"}
    assert set(inspect.signature(call).parameters) - for_python_alone <= flags


def test_every_form_of_a_value_comes_to_one_that_passes_the_checks_again():
    given = FitArguments(
        None, b"y", ignore=iter([1, "a"]), hidden=4, monotonic={"x": 1, "z": 0}, method="adam", gaps="?,-", group=0
    )
    assert (given.target, given.ignore, given.hidden, given.group) == (("y",), ("1", "a"), (4,), "0")
    assert (given.monotonic, given.method, given.gaps) == ((("x", 1),), eg.Adam(), ("-", "?"))
    assert FitArguments(**given.keywords()) == given


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"balanced": "no"}, "balanced must be True or False"),
        ({"weight": X}, "weight takes the name of one column"),
        ({"l2": [1.0]}, "l2 must be a finite number"),
        ({"engine": "layers"}, "Did you mean 'layered'"),
    ],
)
def test_a_bad_value_is_refused_before_the_table_is_read(keywords, message):
    with pytest.raises(eg.OptionError, match=message):
        eg.fit("absent.csv", "y", **keywords)


def test_an_unknown_keyword_is_refused_in_the_name_of_the_call():
    model = eg.fit(TABLE, "y", hidden=(), iterations=1, device="numpy", verbose=False)
    for name, call in {"fit": eg.fit, "TableModel.refit": model.refit}.items():
        with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'epochs'"):
            call(TABLE, epochs=3)


@pytest.mark.sweep
def test_mypy_checks_the_keywords_of_a_caller(tmp_path):
    pytest.importorskip("mypy")
    lines = [
        "import encogpy as eg",
        "model = eg.fit('t.csv', ['y'], hidden=4, monotonic={'x': 1}, device='cpu')",
        "eg.Trainer(net=eg.FlatNetwork([1, 1]), data=None, l2=0.1)",
        "eg.fit('t.csv', 'y', epochs=3)",
        "eg.fit('t.csv', 'y', seed='one')",
        "model.refit('t.csv', hidden='wide')",
        "eg.fit_forecaster('t.csv')",
        "eg.Trainer(eg.FlatNetwork([1, 1]), None, 'cpu')",
    ]
    (tmp_path / "caller.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", tmp_path / "caller.py"]
    out = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True).stdout
    assert set(re.findall(r"caller.py:(\d): error", out)) == {"4", "5", "6", "7", "8"}, out


def test_an_error_names_the_keyword_the_flag_or_the_parameter(command):
    with pytest.raises(eg.OptionError, match=r"^iterations must be") as caught:
        eg.fit(TABLE, "y", iterations=-1)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert "error: --iterations must be" in command("fit t.csv --target y -o m.h5 --iterations -1", status=2).err
    with pytest.raises(eg.OptionError, match=r"^max_iter must be"):
        MLPRegressor(max_iter=-1).fit(X[:, None], X)
    assert option("iterations") == "`iterations=`"


def test_a_users_own_text_is_left_as_it_is(command):
    with pytest.raises(eg.DataError, match="'--target'"):
        eg.fit(TABLE, "--target")
    TABLE.to_csv("t.csv", index=False)
    assert "'`target=`'" in command("fit t.csv --target `target=` -o m.h5", status=2).err


def literal_flags(source):
    """The flags in texts other than docstrings. A whole command in backticks reads the same to everyone."""
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
    texts = [re.sub("`encogpy [^`]*`", "", text) for text in texts if isinstance(text, str)]
    return [flag for text in texts for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)]


def reads_flags(path):
    """The commands, and the migration of the command line that old checkpoints hold."""
    return path.parent.name == "cli" or path.parts[-2:] == ("migrate", "command_line.py")


def test_no_message_outside_the_command_line_has_a_literal_flag():
    assert literal_flags("note = f'Add --as-written for {x}, or run `encogpy devices --check`.'") == ["--as-written"]
    sources = {path: path.read_text("utf-8") for path in PACKAGE.rglob("*.py") if not reads_flags(path)}
    found = {path.name: literal_flags(source) for path, source in sources.items() if "--" in source}
    assert {name: flags for name, flags in found.items() if flags} == {}
