"""All that `fit` takes: the table, the options that a model stores, and those of one call."""

from numpy.typing import ArrayLike

from encogpy.support.options.declaring import (
    Converted,
    OptionSet,
    declare,
    option_set,
    options_of,
    positional_set,
    required,
)
from encogpy.support.options.kinds import Choice, ColumnNames, Kind, Names, Switch
from encogpy.support.paths import PathLike
from encogpy.tables.read.options import TableOptions
from encogpy.tabular.given_targets import with_targets_joined
from encogpy.tabular.insight.canvas import Canvas
from encogpy.tabular.options import EFFORTS
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement


@option_set
class CallOptions(OptionSet):
    """The options that belong to one call. No model stores them, since they may name files."""

    validation: object = declare(
        None, Kind(metavar="TABLE"), "A table of rows to stop the training and give the scores, in place of a split."
    )
    plot: Canvas | None = declare(
        None, Kind(metavar="FILE"), "A picture to draw, of the learning curves and the held-out predictions."
    )
    report: PathLike | None = declare(None, Kind(metavar="FILE.html"), "A report to write, as `model.report` does.")
    verbose: bool = declare(
        True,
        Kind(),
        "Write what was decided for each column, how it went, and the scores, to standard error.",
        has_flag=False,
    )
    progress: bool | None = declare(
        None, Switch(), "Show a bar on standard error. The default is to do so on a terminal.", has_flag=False
    )


@option_set
class _Request(FitSettings):
    """The settings as a caller gives them. Only an effort that is left out may give way to plain networks."""

    effort: str | None = declare(  # type: ignore[assignment]
        None, Choice(choices=EFFORTS), f"The default is good. {options_of(FitSettings)['effort'].help}"
    )


@positional_set
class _TableArgument(OptionSet):
    """A base of its own, so that the table comes before the target."""

    table: object = required(
        Kind(), "A DataFrame, a dict of columns, a list of dicts, an array, or a file: CSV, Excel, Parquet and others."
    )


@positional_set
class FitArguments(CallOptions, TableOptions, Placement, _Request, _TableArgument):
    """All that `fit` takes."""

    target: Converted[Names | ArrayLike, tuple[str, ...]] = declare(
        (), ColumnNames(), "The column or columns to predict, or their values. For a file of arrays, its y."
    )

    def __post_init__(self) -> None:
        for name, value in zip(("table", "target"), with_targets_joined(self.table, self.target), strict=True):
            object.__setattr__(self, name, value)
        super().__post_init__()
