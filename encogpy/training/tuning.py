"""`encogpy tune`: which engine and tiling train a network fastest on a device, among those that are right."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from encogpy.engines.select import engines_for, sample_of, settings_of
from encogpy.engines.tuned import Winner, as_stored, file_of, pinned, winners_on
from encogpy.errors import EncogError, EncogWarning, OpenCLError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.methods.rules import Backprop
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of, weights_of
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.timing import ENDLESS, iteration_seconds

# Errors over the largest value: of the loss and the gradient, and a wider one for the change of the weights. That
# serves for all three unless the network is smooth, because some of many rows lie within rounding of any kink.
_TOLERANCES = {"float32": (3e-5, 3e-3), "float64": (1e-11, 1e-9), "half": (1e-2, 3e-2)}
_SMOOTH = {"linear", "tanh", "sigmoid", "softmax", "softplus", "gelu", "silu"}
# The most tilings of an engine that are tried.
_MOST_TILINGS = 6
# None is, if the engine is this many times slower than the fastest.
_HOPELESS = 2.0
# The fastest setting then takes turns with the default, and must win every round by _LEAST_GAIN.
_ROUNDS = 5
_LEAST_GAIN = 1.03
_SECONDS = 0.1


@dataclass(frozen=True)
class Trial:
    """The seconds of an iteration with a setting. They are infinite if there is a `problem`."""

    setting: str
    seconds: float
    problem: str = ""


class Tuner:
    """Tries the settings of one device on one network and its rows."""

    def __init__(self, net: Model, data: Dataset, device: Device, precision: str, batch_size: int | None) -> None:
        self._net, self._data, self._device = net, data, device
        self._precision, self._batch_size = precision, batch_size
        with self._trainer("", "numpy") as exact:
            gradient = exact.evaluate()[1]
            # An iteration should move the weights far beyond their rounding, but not to where errors grow.
            steps = len(data) / (batch_size or len(data))
            self._rate = 0.01 * max(np.abs(weights_of(net)).max(), 0.1) / max(np.abs(gradient).max(), 1e-20) / steps
            self._expected = self._answers(exact)

    def _trainer(self, setting: str, device: Device | str | None = None) -> EnsembleTrainer:
        with pinned(setting), warnings.catch_warnings(action="ignore", category=EncogWarning):
            return EnsembleTrainer(
                members_of(self._net.copy()),
                self._data,
                device=device or self._device,
                precision=self._precision,
                batch_size=self._batch_size,
                method=Backprop(0, 0),
                seed=0,
                expected_iterations=ENDLESS,
            )

    def _answers(self, trainer: EnsembleTrainer) -> list[Floats]:
        """The loss, the gradient and an iteration's change of the weights. Later iterations change nothing."""
        loss, gradient = trainer.evaluate()
        trainer.learning_rate = self._rate
        trainer.iterate()
        trainer.learning_rate = 0
        return [loss, gradient, weights_of(trainer._model) - weights_of(self._net)]

    def _is_right(self, trainer: EnsembleTrainer) -> bool:
        narrow, wide = _TOLERANCES[trainer.precision]
        narrow = narrow if {activation.name for activation in self._net.activations} <= _SMOOTH else wide
        return all(
            np.abs(actual - right).max() <= tolerance * np.abs(right).max()
            for actual, right, tolerance in zip(
                self._answers(trainer), self._expected, (narrow, narrow, wide), strict=True
            )
        )

    def _trial(self, setting: str, precision: str) -> Trial:
        try:
            with self._trainer(setting) as trainer:
                if (trainer._recovery.setting, trainer.precision) != (setting, precision):
                    return Trial(setting, math.inf, f"does not run here in {precision}")
                if not self._is_right(trainer):
                    return Trial(setting, math.inf, "gives wrong answers")
                return Trial(setting, iteration_seconds(trainer, _SECONDS))
        except EncogError as error:
            return Trial(setting, math.inf, str(error).splitlines()[0])

    def winner(self, report: Callable[[Trial], None]) -> Winner:
        """Return the fastest right setting, or the default if none clearly beats it. `report` sees each trial."""
        with self._trainer("") as default:
            job, precision = default._recovery.optimizer.engine.job, default.precision
        trials: dict[str, float] = {}

        def attempt(setting: str) -> None:
            report(trial := self._trial(setting, precision))
            trials[setting] = trial.seconds

        attempt("")
        engines = list(filter(None, (settings_of(kind, self._device, job) for kind in engines_for(self._device))))
        for usual, *_ in engines:
            attempt(usual)
        for usual, *tilings in engines:
            if trials[usual] <= _HOPELESS * min(trials.values()):
                for setting in islice(tilings, _MOST_TILINGS):
                    attempt(setting)

        sample = sample_of(self._device, job)
        fastest = min(trials, key=trials.__getitem__)
        if trials[fastest] == math.inf:
            raise OpenCLError(f"No engine gives right answers on {self._device}. Run `encogpy devices --check`.")
        gain = math.inf if trials[""] == math.inf else self._gain_of(fastest) if fastest else 1
        return Winner(sample, fastest, gain) if gain >= _LEAST_GAIN else Winner(sample, "", 1)

    def _gain_of(self, setting: str) -> float:
        """The least of fresh rounds, because the best of many timings is partly luck."""
        with self._trainer("") as default, self._trainer(setting) as rival:
            return min(
                iteration_seconds(default, _SECONDS) / iteration_seconds(rival, _SECONDS) for _ in range(_ROUNDS)
            )


def require_keepable(device: Device) -> None:
    """Raise OptionError before tuning starts, if its results could not be written."""
    try:
        file_of(device).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OptionError(f"There is nowhere to keep the results: {error}. Set XDG_CACHE_HOME.") from None
    require_writable(file_of(device), OptionError)


def keep(device: Device, winner: Winner) -> None:
    """Store a result, in place of any earlier one for the same job."""
    others = [earlier for earlier in winners_on(device) if earlier.sample != winner.sample]
    with replacing(file_of(device), OptionError) as file:
        file.write(as_stored([*others, winner]))
