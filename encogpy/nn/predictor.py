"""What every model offers: predictions, derivatives and intervals.

The functions below the class are the steps of those methods. Other packages put them together in their own ways, for
instance with a device in place of `host_outputs`. "Encoded" values are in the units that the networks work in.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError, warn
from encogpy.nn.activations import Activation
from encogpy.nn.calibration import Calibration, digest_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.derived import derived_values
from encogpy.nn.exposures import at_exposures, from_rates
from encogpy.nn.intervals import Predicted, interval_ends, quantiles_at, recalibrated
from encogpy.nn.novelty import Drift, raised
from encogpy.nn.preprocessor import Preprocessor, encoded_for
from encogpy.nn.stacked import Stack, StackedModel, gains_by_stacking, plain_outputs
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, Integers, as_inputs, require_finite, row_blocks
from encogpy.support.attributes import Guarded
from encogpy.support.checks import one_of, real_number
from encogpy.support.portable import Portable
from encogpy.support.spelling import call_or_flag

# Of fresh rows, a few always lie just outside the training range. Python warns beyond this fraction of it.
_RANGE_MARGIN = 0.1
# Beside the products for more rows than this, arranging the weights takes little time.
_ROWS_THAT_REPAY_STACKING = 2000
_OF_TABLE_MODELS = ("score", "importance", "partial_dependence", "explain", "refit", "scores", "report", "suggest")


class Predictor(ABC, Guarded, Portable):
    """A network, or several that predict together."""

    _calibration: Calibration | None = None

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """The neurons in each layer, input first."""

    @property
    @abstractmethod
    def activations(self) -> tuple[Activation, ...]:
        """The activation of each hidden layer, and last the output's."""

    @property
    @abstractmethod
    def encoding(self) -> Preprocessor | None:
        """How columns become inputs and outputs. None means that they are used as they stand."""

    @abstractmethod
    def copy(self) -> "Predictor":
        """Return a model of the same kind, with its own copy of the weights."""

    @abstractmethod
    def _stacks(self) -> list[Stack]:
        """The networks by topology, with weights that are known to be finite and must only be read."""

    @abstractmethod
    def _topologies(self) -> list[Topology]:
        """That of each stack, found without a look at the weights."""

    @abstractmethod
    def _revisions(self) -> list[object]:
        """For each network, a token that differs after any change of its weights."""

    def _chosen_threshold(self) -> float | None:
        """The threshold that `threshold="f1"` stands for."""
        return None

    def _with_calibration_of(self, other: "Predictor") -> Self:
        self._calibration = other._calibration
        return self

    # Hidden from type checkers, which would otherwise allow every name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _OF_TABLE_MODELS and not hasattr(type(self), name):
                raise AttributeError(
                    f"A plain {type(self).__name__} has no {name}: that belongs to a TableModel, which `fit` returns. "
                    f"Use encogpy.TableModel(net).{name}."
                )
            return object.__getattribute__(self, name)

    def predict(self, x: Any) -> Floats:
        """Return the model's outputs, computed on the host in float64.

        Parameters
        ----------
        x : array or DataFrame
            Rows by inputs. With an encoding, these are the original columns, which a DataFrame gives by name.
            A recurrent network takes the rows in order, and starts every call from its stored context.

        Returns
        -------
        ndarray
            Rows by outputs. With an encoding they are in the targets' own units, or are class probabilities.

        Raises
        ------
        DataError
            If `x` does not suit the model, or a weight or an output is not finite.

        Examples
        --------
        >>> eg.FlatNetwork([2, 1], weights=[1, 2, 10]).predict([[1, 1], [0, 3]]).tolist()
        [[13.0], [16.0]]
        """
        # Lazy rows are encoded once for each check too, which is slight only beside the work of an encoder's networks.
        inputs = encode_inputs(self, x, lazily=any(topology.encoder for topology in self._topologies()))
        warn_if_out_of_range(self, inputs)
        return predict_encoded(self, inputs, exposures_of(self, x))

    def predict_labels(self, x: Any, threshold: float | str | None = None) -> NDArray[Any]:
        """Return each row's class.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.
        threshold : float or "f1", optional
            For two classes or several labels: the probability from which a row is called positive. "f1" is the one
            that `fit` chose for two classes.
            By default the largest output wins, and a lone output means 1 above 0.5.

        Returns
        -------
        ndarray
            The labels if the model has an encoding, and otherwise the classes' indices. A multi-label model gives rows
            by targets of 0 and 1.

        Raises
        ------
        OptionError
            If the model predicts numbers, or cannot use the threshold.
        """
        least = resolve_threshold(self, threshold)
        encoding = self.encoding
        if encoding and encoding.is_multilabel:
            return yes_or_no(self.predict(x), least)
        if encoding and encoding.classes is None:
            raise OptionError("This model predicts numbers, not classes. Use predict.")
        indices = labels_of(self.predict(x), positive_output(self), least)
        return indices if encoding is None or encoding.classes is None else encoding.classes[indices]

    @np.errstate(all="ignore")
    def jacobian(self, x: Any) -> Floats:
        """Return the exact derivatives of `predict` by the numeric inputs.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.

        Returns
        -------
        ndarray
            Rows by outputs by inputs. With an encoding they are in the table's own units, and
            `encoding.numeric_inputs` names the last axis.

        Raises
        ------
        OptionError
            If the network is recurrent.
        DataError
            If `x` does not suit the model, or a derivative overflows.
        """
        if is_recurrent(self):
            raise OptionError("A network with context layers has no Jacobian for one row: earlier rows act on it too.")
        inputs = encode_inputs(self, x)
        jacobian = _stacked(self, len(inputs)).jacobian(inputs)
        if encoding := self.encoding:
            jacobian = encoding.derivatives_by_columns(jacobian, inputs) * output_slopes(self, x, inputs)[..., None]
        flat = jacobian.reshape(len(jacobian), jacobian.shape[1] * jacobian.shape[2])
        require_finite(flat, "The network overflows: its Jacobian", "Scale the inputs down")
        return jacobian

    def predict_interval(self, x: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the ends between which each target lies with a given probability.

        That holds on average over rows like the held-out ones of `fit` or `calibrate`, and for each target by itself.
        From the effort "good" on, the width depends on the row.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.
        level : float
            The probability, between 0 and 1.

        Returns
        -------
        low, high : ndarray
            Each is rows by targets.

        Raises
        ------
        OptionError
            If the model is a classifier, or has too few held-out residuals for its present weights.
        """
        return interval_ends(current_calibration(self), self._predict_with_spread(x), level)

    def predict_quantiles(self, x: Any, levels: float | Sequence[float] = (0.1, 0.5, 0.9)) -> Floats:
        """Return the values that each target stays at or under with given probabilities.

        They never cross. The level 0.5 gives the median, which for a skewed target is not what `predict` gives.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.
        levels : float or sequence of float
            The probabilities, each between 0 and 1.

        Returns
        -------
        ndarray
            Rows by levels. For several targets, rows by targets by levels.

        Raises
        ------
        OptionError
            If the model is a classifier, or has too few held-out residuals for its present weights.
        """
        return quantiles_at(current_calibration(self), self._predict_with_spread(x), levels)

    def _predict_with_spread(self, x: Any) -> Predicted:
        inputs = encode_inputs(self, x)
        warn_if_out_of_range(self, inputs)
        mean, spread = host_outputs(self, inputs, with_spread=True)
        decode_outputs(self, mean)  # It refuses a prediction that overflows.
        return Predicted(self.encoding, inputs, mean, spread, exposures_of(self, x))

    def calibrate(self, data: Any) -> None:
        """Base `predict_interval` and `predict_quantiles` on rows that the model was not trained on.

        Parameters
        ----------
        data : Dataset or DataFrame
            The rows, with their targets. A DataFrame needs a model with an encoding.

        Raises
        ------
        OptionError
            If the model is a classifier.
        DataError
            If the rows do not suit the model.
        """
        _require_regression(self)
        if not isinstance(data, Dataset):
            if self.encoding is None:
                raise OptionError(f"Expected a Dataset, not a {type(data).__name__}. Use Dataset(x, y).")
            data = self.encoding.dataset(data)
        data = encoded_for(self.encoding, data)
        x = check_encoded(self, data.x)
        y = data.y.reshape(len(data), -1)
        if y.shape[1] != self.sizes[-1]:
            layers = "-".join(map(str, self.sizes))
            raise DataError(f"y has {y.shape[1]} columns, but the {layers} network has {self.sizes[-1]} outputs.")
        mean, spread = host_outputs(self, x, with_spread=True)
        predicted = Predicted(self.encoding, x, finite_outputs(mean), spread, exposures_of(self, data))
        y, row_weights = from_rates(y, data.sample_weight, predicted.exposures)
        self._calibration = recalibrated(self._calibration, predicted, y, row_weights, _finite_weights(self))


def stacks_of(model: Predictor) -> list[Stack]:
    """The model's networks by topology. Their weights are finite, and must only be read."""
    return model._stacks()


def padded(vectors: Sequence[Floats]) -> Floats:
    """The vectors as the rows of one array. Those shorter than the longest end in zeros."""
    rows = np.zeros((len(vectors), max(map(len, vectors))))
    for row, vector in zip(rows, vectors, strict=True):
        row[: len(vector)] = vector
    return rows


def _finite_weights(model: Predictor) -> Floats:
    return padded([member for stack in model._stacks() for member in stack.weights])


def has_weights(model: Predictor, digest: bytes) -> bool:
    """Whether the model's present weights are those of this digest."""
    try:
        return digest == _current_digest(model)
    except DataError:  # They are no longer finite.
        return False


def _current_digest(model: Predictor) -> bytes:
    """The hash of the weights, which is taken again only after they have changed."""
    kept = derived_values(model, model._revisions())
    if digest_of not in kept:
        kept[digest_of] = digest_of(_finite_weights(model))
    digest: bytes = kept[digest_of]
    return digest


def is_recurrent(model: Predictor) -> bool:
    """Whether any of the networks has context layers, so that earlier rows act on later ones."""
    return any(topology.is_recurrent for topology in model._topologies())


def encode_inputs(model: Predictor, x: Any, *, check: bool = True, lazily: bool = False) -> Floats:
    """The user's rows as the networks take them. Without `check`, their values are left for an engine to check."""
    inputs = model.encoding.encode_inputs(x, lazily=lazily) if model.encoding else x
    return check_encoded(model, inputs) if check else as_inputs(inputs, model.sizes[0])


def check_encoded(model: Predictor, x: Any) -> Floats:
    """Rows that are encoded already, once their shape and their values are known to suit the networks."""
    inputs = as_inputs(x, model.sizes[0])
    require_finite(inputs, "x", allow_gaps=all(topology.takes_missing_values for topology in model._topologies()))
    return inputs


def warn_if_out_of_range(model: Predictor, inputs: Floats) -> None:
    """Warn of encoded rows that lie well outside the training range."""
    if model.encoding and (note := model.encoding.range_note(inputs, _RANGE_MARGIN)):
        warn(note)


def host_outputs(model: Predictor, inputs: Floats, *, with_spread: bool = False) -> tuple[Floats, Floats]:
    """The members' mean and standard deviation for encoded rows, in encoded units and computed in float64."""
    first, *others = model._topologies()
    if not (others or first.encoder) and not gains_by_stacking(stack := model._stacks()[0]):
        mean, spread = plain_outputs(stack, inputs, with_spread=with_spread)
    else:
        mean, spread = _stacked(model, len(inputs)).outputs(inputs, with_spread=with_spread)
    return with_trend(model, inputs, mean), spread


def continued_trend(model: Predictor) -> Drift | None:
    """How the model goes on after the last training date, if `fit` found that it does for the present weights."""
    calibration = model._calibration
    if calibration and calibration.drift and calibration.drift.moves.any() and has_weights(model, calibration.digest):
        return calibration.drift
    return None


def with_trend(model: Predictor, inputs: Floats, outputs: Floats) -> Floats:
    """The networks' mean outputs for encoded rows, with the trend that goes on after the last training date."""
    if not (len(outputs) and model.encoding and (drift := continued_trend(model))):
        return outputs
    rise = np.concatenate([drift.rise(inputs[rows]) for rows in row_blocks(0, len(outputs), model.sizes[0])])
    return raised(outputs, rise, has_log_link=model.encoding.has_log_link)


def _stacked(model: Predictor, rows: int) -> StackedModel:
    """The networks, arranged for this many rows. That copy of the weights is kept only where it saves much."""
    kept = derived_values(model, model._revisions())
    stacked: StackedModel = kept.get(StackedModel) or StackedModel(model._stacks())
    if rows <= _ROWS_THAT_REPAY_STACKING:
        kept[StackedModel] = stacked
    return stacked


def decode_outputs(model: Predictor, outputs: Floats) -> Floats:
    """What encoded outputs predict, in the user's units."""
    return finite_outputs(model.encoding.decode_outputs(outputs) if model.encoding else outputs)


@np.errstate(all="ignore")
def decode_spread(model: Predictor, mean: Floats, spread: Floats) -> Floats:
    """An encoded spread around an encoded mean, in the user's units."""
    return finite_outputs(spread * np.abs(model.encoding.output_slopes(mean)) if model.encoding else spread)


def output_slopes(model: Predictor, x: Any, inputs: Floats) -> Floats:
    """The derivatives of the predictions for the user's rows by the encoded outputs. It needs an encoding."""
    assert model.encoding
    slopes = at_exposures(model.encoding.output_slopes(host_outputs(model, inputs)[0]), exposures_of(model, x))
    return with_trend(model, inputs, slopes) if model.encoding.has_log_link else slopes


def exposures_of(model: Predictor, x: Any) -> Floats | None:
    """What the outputs for the user's rows are multiplied by, if the model has an exposure."""
    return model.encoding.exposures_in(x) if model.encoding else None


def predict_encoded(model: Predictor, inputs: Floats, exposures: Floats | None = None) -> Floats:
    """`predict`, for rows that are encoded already. Without `exposures`, each has the mean one."""
    return decode_outputs(model, at_exposures(host_outputs(model, inputs)[0], exposures))


def finite_outputs(outputs: Floats) -> Floats:
    """The same outputs, which are refused if one has overflowed."""
    require_finite(outputs, "The network overflows: its output", "Scale the inputs down")
    return outputs


def positive_output(model: Predictor) -> int:
    """Of two classes, the index of the one that thresholds and scores speak of."""
    return 1 if model.encoding is None or model.encoding.positive_index is None else model.encoding.positive_index


def chosen_threshold(model: Predictor) -> float | None:
    """The threshold that `fit` chose, if it did so for the present weights."""
    return model._chosen_threshold()


def resolve_threshold(model: Predictor, threshold: float | str | None) -> float | None:
    """The user's `threshold` as a probability."""
    if threshold is None:
        return None
    has_two_classes = model.encoding.positive_index is not None if model.encoding else model.sizes[-1] <= 2
    is_for_labels = model.encoding is not None and model.encoding.is_multilabel and not isinstance(threshold, str)
    if not (has_two_classes or is_for_labels):
        raise OptionError("A threshold is for a classifier of two classes. A multi-label model takes a number.")
    if not isinstance(threshold, str):
        return real_number("A threshold", threshold, at_least=0, at_most=1)
    one_of("threshold", threshold, ["f1"])
    if (chosen := chosen_threshold(model)) is None:
        raise OptionError(
            "This model has no threshold for its present weights: `fit` chooses it on held-out rows, and more "
            "training outdates it. Give a number, or use refit."
        )
    return chosen


def labels_of(outputs: Floats, positive: int = 1, threshold: float | None = None) -> Integers:
    """Each row's class, as an index."""
    if threshold is not None:
        return np.where(outputs[:, min(positive, outputs.shape[1] - 1)] >= threshold, positive, 1 - positive)
    labels: Integers = outputs.argmax(axis=1) if outputs.shape[1] > 1 else (outputs[:, 0] > 0.5).astype(np.intp)
    return labels


def yes_or_no(probabilities: Floats, threshold: float | None = None) -> Integers:
    """A multi-label model's answers, as 0 and 1."""
    return (probabilities > 0.5 if threshold is None else probabilities >= threshold).astype(np.intp)


def gives_probabilities(model: Predictor) -> bool:
    """Whether the outputs are those of classes, or of yes-or-no targets."""
    return model.activations[-1].name == "softmax" or bool(model.encoding and model.encoding.is_multilabel)


def stored_calibration(model: Predictor) -> Calibration | None:
    """The model's held-out residuals, which may be those of earlier weights."""
    return model._calibration


def store_calibration(model: Predictor, calibration: Calibration | None) -> None:
    """Give the model held-out residuals for its intervals."""
    model._calibration = calibration


def current_calibration(model: Predictor) -> Calibration:
    """The held-out residuals of a regression's present weights, without which it has no intervals or quantiles."""
    _require_regression(model)
    if (calibration := model._calibration) and calibration.digest == _current_digest(model):
        return calibration
    raise OptionError(
        "Intervals and quantiles need held-out residuals, and this model has none for its present weights: `fit` "
        "stores them, and more training outdates them. Give it rows that it was not trained on, with "
        f"{call_or_flag('model.calibrate(data)', 'calibration')}."
    )


def _require_regression(model: Predictor) -> None:
    if gives_probabilities(model):
        raise OptionError(
            "Intervals and quantiles are for regression, and this is a classifier. Use its probabilities."
        )
