"""What a network and an ensemble both offer beyond their predictions: derivatives and intervals."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.model.calibration import Calibration, digest_of
from encogpy.model.dataset import Dataset
from encogpy.model.encoding import Encoding, encoded_for
from encogpy.model.topology import Topology
from encogpy.model.twins import reference
from encogpy.support.arrays import Floats, as_inputs, require_finite
from encogpy.support.checks import real_number


class Predictor(ABC):
    # What `encogpy.fit` measured on held-out rows, if it made this model. It is not saved.
    scores: dict[str, Any] | None = None
    _calibration: Calibration | None = None
    _topology: Topology

    @property
    @abstractmethod
    def encoding(self) -> Encoding | None: ...

    @abstractmethod
    def predict(self, x: Any) -> Floats: ...

    @abstractmethod
    def _finite_weights(self) -> Floats:
        """Members by weights."""

    def _encoded(self, x: Any) -> Floats:
        return self._checked(self._shaped(x))

    def _shaped(self, x: Any) -> Floats:
        """Encoded, with values that are still to be checked."""
        return as_inputs(encoding._inputs(x) if (encoding := self.encoding) else x, self._topology.sizes[0])

    def _checked(self, inputs: Floats) -> Floats:
        require_finite(inputs, "x", allow_gaps=self._topology.stage is not None)
        return inputs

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
        jacobian = self.encoding._unscaled_jacobian(jacobian) if self.encoding else jacobian
        flat = jacobian.reshape(len(jacobian), jacobian.shape[1] * jacobian.shape[2])
        require_finite(flat, "The network overflows: its Jacobian", "Scale the inputs down")
        return jacobian

    def predict_interval(self, x: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the low and the high ends, between which a target lies with the probability `level`.

        That holds on average over rows like the held-out ones of `fit` or `calibrate`, and for each target by itself.
        """
        widths = self._half_widths(level)
        predicted = self.predict(x)
        return predicted - widths, predicted + widths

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
        residuals = y - sum(reference.outputs(topology, own, x) for own in weights) / len(weights)
        residuals = self.encoding._unscaled(residuals, is_difference=True) if self.encoding else residuals
        require_finite(residuals, "The network overflows: its error", "Scale the inputs down")
        self._calibration = Calibration.of(residuals, data.sample_weight, weights)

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
