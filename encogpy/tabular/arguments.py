"""All that `fit` takes: the table, the options that a model stores, and those of one call."""

from encogpy.support.options.declaring import (
    OptionSet,
    declare,
    declare_as_in,
    option_set,
    options_of,
    positional_set,
    required,
)
from encogpy.support.options.kinds import Choice, Kind, Switch
from encogpy.support.paths import PathLike
from encogpy.tables.read.options import TableOptions
from encogpy.tabular.options import EFFORTS, Columns, TargetOptions
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement


@option_set
class CallOptions(OptionSet):
    """The options that belong to one call. No model stores them, since they may name files."""

    validation: object = declare(
        None, Kind(metavar="TABLE"), "A table of rows to stop the training and give the scores, in place of a split."
    )
    plot: PathLike | None = declare(
        None, Kind(metavar="FILE"), "A picture to draw, of the learning curves and the held-out predictions."
    )
    verbose: bool = declare(
        True, Kind(), "Write what was decided for each column, and how it went, to standard error.", has_flag=False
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

    table: object = required(Kind(), "A DataFrame, a dict of columns, or a file: CSV, Excel, Parquet and others.")


@positional_set
class FitArguments(CallOptions, TableOptions, Placement, _Request, _TableArgument):
    """All that `fit` takes."""

    target: Columns = declare_as_in(TargetOptions, "target")
