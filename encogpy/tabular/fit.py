"""`fit`, as Python calls it."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from encogpy.methods.rules import Method
from encogpy.nn.activations import Activation
from encogpy.nn.losses import Loss
from encogpy.runtime.devices import Device
from encogpy.support.paths import PathLike
from encogpy.tables.read.options import TableOptions
from encogpy.tabular.fitting import fit_table
from encogpy.tabular.model import TableModel
from encogpy.tabular.settings import FitSettings, Names


def fit(
    table: Any,
    target: Names = (),
    *,
    effort: str = "quick",
    task: str | None = None,
    ignore: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    weight: str | None = None,
    balanced: bool = False,
    positive: object = None,
    transform: str | None = None,
    monotonic: Mapping[str, int] | None = None,
    validation: Any = None,
    split: str | None = None,
    group: str | None = None,
    time: str | None = None,
    hidden: int | Iterable[int] | None = None,
    activation: str | Activation | Iterable[str | Activation] | None = None,
    ensemble: int | None = None,
    restarts: int = 1,
    seed: int = 0,
    iterations: int | None = None,
    patience: int | None = None,
    target_loss: float | None = None,
    method: str | Method | None = None,
    loss: str | Loss | None = None,
    batch_size: int | None = None,
    shuffle: bool = True,
    l1: float = 0.0,
    l2: float | None = None,
    precision: str = "float32",
    device: str | Device = "auto",
    engine: str = "auto",
    memory_limit: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    header: bool = True,
    sheet: str | None = None,
    gaps: str | Iterable[str | float] | None = None,
    as_written: bool = False,
    plot: PathLike | None = None,
    verbose: bool = True,
    progress: bool | None = None,
) -> TableModel:
    """Return a model that predicts the `target` column, or columns, of a file or a DataFrame from the others.

    The `effort` "quick" trains plain networks. "good" gives them an input stage, uses dates and labels with many
    levels, and keeps the best of a few recipes. "best" tries more and larger ones.

    `transform` is "log" to learn the logarithm of a positive target, "none", or "auto", the default from "good" on.
    `monotonic` gives columns a direction, +1 or -1, that the prediction never goes against. `positive` names the one
    of two classes that scores and thresholds speak of.

    The `TableModel` carries its encoding, so it predicts from
    a DataFrame in the table's own units and labels. Its `scores` are those on held-out rows. With `verbose`,
    what was decided for each column goes to standard error. docs/tables.md explains the options.
    """
    given = locals()
    settings = FitSettings.of(**{field.name: given[field.name] for field in fields(FitSettings)})
    reading = TableOptions(separator, decimal, encoding, skip_rows, header, sheet, gaps, as_written)
    placement = {"device": device, "engine": engine, "memory_limit": memory_limit}
    return TableModel(fit_table(table, validation, settings, reading, placement, plot, verbose, progress))
