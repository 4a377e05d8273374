"""Rules of the source's structure that neither import-linter nor ruff can see."""

import ast
import re
import tomllib
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NAMED_TUPLE_METHODS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
VAGUE_NAME = re.compile(r"_*own(_|$)", re.IGNORECASE)


class Module:
    """A source file, parsed. Its package is the folder or the file directly under encogpy/."""

    def __init__(self, path, source):
        self.path = path
        self.package = Path(path).parts[1].removesuffix(".py")
        self.tree = ast.parse(source)
        self._nodes = defaultdict(list)
        for node in ast.walk(self.tree):
            self._nodes[type(node)].append(node)

    def nodes(self, *kinds):
        return [node for kind in kinds for node in self._nodes[kind]]

    def at(self, node, what):
        return f"{self.path}:{node.lineno}: {what}"


@cache
def modules_in(folder):
    paths = sorted((ROOT / folder).rglob("*.py"))
    return [Module(path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")) for path in paths]


@cache
def layers_contract():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    (contract,) = (each for each in settings["tool"]["importlinter"]["contracts"] if each["type"] == "layers")
    return contract


def layer_depths():
    """How far down each package lies. `__init__` is above them all."""
    layers = layers_contract()["layers"]
    return {"__init__": -1} | {name: depth for depth, layer in enumerate(layers) for name in layer.split(" | ")}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def our_imports(module):
    """Each import from encogpy, as its node, the package that it reaches, and the parts of its dotted name."""
    for node in module.nodes(ast.Import, ast.ImportFrom):
        prefix = []
        if isinstance(node, ast.ImportFrom):
            prefix += Path(module.path).parts[: -node.level] if node.level else []
            prefix += node.module.split(".") if node.module else []
        for alias in node.names:
            top, *parts = prefix + alias.name.split(".")
            if top == "encogpy":
                yield node, parts[0] if parts and parts[0] in layer_depths() else "__init__", parts


def is_self(node):
    is_super = isinstance(node, ast.Call) and ast.unparse(node.func) == "super"
    return is_super or (isinstance(node, ast.Name) and node.id in ("self", "cls"))


def declared_attributes(module):
    """The names that a module defines, or sets on `self`."""
    names = {node.name for node in module.nodes(ast.FunctionDef, ast.ClassDef)}
    names |= {node.id for node in module.nodes(ast.Name) if isinstance(node.ctx, ast.Store)}
    stored = [node for node in module.nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)]
    return names | {node.attr for node in stored if is_self(node.value)}


def private_attributes_of_other_packages(modules):
    """Types are not known here, so `x._name` counts if only other packages declare a `_name`."""
    declarers = {}
    for module in modules:
        for name in declared_attributes(module):
            declarers.setdefault(name, set()).add(module.package)
    for module in modules:
        for node in module.nodes(ast.Attribute):
            if not is_private(node.attr) or node.attr in NAMED_TUPLE_METHODS:
                continue
            if node.attr in declarers and module.package not in declarers[node.attr]:
                yield module.at(node, ast.unparse(node))


def private_imports_from_other_packages(modules):
    for module in modules:
        for node, package, parts in our_imports(module):
            if package != module.package and any(is_private(part) for part in parts if part != package):
                yield module.at(node, ".".join(parts))


def imports_against_the_layers(modules):
    """Those in functions and under TYPE_CHECKING too, and those of `encogpy` itself, which imports every layer."""
    depths, excepted = layer_depths(), layers_contract()["ignored_imports"]
    for module in modules:
        for node, package, parts in our_imports(module):
            link = f"{module.path.removesuffix('.py').replace('/', '.')} -> {'.'.join(['encogpy', *parts[:-1]])}"
            if package != module.package and depths[package] <= depths[module.package] and link not in excepted:
                yield module.at(node, ".".join(["encogpy", *parts]))


def imports_by_name(modules):
    """A module that is named in a string is an import that no linter sees. Old pickles name theirs so."""
    for module in modules:
        if module.package == "migrations":
            continue
        for node in module.nodes(ast.Call):
            if ast.unparse(node.func).rpartition(".")[2] in ("import_module", "__import__"):
                yield module.at(node, ast.unparse(node))
        for node in module.nodes(ast.Subscript):
            if ast.unparse(node.value) == "sys.modules":
                yield module.at(node, ast.unparse(node))


def run_at_import(node):
    """The nodes under this one that lie in no function."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            yield child
            yield from run_at_import(child)


def patches_at_import(modules):
    """To set an attribute of something imported hands code to a lower layer, which is a cycle."""
    for module in modules:
        imported = {(alias.asname or alias.name).partition(".")[0] for alias in module.nodes(ast.alias)}
        for node in run_at_import(module.tree):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                patched = node.value
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "setattr":
                patched = node.args[0]
            else:
                continue
            if ast.unparse(patched).partition(".")[0] in imported:
                yield module.at(node, ast.unparse(node))


def calls_of_locals(modules):
    """Options that travel in `locals()` are out of mypy's sight."""
    for module in modules:
        yield from (module.at(node, "locals()") for node in module.nodes(ast.Name) if node.id == "locals")


def vague_names(modules):
    """`own` does not say what the thing is."""
    fields = {ast.Name: "id", ast.arg: "arg", ast.Attribute: "attr", ast.FunctionDef: "name"}
    for module in modules:
        for node in module.nodes(*fields):
            name = getattr(node, fields[type(node)])
            if VAGUE_NAME.match(name):
                yield module.at(node, name)


# Each rule, with a source in nn/ that breaks it.
BREACHES = [
    (private_attributes_of_other_packages, "def f(queue):\n    return queue._events"),
    (private_imports_from_other_packages, "from ..support.checks import _helper"),
    (imports_against_the_layers, "def f():\n    from encogpy.training import trainer"),
    (imports_against_the_layers, "if TYPE_CHECKING:\n    from ..runtime.queue import Queue"),
    (imports_against_the_layers, "def f():\n    import encogpy"),
    (imports_by_name, "def f():\n    return importlib.import_module('encogpy.training')"),
    (imports_by_name, "def f():\n    return sys.modules['encogpy.training']"),
    (patches_at_import, "from encogpy.support.watch import Watch\nWatch.hook = print"),
    (patches_at_import, "from encogpy.support import watch\nsetattr(watch.Watch, 'hook', print)"),
    (calls_of_locals, "def f(a):\n    return g(**locals())"),
    (vague_names, "def f(rows):\n    return [own for own in rows]"),
]


@pytest.mark.parametrize("rule", dict(BREACHES))
def test_the_package_keeps_the_rule(rule):
    assert list(rule(modules_in("encogpy"))) == []


@pytest.mark.parametrize(("rule", "source"), BREACHES)
def test_the_rule_finds_a_breach(rule, source):
    other = Module("encogpy/runtime/queue.py", "class Queue:\n    def __init__(self):\n        self._events = []")
    assert list(rule([other, Module("encogpy/nn/new.py", source)]))
    assert not list(rule([other]))


@pytest.mark.parametrize("folder", ["benchmarks", "examples", "scripts", "tests"])
def test_the_other_folders_have_no_vague_names(folder):
    assert list(vague_names(modules_in(folder))) == []


def test_kernels_have_no_vague_names():
    kernels = sorted((ROOT / "cl").rglob("*.cl"))
    assert kernels
    for path in kernels:
        code = re.sub(r"//.*", "", path.read_text(encoding="utf-8"))
        assert not [name for name in re.findall(r"\w+", code) if VAGUE_NAME.match(name)], path
