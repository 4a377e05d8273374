"""The docstrings of the public names are complete, their examples run, and docs/reference.md shows them."""

import doctest
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import encogpy as eg
from encogpy.support import spelling
from scripts.api_reference import MODULES, PAGE, Entry, entries, render

ENTRIES = list(entries())
WITH_EXAMPLES = list({entry.function: entry for entry in ENTRIES if ">>>" in entry.docstring}.values())
NAMES = {"np": np, "pd": pd, "eg": eg}
NAMES |= {name: getattr(module, name) for module in map(import_module, MODULES) for name in module.__all__}


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == render(), "Run `python scripts/api_reference.py`."


def test_every_public_name_describes_its_parameters_and_returns_a_real_type():
    assert {entry.path: entry.faults() for entry in ENTRIES if entry.faults()} == {}


def test_what_a_docstring_lacks_is_found():
    def bare(x): ...

    def stale(x, y) -> int:
        """Add.

        Parameters
        ----------
        x, z : int
            The terms.
        y : int
        """

    assert Entry("bare", bare).faults() == ["has no docstring", "does not describe x", "returns Any"]
    assert Entry("stale", stale).faults() == ["does not describe y", "describes z, which it does not take"]


@pytest.mark.parametrize("entry", [*WITH_EXAMPLES, Entry("option", spelling.option)], ids=lambda entry: entry.path)
def test_an_example_gives_what_it_shows(entry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = NAMES | (vars(spelling) if entry.path == "option" else {})
    example, report = doctest.DocTestParser().get_doctest(entry.docstring, names, entry.path, None, 0), []
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        example, out=report.append
    )
    assert not results.failed, "".join(report)
