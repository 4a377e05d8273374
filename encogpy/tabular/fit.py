"""`fit`, as Python calls it."""

from encogpy.support.options.calling import takes
from encogpy.support.options.declaring import OptionSet, declare, declare_as_in, option_set, positional_set, required
from encogpy.support.options.kinds import Kind, Switch
from encogpy.support.paths import PathLike
from encogpy.tables.read.options import TableOptions
from encogpy.tabular.fitting import fit_table
from encogpy.tabular.model import TableModel
from encogpy.tabular.options import Columns, TargetOptions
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


@positional_set
class _TableArgument(OptionSet):
    """A base of its own, so that the table comes before the target."""

    table: object = required(Kind(), "A DataFrame, a dict of columns, or a file: CSV, Excel, Parquet and others.")


@positional_set
class FitArguments(CallOptions, TableOptions, Placement, FitSettings, _TableArgument):
    """All that `fit` takes."""

    target: Columns = declare_as_in(TargetOptions, "target")


@takes(FitArguments)
def fit(arguments: FitArguments) -> TableModel:
    """Make a model that predicts some columns of a table from the others, and score it on held-out rows.

    Columns may hold numbers, labels or dates, and may have missing values. How each is used is decided from its
    values. The defaults that are given for the model and its training are those of the `effort` quick: the other
    efforts choose what is not given.

    Returns
    -------
    TableModel
        It carries its encoding, so it predicts from a table in that table's own units and labels. Its `scores` are
        those on held-out rows.

    Raises
    ------
    DataError
        If the table cannot be read, lacks a column that is named, or has nothing to learn from.
    OptionError
        If an option is out of range, or contradicts another.

    Examples
    --------
    >>> area = np.linspace(30, 200, 60)
    >>> houses = {"area": area, "price": 3 * area + 50}
    >>> model = eg.fit(houses, "price", hidden=4, iterations=60, device="numpy", verbose=False)
    >>> model.scores["r2"] > 0.95
    True
    """
    model = fit_table(
        arguments.table,
        arguments.validation,
        arguments.part(FitSettings),
        arguments.part(TableOptions),
        arguments.part(Placement).keywords(),
        arguments.plot,
        arguments.verbose,
        arguments.progress,
    )
    return TableModel(model)
