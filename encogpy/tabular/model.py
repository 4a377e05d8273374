"""The model of a table: what `fit` returns."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from encogpy.errors import AttributeUseError, OptionError
from encogpy.nn.bundle import Bundle, current_provenance, describe_parts
from encogpy.nn.ensemble import Model
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import gives_probabilities
from encogpy.nn.provenance import Provenance
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.support.options.calling import passes_on
from encogpy.support.paths import PathLike
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tabular import retraining
from encogpy.tabular.arguments import FitArguments
from encogpy.tabular.insight import questions
from encogpy.tabular.insight.canvas import Canvas
from encogpy.tabular.remembered import rows_remembered_by
from encogpy.tabular.report import scores_text
from encogpy.tabular.reporting.notebook import summary_html
from encogpy.tabular.reporting.table_report import write_table_report
from encogpy.tabular.search import suggestions

if TYPE_CHECKING:
    from pandas import DataFrame


class TableModel(Bundle):
    """Networks that predict a table's columns, with what `fit` learnt of them.

    `fit` returns one, and so does `load` for a model that was fitted. It predicts from a DataFrame in the table's own
    units and labels. Trainers, `predict` and `save` take it as they take its networks. It is a sequence of its
    members, and has any other public attribute of its `networks`. `print` shows what it is made of.

    Parameters
    ----------
    networks : FlatNetwork, Ensemble or Mixture
        The model holds them themselves, not copies. Wrap your own to score or explain them. Without an encoding they
        take a `Dataset` or an array for a table, and the columns are called x0, x1 and so on.
    provenance : optional
        What `fit` learnt. Only encogpy gives it.

    Raises
    ------
    OptionError
        If `networks` is something else.

    Examples
    --------
    >>> model = eg.TableModel(eg.FlatNetwork([2, 1], weights=[1, 2, 0]))
    >>> model.explain([[1, 1]], background=[[0, 0]]).to_numpy().tolist()
    [[0.0, 1.0, 2.0]]
    >>> model.score(eg.Dataset([[1, 0], [0, 1]], [1, 4]))["mae"]
    1.0
    """

    def __init__(self, networks: Model, provenance: Provenance | None = None) -> None:
        super().__init__(networks, provenance)

    def __repr__(self) -> str:
        targets = f" of {', '.join(map(repr, self.encoding.targets))}" if self.encoding else ""
        return f"<TableModel{targets}: {self.networks!r}>"

    def __str__(self) -> str:
        return "\n".join([repr(self), *describe_parts(self)])

    # Hidden from type checkers, which would otherwise allow every name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name) or not hasattr(self.networks, name):
                return object.__getattribute__(self, name)
            return getattr(self.networks, name)

    @property
    def encoding(self) -> Encoding | None:
        """How columns become inputs and outputs. Only networks that `fit` did not make may have none."""
        return encoding_of(self.networks)

    @property
    def weights(self) -> Floats:
        """The weights of a model of one network, as `FlatNetwork.weights` has them."""
        return self._only_network().weights

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        self._only_network().weights = values

    def _only_network(self) -> FlatNetwork:
        if len(self) > 1:
            raise AttributeUseError(f"This model has {len(self)} networks. Use the weights of each: model[0].weights.")
        return self[0]

    @property
    def scores(self) -> dict[str, Any] | None:
        """What `fit` measured on held-out rows. None for any other model, and once the weights have changed."""
        provenance = current_provenance(self)
        return provenance.scores if provenance else None

    @property
    def held_out_predictions(self) -> "DataFrame | None":
        """The predictions that `scores` rest on, each by networks that did not train on its row.

        The rows are in the table's order, with its index. There is a column for each target, and for a classifier the
        label and then each class's probability. It is not saved, and is None wherever `scores` is.
        """
        remembered = rows_remembered_by(self) if self.scores else None
        return remembered and remembered.as_frame(self)

    def predict_proba(self, x: Any) -> Floats:
        """Return a classifier's probabilities.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.

        Returns
        -------
        ndarray
            Rows by `encoding.classes`, or for a multi-label model by its targets.

        Raises
        ------
        OptionError
            If the model predicts numbers.
        """
        if not gives_probabilities(self):
            raise OptionError("This model predicts numbers, not classes. Use predict or predict_quantiles.")
        return self.predict(x)

    def report(self, path: PathLike = "report.html", table: Any = None, *, device: str | Device = "auto") -> None:
        """Write one HTML file that says in plain words how good the model is, and what drives it.

        It loads nothing from outside. It shows the inputs of one row, and the extra `report` has what it needs.

        Parameters
        ----------
        path : path
            Its name ends in .html.
        table : DataFrame or path, optional
            Rows with their targets, which the model was not trained on. The default is the held-out rows of `fit`. A
            saved model keeps none, so without a table its report has only the stored scores.
        device : str or Device
            Where to predict. "auto" leaves a small job on the host.

        Raises
        ------
        OptionError
            If `fit` did not make the model, or it has neither scores nor a table.
        DataError
            If the table does not suit the model, or the file cannot be written.
        """
        write_table_report(self, path, table, device)

    def _repr_html_(self) -> str:
        return summary_html(self)

    def predict_spread(self, x: Any) -> Floats:
        """Return the standard deviation of the members' outputs, as `Ensemble.predict_spread` does.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.

        Returns
        -------
        ndarray
            Rows by outputs, in the units of `predict`.

        Raises
        ------
        OptionError
            If the model has one network, and so no spread.
        """
        if isinstance(self.networks, FlatNetwork):
            raise OptionError("A spread needs an ensemble, and this model has one network. Use predict_interval.")
        return super().predict_spread(x)

    def score(self, table: Any, *, device: str | Device = "auto", plot: Canvas | None = None) -> dict[str, Any]:
        """Measure the model on rows that have their targets.

        Parameters
        ----------
        table : DataFrame, path or Dataset
            The rows.
        device : str or Device
            Where to predict. "auto" leaves a small job on the host.
        plot : path, Axes or True, optional
            Where to draw the predictions against the truth: a file, matplotlib's axes, or a new figure.

        Returns
        -------
        dict
            The scores, under the keys of `scores`.

        Raises
        ------
        DataError
            If the table lacks a column, or its values do not suit the model.
        """
        return questions.score(self, table, device, plot)

    def importance(self, table: Any, *, device: str | Device = "auto", plot: Canvas | None = None) -> "DataFrame":
        """Measure how much the loss rises as each column is shuffled among the rows.

        Parameters
        ----------
        table : DataFrame, path or Dataset
            Rows with their targets, at best ones that the model was not trained on.
        device : str or Device
            Where to predict. "auto" leaves a small job on the host.
        plot : path, Axes or True, optional
            Where to draw the result: a file, matplotlib's axes, or a new figure.

        Returns
        -------
        DataFrame
            A row for each column, the most important first: its mean "importance" over five shuffles, and their
            "spread".

        Raises
        ------
        DataError
            If the table does not suit the model, or has fewer than two rows.
        """
        return questions.importance(self, table, device, plot)

    def partial_dependence(
        self,
        table: Any,
        column: str,
        values: Any = None,
        *,
        device: str | Device = "auto",
        plot: Canvas | None = None,
    ) -> "DataFrame":
        """Return the mean prediction over a table's rows, as all of them take each of a column's values in turn.

        Parameters
        ----------
        table : DataFrame, path or Dataset
            The rows.
        column : str
            The name of an input.
        values : sequence, optional
            By default the column's labels, or 20 steps from its 5th to its 95th percentile.
        device : str or Device
            Where to predict. "auto" leaves a small job on the host.
        plot : path, Axes or True, optional
            Where to draw the result: a file, matplotlib's axes, or a new figure.

        Returns
        -------
        DataFrame
            A row for each value, and a column for it and for each output.

        Raises
        ------
        OptionError
            If the model does not use the column, or is recurrent.
        DataError
            If the table does not suit the model.
        """
        return questions.partial_dependence(self, table, column, values, device, plot)

    def explain(
        self,
        rows: Any,
        *,
        output: object = None,
        background: Any = None,
        device: str | Device = "auto",
        plot: Canvas | None = None,
    ) -> "DataFrame":
        """Split each row's prediction into what each column adds to it: the Shapley values.

        Parameters
        ----------
        rows : DataFrame, path, array or Dataset
            The rows to explain.
        output : optional
            The target's name or the class. It may be left out for one target, or for the positive of two classes.
        background : DataFrame, path, array or Dataset, optional
            The rows to compare with. By default they are a summary of the training table.
        device : str or Device
            Where to predict. "auto" leaves a small job on the host.
        plot : path, Axes or True, optional
            Where to draw the result: a file, matplotlib's axes, or a new figure.

        Returns
        -------
        DataFrame
            "base" and a value for each column. A row adds up to its prediction.

        Raises
        ------
        OptionError
            If the output is unknown or must be named, or the network is recurrent.
        DataError
            If the rows do not suit the model, or there is nothing to compare them with.
        """
        return questions.explain(self, rows, output, background, device, plot)

    def suggest(
        self,
        bounds: Mapping[str, Any],
        n: int = 10,
        goal: Literal["min", "max"] = "min",
        *,
        table: Any = None,
        target: str | None = None,
        seed: int = 0,
    ) -> "DataFrame":
        """Choose the next runs of an experiment or a simulator, by their expected improvement on the best so far.

        The uncertainty is that of a Gaussian process on the runs. Each choice takes the earlier ones as made, so the
        batch does not bunch.

        Parameters
        ----------
        bounds : dict
            For each input column: (low, high) for a number, or the values to choose from, or one value to hold it at.
            Write a choice of two numbers as a set.
        n : int, default 10
            How many runs, up to 1,000.
        goal : {"min", "max"}
            Whether the target is to be low or high.
        table : DataFrame or path, optional
            The runs so far, with their targets. The default is those of `fit`, which a saved model does not keep.
        target : str, optional
            One of several targets.
        seed : int, default 0
            Decides the candidates.

        Returns
        -------
        DataFrame
            A row for each run, the most promising first, with the columns of `bounds`. There are fewer than `n` only
            if the bounds allow no more.

        Raises
        ------
        OptionError
            If the model is a classifier, an input has no bounds, or there are no runs to go by.
        """
        return suggestions.suggest(self, bounds, n, goal, table, target, seed)

    @passes_on(FitArguments)
    def refit(self, table: Any, **options: Any) -> "TableModel":
        """Fit a new model by this one's settings and column roles.

        Parameters
        ----------
        table : DataFrame or path
            The new rows. Columns that this model does not use stay out.
        **options
            Keywords of `fit`, which override the stored ones.

        Returns
        -------
        TableModel
            The new model. This one is unchanged.

        Raises
        ------
        OptionError
            If `fit` did not make this model, or refuses the options.
        DataError
            If the table lacks one of the model's columns.
        """
        return announced(TableModel(retraining.refit(self, table, **options)), verbose=options.get("verbose", True))


def announced(model: TableModel, *, verbose: bool) -> TableModel:
    """The same model, whose scores a caller from Python has been shown."""
    if verbose and model.scores:
        print(scores_text(model.scores), file=sys.stderr, flush=True)
    return model


def as_table_model(model: Model) -> Model:
    """What users get for a stored model: a `TableModel` if it was fitted, and otherwise the networks as they are."""
    return TableModel(model) if isinstance(model, Bundle) or retraining.is_fitted(model) else model
