"""What a network and an ensemble both offer: predictions, derivatives, intervals, and answers about them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError, warn
from encogpy.nn import reference
from encogpy.nn.calibration import Calibration, digest_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.preprocessor import Preprocessor, encoded_for
from encogpy.nn.provenance import Provenance
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, Integers, as_inputs, require_finite
from encogpy.support.checks import one_of, real_number

# Of fresh rows, a few always lie just outside the training range. Python warns beyond this share of it.
_RANGE_MARGIN = 0.1


class TableWork(NamedTuple):
    """What a model's methods need from the layers above it. The package supplies it on import."""

    score: Callable[..., dict[str, Any]]
    importance: Callable[..., Any]
    partial_dependence: Callable[..., Any]
    explain: Callable[..., Any]
    refit: Callable[..., Any]


class Predictor(ABC):
    _calibration: Calibration | None = None
    _provenance: Provenance | None = None
    _topology: Topology
    _table_work: ClassVar[TableWork]

    @property
    @abstractmethod
    def encoding(self) -> Preprocessor | None: ...

    @property
    def topology(self) -> Topology:
        """The layers, their activations and their wiring, without the weights."""
        return self._topology

    @abstractmethod
    def predict(self, x: Any) -> Floats: ...

    @abstractmethod
    def _finite_weights(self) -> Floats:
        """Members by weights."""

    @property
    def scores(self) -> dict[str, Any] | None:
        """What `encogpy.fit` measured on held-out rows. None for any other model, and once the weights have changed."""
        # Pickles hold them under this name.
        return None if self._has_changed_since_fit else vars(self).get("scores")

    @scores.setter
    def scores(self, scores: dict[str, Any] | None) -> None:
        vars(self)["scores"] = scores

    @property
    def _has_changed_since_fit(self) -> bool:
        try:
            return self._provenance is not None and self._provenance.digest != digest_of(self._finite_weights())
        except DataError:  # They are no longer finite.
            return True

    def _each_weights(self) -> Iterable[Floats]:
        """The same, without a copy."""
        return self._finite_weights()

    def _knowing(self, other: "Predictor") -> Self:
        """Take over what `fit` left with the other."""
        self.scores, self._calibration, self._provenance = deepcopy(other.scores), other._calibration, other._provenance
        return self

    def _encoded(self, x: Any) -> Floats:
        return self._checked(self._shaped(x))

    def _shaped(self, x: Any) -> Floats:
        """Encoded, with values that are still to be checked."""
        return as_inputs(encoding.encode_inputs(x) if (encoding := self.encoding) else x, self._topology.sizes[0])

    def _checked(self, inputs: Floats) -> Floats:
        require_finite(inputs, "x", allow_gaps=self._topology.stage is not None)
        return inputs

    def _in_range(self, inputs: Floats) -> Floats:
        if (encoding := self.encoding) and (note := encoding.range_note(inputs, _RANGE_MARGIN)):
            warn(note)
        return inputs

    def encoded_outputs(self, inputs: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
        """The members' mean and spread, on the host and in encoded units."""
        each = (reference.outputs(self._topology, own, inputs) for own in self._each_weights())
        return reference.mean_and_spread(each, with_spread)

    def _predicted(self, inputs: Floats) -> Floats:
        return self._in_own_units(self.encoded_outputs(inputs)[0])

    def _in_own_units(self, outputs: Floats) -> Floats:
        return finite_outputs(encoding.decode_outputs(outputs) if (encoding := self.encoding) else outputs)

    @np.errstate(all="ignore")
    def _spread_in_own_units(self, mean: Floats, spread: Floats) -> Floats:
        return finite_outputs(spread * np.abs(self.encoding.output_slopes(mean)) if self.encoding else spread)

    def predict_labels(self, x: Any, threshold: float | str | None = None) -> NDArray[Any]:
        """Return each row's class: its label if there is an encoding, and otherwise its index.

        That is the one with the largest output, or for a lone output 1 above 0.5. With a `threshold`, it is the
        positive of two classes wherever its probability reaches that. "f1" is the one that `fit` chose.
        """
        least, encoding = self._threshold(threshold), self.encoding
        if encoding and encoding.classes is None:
            raise OptionError("This model predicts numbers, not classes. Use predict.")
        indices = labels_of(self.predict(x), self._positive, least)
        return indices if encoding is None or encoding.classes is None else encoding.classes[indices]

    @property
    def _positive(self) -> int:
        return 1 if self.encoding is None or self.encoding.positive_index is None else self.encoding.positive_index

    def _threshold(self, threshold: float | str | None) -> float | None:
        if threshold is None:
            return None
        has_two = self.encoding.positive_index is not None if self.encoding else self._topology.sizes[-1] <= 2
        if not has_two:
            raise OptionError("A threshold is for a classifier of two classes.")
        if not isinstance(threshold, str):
            return real_number("A threshold", threshold, at_least=0, at_most=1)
        one_of("threshold", threshold, ["f1"])
        if self._chosen_threshold is None:
            raise OptionError(
                "This model has no threshold for its present weights: `fit` chooses it on held-out rows, and more "
                "training outdates it. Give a number, or use refit."
            )
        return self._chosen_threshold

    @property
    def _chosen_threshold(self) -> float | None:
        return self._provenance.threshold if self._provenance and not self._has_changed_since_fit else None

    @np.errstate(all="ignore")
    def jacobian(self, x: Any) -> Floats:
        """Return the exact derivatives of `predict` by the numeric inputs, as rows by outputs by inputs.

        With an encoding they are in the table's own units, and `encoding.numeric_inputs` names the last axis.
        """
        if self._topology.is_recurrent:
            raise OptionError("A network with context layers has no Jacobian for one row: earlier rows act on it too.")
        inputs, weights = self._encoded(x), self._finite_weights()
        jacobian = reference.jacobian(self._topology, weights[0], inputs)
        for own in weights[1:]:
            jacobian += reference.jacobian(self._topology, own, inputs)
        jacobian /= len(weights)
        if encoding := self.encoding:
            outputs = self.encoded_outputs(inputs)[0] if encoding.logarithmic_targets else np.zeros(jacobian.shape[:2])
            jacobian = encoding.derivatives_by_columns(jacobian, inputs) * encoding.output_slopes(outputs)[..., None]
        flat = jacobian.reshape(len(jacobian), jacobian.shape[1] * jacobian.shape[2])
        require_finite(flat, "The network overflows: its Jacobian", "Scale the inputs down")
        return jacobian

    def predict_interval(self, x: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and the high ends, between which a target lies with the probability `level`.

        That holds on average over rows like the held-out ones of `fit` or `calibrate`, and for each target by itself.
        From the effort "good" on, the width depends on the row.
        """
        widths, inputs = self._half_widths(level), self._in_range(self._encoded(x))
        return self._interval(widths, inputs, *self.encoded_outputs(inputs, with_spread=True))

    def _interval(self, widths: Floats, inputs: Floats, mean: Floats, disagreement: Floats) -> tuple[Floats, Floats]:
        self._in_own_units(mean)  # It refuses a prediction that overflows.
        widths, encoding = widths * self._deviations(inputs, mean, disagreement), self.encoding
        if encoding is None:
            return mean - widths, mean + widths
        largest = np.finfo(np.float64).max
        low, high = (encoding.unscale_targets(mean + side * widths / encoding.target_scaling[1]) for side in (-1, 1))
        return np.maximum(low, -largest), np.minimum(high, largest)

    def _deviations(self, inputs: Floats, mean: Floats, disagreement: Floats) -> Floats | float:
        spread = self._calibration and self._calibration.spread
        return spread.deviations(inputs, mean, disagreement) if spread else 1.0

    def calibrate(self, data: Any) -> None:
        """Base `predict_interval` on rows that were not trained on: a Dataset, or a DataFrame with the targets."""
        self._require_regression()
        if not isinstance(data, Dataset):
            if self.encoding is None:
                raise OptionError(f"Expected a Dataset, not a {type(data).__name__}. Use Dataset(x, y).")
            data = self.encoding.dataset(data)
        data, topology, weights = encoded_for(self.encoding, data), self._topology, self._finite_weights()
        x, y = self._checked(as_inputs(data.x, topology.sizes[0])), data.y.reshape(len(data), -1)
        if y.shape[1] != topology.sizes[-1]:
            raise DataError(f"y has {y.shape[1]} columns, but the {topology} network has {topology.sizes[-1]} outputs.")
        mean, disagreement = self.encoded_outputs(x, with_spread=True)
        finite_outputs(mean)
        scale = self.encoding.target_scaling[1] if self.encoding else 1.0
        residuals = (y - mean) * scale / self._deviations(x, mean, disagreement)
        require_finite(residuals, "The network overflows: its error", "Scale the inputs down", allow_gaps=True)
        spread = self._calibration.spread if self._calibration else None
        self._calibration = Calibration.of(residuals, data.sample_weight, weights, spread)

    def score(self, table: Any, *, device: Any = "auto", plot: Any = None) -> dict[str, Any]:
        """Return what `scores` has, for a file, a DataFrame or a Dataset with the targets. `plot` is a file to draw."""
        return self._table_work.score(self, table, device, plot)

    def importance(self, table: Any, *, device: Any = "auto", plot: Any = None) -> Any:
        """Return a DataFrame of how much the loss on a table rises as each column is shuffled, the largest first."""
        return self._table_work.importance(self, table, device, plot)

    def partial_dependence(
        self, table: Any, column: str, values: Any = None, *, device: Any = "auto", plot: Any = None
    ) -> Any:
        """Return a DataFrame of the mean prediction over a table's rows, as one column takes each of the `values`.

        By default those are its labels, or 20 steps from its 5th to its 95th percentile.
        """
        return self._table_work.partial_dependence(self, table, column, values, device, plot)

    def explain(
        self, rows: Any, *, output: Any = None, background: Any = None, device: Any = "auto", plot: Any = None
    ) -> Any:
        """Return a DataFrame of "base" and each column's Shapley value. A row adds up to its prediction.

        `output` names the target or the class, and may be left out for one target or for the positive of two classes.
        The values compare a row with the `background` rows, by default a summary of the training table.
        """
        return self._table_work.explain(self, rows, output, background, device, plot)

    def refit(self, table: Any, **options: Any) -> Any:
        """Return a new model of a table, by this one's settings and column roles. `options` of `fit` override them."""
        return self._table_work.refit(self, table, **options)

    def _require_regression(self) -> None:
        if self._topology.activations[-1].name == "softmax":
            raise OptionError("Intervals are for regression, and this is a classifier. Use its probabilities.")

    def _calibration_for(self, weights: Floats) -> Calibration | None:
        stored = self._calibration
        return stored if stored and stored.digest == digest_of(weights) else None

    def _half_widths(self, level: float) -> Floats:
        level = real_number("An interval's level", level, above=0, below=1)
        self._require_regression()
        if calibration := self._calibration_for(self._finite_weights()):
            return calibration.half_widths(level)
        raise OptionError(
            "Intervals need held-out residuals, and this model has none for its present weights: `fit` stores them, "
            "and more training outdates them. Give it rows that it was not trained on, with model.calibrate(data) "
            "or --calibration DATA."
        )


def labels_of(outputs: Floats, positive: int = 1, threshold: float | None = None) -> Integers:
    if threshold is not None:
        return np.where(outputs[:, min(positive, outputs.shape[1] - 1)] >= threshold, positive, 1 - positive)
    labels: Integers = outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0.5).astype(np.intp)
    return labels


def finite_outputs(outputs: Floats) -> Floats:
    require_finite(outputs, "The network overflows: its output", "Scale the inputs down")
    return outputs
