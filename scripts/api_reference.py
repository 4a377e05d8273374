"""Write docs/reference.md from the docstrings of the public names. Run it as `python scripts/api_reference.py`."""

import inspect
import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from encogpy import Cosine, Device, Embedding, Encoding, Forecaster, FourierFeatures, HashGrid, Profile
from encogpy.methods.rules import Method
from encogpy.nn.losses.loss import Loss

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
MODULES = ("encogpy", "encogpy.cluster", "encogpy.linalg", "encogpy.sklearn")
# The other members of these classes, and of their subclasses, are for the rest of the package.
_MEMBERS_FOR_USERS: dict[type, Collection[str]] = {
    Method: (),
    Cosine: (),
    Loss: (),
    **dict.fromkeys((Embedding, FourierFeatures, HashGrid), ("width",)),
    Encoding: ("classes", "dataset", "inputs", "numeric_inputs", "positive", "targets"),
}
# What `fit` and the command line need of a trainer.
_NOT_FOR_USERS = ("attach", "from_resumption", "kept_iterations", "prepare_to_save", "state", "stopping", "take_state")
# Users get these from a call, and never make one.
_NEVER_CONSTRUCTED = (Device, Encoding, Forecaster, Profile)
_TABLES = ("Parameters", "Attributes")
_LISTS = ("Returns", "Yields", "Raises", "Warns")
_INTRODUCTION = """# API reference

Every public name, from its docstring. `python scripts/api_reference.py` writes this page, so edit the docstrings.
The examples run as tests, with `np` for NumPy, `pd` for pandas, `eg` for encogpy, and its public names imported."""


@dataclass(frozen=True)
class Entry:
    """A public function or class, or a method or property of one, which is then its `owner`."""

    path: str
    value: Any
    owner: type | None = None

    @property
    def is_property(self) -> bool:
        return isinstance(self.value, property | cached_property)

    @property
    def function(self) -> Any:
        """What is called. It is the same for all the classes that inherit it."""
        if self.is_property:
            return getattr(self.value, "fget", None) or self.value.func
        return getattr(self.value, "__func__", self.value)

    @cached_property
    def docstring(self) -> str:
        """A method may inherit its docstring. A class may not, nor keep the one that `dataclass` makes up."""
        if inspect.isclass(self.value):
            text = inspect.cleandoc(vars(self.value).get("__doc__") or "")
            return "" if text.startswith(f"{self.value.__name__}(") else text
        return inspect.getdoc(self.value) or ""

    @cached_property
    def sections(self) -> dict[str, str]:
        """The docstring's sections by heading. The text before the first has the heading ""."""
        summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", self.docstring, flags=re.MULTILINE)
        return {"": summary.strip()} | {name: text.rstrip() for name, text in zip(rest[::2], rest[1::2], strict=True)}

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        if self.is_property or self.value in _NEVER_CONSTRUCTED:
            return []
        if inspect.isclass(self.value) and "__init__" not in vars(self.value):
            return []
        return [parameter for name, parameter in inspect.signature(self.value).parameters.items() if name != "self"]

    def faults(self) -> list[str]:
        """What the docstring and the annotations lack."""
        faults = [] if self.docstring else ["has no docstring"]
        names = {parameter.name for parameter in self.parameters}
        described, attributes = (_names_in(self.sections.get(heading, "")) for heading in _TABLES)
        faults += [f"does not describe {name}" for name in sorted(names - described - attributes)]
        if names and not any(parameter.kind is parameter.VAR_KEYWORD for parameter in self.parameters):
            faults += [f"describes {name}, which it does not take" for name in sorted(described - names)]
        if not inspect.isclass(self.value):
            result = inspect.signature(self.function).return_annotation
            faults += ["returns Any"] if result in (Any, "Any", inspect.Signature.empty) else []
        return faults


def entries() -> Iterator[Entry]:
    """All public names, each class followed by its members."""
    for module in map(import_module, MODULES):
        for name in sorted(module.__all__, key=str.lower):
            if callable(value := getattr(module, name)):
                yield Entry(f"{module.__name__}.{name}", value)
            if inspect.isclass(value):
                yield from _members_of(value, f"{module.__name__}.{name}")


def _members_of(owner: type, path: str) -> Iterator[Entry]:
    bases = [base for base in owner.__mro__ if base.__module__.startswith("encogpy")]
    names = {name for base in bases for name in vars(base) if not name.startswith("_")} - set(_NOT_FOR_USERS)
    for base in _MEMBERS_FOR_USERS.keys() & bases:
        names &= set(_MEMBERS_FOR_USERS[base])
    for name in sorted(names):
        entry = Entry(f"{path}.{name}", getattr(owner, name, None), owner)
        # scikit-learn adds methods of its own to an estimator.
        if inspect.isfunction(entry.function) and entry.function.__module__.startswith("encogpy"):
            yield entry


def _items_in(section: str) -> list[tuple[str, str, str]]:
    """The name, the type and the description of each item of a section."""
    items = re.findall(r"^(\S.*)((?:\n(?: +.*)?)*)", section, re.MULTILINE)
    return [(*map(str.strip, head.partition(" : ")[::2]), " ".join(body.split())) for head, body in items]


def _names_in(section: str) -> set[str]:
    return {
        name.strip(" *\\") for names, _, description in _items_in(section) if description for name in names.split(",")
    }


def _signature(entry: Entry) -> str:
    bare = [parameter.replace(annotation=parameter.empty) for parameter in entry.parameters]
    name = entry.path.rpartition(".")[2]
    text = textwrap.fill(f"{name}{inspect.Signature(bare)}", 116, subsequent_indent="    ", break_long_words=False)
    return f"```text\n{text}\n```"


def _section(heading: str, text: str) -> str:
    if heading in _TABLES:
        rows = [(f"`{name}`", kind, description) for name, kind, description in _items_in(text)]
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
        return "\n".join([f"| {heading.removesuffix('s')} | Type | Meaning |", "|---|---|---|", *lines])
    if heading in _LISTS:
        items = [
            f"`{name}`{f' ({kind})' if kind else ''}{f': {about}' if about else ''}"
            for name, kind, about in _items_in(text)
        ]
        return f"**{heading}** {items[0]}" if len(items) == 1 else "\n- ".join([f"**{heading}**", *items])
    if heading == "Examples":
        return f"```pycon\n{text}\n```"
    return f"**{heading}.** {text}" if heading else text


def _link(path: str) -> str:
    return f"[`{path.partition('.')[2]}`](#{path.replace('.', '').lower()})"


def render() -> str:
    """The whole page. A member that several classes inherit is described once."""
    found = list(entries())
    blocks = [_INTRODUCTION]
    for module in MODULES:
        links = [_link(entry.path) for entry in found if entry.path.rpartition(".")[0] == module]
        blocks.append(f"**{module}**:\n" + textwrap.fill(", ".join(links), 120, break_long_words=False))
    first_paths: dict[object, str] = {}
    for entry in found:
        blocks.append(f"{'###' if entry.owner else '##'} {entry.path}")
        if (first_path := first_paths.setdefault(entry.function, entry.path)) != entry.path:
            blocks.append(f"As {_link(first_path)}.")
            continue
        if entry.parameters or (inspect.isroutine(entry.function) and not entry.is_property):
            blocks.append(_signature(entry))
        blocks += [_section(heading, text) for heading, text in entry.sections.items() if text]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
