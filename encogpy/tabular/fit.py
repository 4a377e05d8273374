"""`fit`, as Python calls it."""

from encogpy.support.options.calling import takes
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.fitting import fit_table
from encogpy.tabular.model import TableModel, announced


@takes(FitArguments)
def fit(arguments: FitArguments) -> TableModel:
    """Make a model that predicts some columns of a table from the others, and score it on held-out rows.

    Columns may hold numbers, labels, dates or free text, and may have missing values. How each is used is decided
    from its values. Several recipes of networks are trained and judged on held-out rows. What you give for the model
    or its training holds for all of them, and they choose the rest. `fit(x, y)` takes the targets' values.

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
    >>> model = eg.fit(houses, "price", hidden=8, ensemble=2, iterations=15, device="numpy", verbose=False)
    >>> model.scores["r2"] > 0.95
    True
    """
    return announced(TableModel(fit_table(arguments)), verbose=arguments.verbose)
