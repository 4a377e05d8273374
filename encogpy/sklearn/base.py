"""What both estimators do: fit anew, go on from the last model, and predict."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from encogpy.errors import DataError, OptionError
from encogpy.methods.rules import Adam, RateRule, Rule
from encogpy.migrations.estimator_pickles import upgrade_estimator
from encogpy.nn.bundle import provenance_of
from encogpy.nn.dataset import Dataset, as_row_weights
from encogpy.nn.predictor import encode_inputs, predict_encoded
from encogpy.sklearn.inputs import ACCEPTED, Rows, are_durations, dense, has_labels
from encogpy.sklearn.parameters import Parameters
from encogpy.support.arrays import Floats, is_list_of_text
from encogpy.support.frames import as_pandas
from encogpy.support.spelling import option_name
from encogpy.tables.durations import hours_of
from encogpy.tables.in_memory import as_table
from encogpy.tables.table import Table, plain_names
from encogpy.tabular.incremental import one_pass, untrained
from encogpy.tabular.matrices import fit_matrix, joined, penalty_of
from encogpy.tabular.model import TableModel
from encogpy.tabular.retraining import further_options, suited_to_method, with_a_fifth_held_out
from encogpy.tabular.settings import FitSettings
from encogpy.training.base_trainer import TrainerState
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.fan_out import keywords_for
from encogpy.training.results import FitResult

# Those of scikit-learn, for training that goes on.
_BATCH_ROWS = 200
_FURTHER_ITERATIONS = 200
_PATIENCE = 10
# The options that make a model what it is, which training that goes on cannot change.
_STRUCTURE = ("hidden", "activation", "effort", "ensemble", "monotonic", "transform", "loss")


class MLP(Parameters):
    """It trains on numbers, into which a classifier has turned its labels."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_estimator(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _table_of(self, x: Any) -> Table:
        columns = as_table(x).columns if has_labels(x) else list(dense(x).T)
        return Table(list(getattr(self, "feature_names_in_", plain_names("x", len(columns)))), columns, "X")

    def _converted(self, X: Any) -> Any:
        """scikit-learn would take an array of timedeltas by its ticks, whose unit may differ in new rows."""
        return hours_of(X) if self._has_learned_hours and are_durations(X) else as_pandas(X)

    def _structure_of(self, settings: FitSettings) -> dict[str, Any]:
        """The effort counts as it was given, since a new solver may change the one that it comes to."""
        return {keyword: getattr(settings, keyword) for keyword in _STRUCTURE} | {"effort": self.effort}

    def _require_same_structure(self, settings: FitSettings) -> None:
        structure = self._structure_of(settings)
        for keyword, value in self._structure.items():
            if structure[keyword] != value:
                raise OptionError(
                    f"{option_name(keyword)} cannot change while training goes on. Set it back, or fit with "
                    "warm_start=False."
                )

    def _adopt(self, model: TableModel, settings: FitSettings) -> None:
        """Keep a new model, and the options that it was made with."""
        self.model_ = model
        self._structure = self._structure_of(settings)
        # The method's state, from one call of partial_fit to the next.
        self._state: TrainerState | None = None

    def _validated(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, **checks: bool) -> Rows:
        if reset:
            self._has_learned_hours = are_durations(X)
        X, y = self._converted(X), as_pandas(y)
        y = np.array(y, object) if is_list_of_text(y) else y
        if has_labels(X):
            x = validate_data(self, X, y, reset=reset, skip_check_array=True)[0]
            y = check_X_y(np.zeros((len(x), 1)), y, estimator=self, **checks)[1]
        else:
            x, y = validate_data(self, X, y, reset=reset, **ACCEPTED, **checks)
        weights = None if sample_weight is None else as_row_weights(sample_weight, x.shape[0])
        return Rows(self._table_of(x), dense(y).reshape(x.shape[0], -1), weights)

    @property
    def _goes_on(self) -> bool:
        return bool(self.warm_start) and hasattr(self, "model_")

    def _dataset(self, rows: Rows) -> Dataset:
        encoding = self.model_.encoding
        assert encoding is not None
        if rows.y.shape[1] != len(encoding.targets):
            raise DataError(f"y has {rows.y.shape[1]} columns, and the model was fitted on {len(encoding.targets)}.")
        table = Table([*rows.inputs.names, *encoding.targets], [*rows.inputs.columns, *rows.y.T], "X")
        data = encoding.dataset(table)
        return encoding.mark_encoded(data.x, data.y, rows.weights)

    def _further_options(self, rows: Rows, settings: FitSettings) -> tuple[list[dict[str, Any]], int]:
        """For each part of the model, those that it was trained with, but for what the parameters now say."""
        stored, patience = (
            further_options(self.model_, len(rows.y)) if provenance_of(self.model_) else ([{}], _PATIENCE)
        )
        return [self._overridden(options, rows, settings) for options in stored], settings.patience or patience

    def _overridden(self, options: dict[str, Any], rows: Rows, settings: FitSettings) -> dict[str, Any]:
        if settings.method:
            options = suited_to_method(options | {"method": settings.method})
        if settings.loss is not None:
            options["loss"] = settings.loss
        if settings.batch_size:
            options["batch_size"] = settings.batch_size
        if (alpha := self._alpha) is not None:
            batch_rows = min(options.get("batch_size", len(rows.y)), len(rows.y))
            options["l2"] = penalty_of(alpha, batch_rows, rows.y.shape[1], settings.task)
        return options | {"shuffle": settings.shuffle, "precision": settings.precision, "seed": settings.seed}

    def _trainer_keywords(self, part_options: list[dict[str, Any]]) -> dict[str, Any]:
        return keywords_for(part_options) | self._placement.keywords()

    def _train_further(self, rows: Rows, settings: FitSettings) -> list[FitResult]:
        self._require_same_structure(settings)
        options, patience = self._further_options(rows, settings)
        data, held_out = with_a_fifth_held_out(self._dataset(rows))
        with EnsembleTrainer(self.model_, data, **self._trainer_keywords(options)) as trainer:
            return trainer.fit(
                _FURTHER_ITERATIONS if settings.iterations is None else settings.iterations,
                validation=held_out,
                patience=patience if held_out else None,
                progress=bool(self.verbose),
            )

    def _fit(self, rows: Rows, settings: FitSettings) -> Self:
        if self._goes_on:
            results, self._state = self._train_further(rows, settings), None
        else:
            model, results = fit_matrix(*rows, settings, self._alpha, self._placement, progress=bool(self.verbose))
            self._adopt(model, settings)
        self.n_iter_ = max(result.iterations for result in results)
        self.loss_ = float(np.mean([result.loss for result in results]))
        return self

    def _partial_fit(self, rows: Rows, settings: FitSettings, classes: int) -> Self:
        if not isinstance(settings.method, Rule | None):
            raise OptionError(
                f"partial_fit needs a solver that takes batches, such as adam, not {settings.method.name}."
            )
        if not hasattr(self, "model_"):
            table, targets, _ = joined(rows.inputs, rows.y, None)
            self._adopt(untrained(table, len(rows.inputs.names), classes, replace(settings, target=targets)), settings)
            self.n_iter_ = 0
        self._require_same_structure(settings)
        batch_size = min(settings.batch_size or _BATCH_ROWS, len(rows.y))
        part_options = self._further_options(rows, replace(settings, batch_size=batch_size))[0]
        for options in part_options:
            if not (settings.method or isinstance(options.get("method"), RateRule)):
                options["method"] = Adam()
        options = self._trainer_keywords(part_options)
        self.loss_, self._state = one_pass(self.model_, self._dataset(rows), self._state, **options)
        self.n_iter_ += 1
        return self

    def _outputs(self, X: Any) -> Floats:
        """As is usual in scikit-learn, rows outside the training range get no warning."""
        check_is_fitted(self, "model_")
        X = self._converted(X)
        x = validate_data(self, X, reset=False, **({"skip_check_array": True} if has_labels(X) else ACCEPTED))
        return predict_encoded(self.model_, encode_inputs(self.model_, self._table_of(x)))
