"""The calibration of a fitted model: its held-out residuals, and what scales them from row to row."""

from dataclasses import replace

import numpy as np

from encogpy.nn.calibration import MOST_RESIDUALS, Calibration, Sample, digest_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, weights_of
from encogpy.nn.intervals import Located, Predicted, locate
from encogpy.nn.losses.elementwise import LogDeviation, SquaredError
from encogpy.nn.novelty import Unknowns
from encogpy.nn.shape import Shape
from encogpy.nn.spread import Head, Spread
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.averaging import gain_of_averaging, outputs_beside
from encogpy.tabular.learning.drift import LaterRows, measure_drift
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.shapes import fit_shape
from encogpy.tabular.learning.side_networks import SideTemplate, train_side_networks
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.learning.unknowns import measure_unknowns

_SPREAD = SideTemplate((16,), LogDeviation(), steps=500, learning_rate=0.02, l1=3e-4)
_CORRECTIONS = replace(_SPREAD, loss=SquaredError())
# Fewer residuals cannot show where the errors are large.
_LEAST_ROWS = 50
# A close fit's residuals span orders of magnitude, and heads that learn them from fewer are mostly noise.
_LEAST_ROWS_OF_CLOSE_FITS = 200
_MOST_FOLDS = 6
# In mean sizes of the residuals. Neither an outlier nor an exact fit may take over a head's loss.
_LEAST_SIZE, _GREATEST_SIZE = 0.01, 10.0
# So many held-out rows with an unknown value show by themselves what that costs.
_ROWS_THAT_SHOW = 30
# Added variances are matched to the residuals at this level, where a normal deviate has this size.
_MATCHED_LEVEL, _NORMAL_SIZE = 0.9, 1.645


def calibration_of(model: Model, trained: Trained, runner: Runner, later: LaterRows | None = None) -> Calibration:
    """Return what a model's intervals and quantiles rest on.

    Parameters
    ----------
    model : Model
        The networks that `trained` has assembled.
    trained : Trained
        Their problem, and their held-out outputs.
    runner : Runner
        Trains the heads, which "quick" does without.
    later : LaterRows, optional
        After a split by time, with rows that are numbered as in `trained`.
    """
    held_out = _HeldOut(trained, runner)
    predicted, y, weights = held_out.predicted, held_out.y, held_out.weights
    spread, located = held_out.fit_spread(held_out.fit_centers())
    residuals = located.residuals(predicted, y)
    gain = gain_of_averaging(trained, held_out.rows, located, residuals) if spread else 1.0
    # An added variance is that of a normal deviate, and the residuals' deviations are only known up to a factor.
    factors = np.square(_NORMAL_SIZE / np.maximum(_matched_sizes(gain * residuals, weights), 1e-12))

    unknowns = held_out.with_shown_variances(measure_unknowns(trained), located, residuals)
    unknowns = replace(unknowns, variances=factors * unknowns.variances)
    located = located.widened(predicted, unknowns.columns_in(predicted.inputs) @ unknowns.variances)
    calibration = Calibration(y, weights, digest_of(weights_of(model)), spread, located.shape, unknowns=unknowns)
    chances = np.where(np.isnan(y), np.nan, located.chances)
    calibration = calibration.with_rows(gain * located.residuals(predicted, y), weights, chances)

    drift = measure_drift(trained, runner)
    unexplained = _unexplained_variances(calibration, trained, later, factors) if later else drift.unexplained
    drift = replace(drift, growth=factors * drift.growth, unexplained=factors * unexplained)
    return replace(calibration, drift=drift if len(drift.inputs) or unexplained.any() else None)


def _predicted(trained: Trained, rows: Integers, outputs: Floats) -> Predicted:
    problem = trained.problem
    exposures = None if problem.exposures is None else problem.exposures[rows]
    return Predicted(problem.encoding, problem.data.x[rows], outputs, np.zeros(outputs.shape), exposures)


def _matched_sizes(residuals: Floats, weights: Floats) -> Floats:
    return np.array([Sample(np.abs(values), weights).quantiles(np.array(_MATCHED_LEVEL)) for values in residuals.T])


def _in_sums(located: Located, predicted: Predicted) -> Floats:
    """The deviations in the units of the networks' sums."""
    slopes = located.shape.powers.slopes(predicted.center) * predicted.link_slopes
    return np.asarray(located.deviations / np.maximum(slopes, 1e-12))


def _unexplained_variances(calibration: Calibration, trained: Trained, later: LaterRows, factors: Floats) -> Floats:
    """The least variance that, with what the drift allowed for, lets intervals hold their level on the later rows."""
    problem, encoding = trained.problem, trained.problem.encoding
    predicted = _predicted(trained, later.rows, later.outputs)
    located = locate(calibration, predicted)
    residuals = located.residuals(predicted, encoding.scale_targets(problem.truth[later.rows]))
    needed = np.square(_in_sums(located, predicted)) * (np.square(residuals / _NORMAL_SIZE) - 1 / factors)
    needed -= later.variances
    weights = problem.relative_weights(later.rows)
    samples = [Sample(values[weights > 0], weights[weights > 0]) for values in needed.T]
    # A shortfall within chance is no sign of change.
    errors = [np.sqrt(_MATCHED_LEVEL * (1 - _MATCHED_LEVEL) / max(sample.rows, 1)) for sample in samples]
    found = [sample.quantiles(_MATCHED_LEVEL - error) for sample, error in zip(samples, errors, strict=True)]
    return np.maximum(found, 0)


class _HeldOut:
    """A sample of a model's held-out rows, on which the heads are trained and cross-validated."""

    def __init__(self, trained: Trained, runner: Runner) -> None:
        self._problem = problem = trained.problem
        self._trained, self._runner = trained, runner
        outputs, rows = trained.held_out_outputs()
        some = np.random.default_rng(0).permutation(np.flatnonzero(problem.relative_weights(rows)))[:MOST_RESIDUALS]
        self.rows = rows[some]
        self.predicted = _predicted(trained, self.rows, outputs[some])
        self.y = problem.encoding.scale_targets(problem.truth[self.rows])
        self.weights = problem.relative_weights(self.rows)
        self._has_heads = problem.settings.effort != "quick"
        self._least_rows = _LEAST_ROWS_OF_CLOSE_FITS if trained.fits_closely else _LEAST_ROWS

    def fit_centers(self) -> Located:
        """Fit the shape. Where a centre is not simply the prediction, a head corrects it by the inputs."""
        problem, center = self._problem, self.predicted.center
        truth = problem.truth[self.rows]
        shape = fit_shape(problem.encoding, truth, center, self.weights, noise_may_vary=self._has_heads)
        located = self._located(shape, None)
        has_atom = ~np.isnan(shape.atoms)
        is_shifted = np.asarray(shape.shifts.any(axis=0))
        is_shifted[problem.encoding.logarithmic_targets] = True
        if not (self._has_heads and (is_shifted | has_atom).any()):
            return located
        at_atoms = np.where(np.isnan(truth), np.nan, truth == shape.atoms)
        misses = np.hstack([located.residuals(self.predicted, self.y), at_atoms - located.chances])
        sizes = _mean_sizes(misses) * np.append(is_shifted, has_atom)
        scaled = np.clip(misses / np.where(sizes, sizes, np.inf), -_GREATEST_SIZE, _GREATEST_SIZE)
        head, outputs = self._train(_CORRECTIONS, scaled, sizes)
        return self._located(replace(shape, head=head), sizes * outputs) if outputs.any() else located

    def _located(self, shape: Shape, corrections: Floats | None) -> Located:
        centers, chances = shape.locate(self.predicted.center, corrections)
        return Located(shape, centers, np.ones(centers.shape), chances)

    def fit_spread(self, located: Located) -> tuple[Spread | None, Located]:
        """Learn the size of the residuals at each row."""
        if not self._has_heads:
            return None, located
        residuals = located.residuals(self.predicted, self.y)
        sizes = _mean_sizes(residuals)
        head, logarithms = self._train(_SPREAD, np.clip(np.abs(residuals) / sizes, _LEAST_SIZE, _GREATEST_SIZE), sizes)
        spread = Spread(head.topology, head.weights, head.ends, sizes)
        deviations = sizes * np.exp(logarithms)
        if self._trained.fits_closely and len(self.rows) < self._least_rows:
            # With no head, a new row is widened by the members' disagreement alone, and so these rows must be.
            deviations = np.maximum(deviations, outputs_beside(self._trained, self.rows, located.shape).std(axis=0))
        return spread, located._replace(deviations=deviations)

    def _train(self, template: SideTemplate, y: Floats, sizes: Floats) -> tuple[Head, Floats]:
        """Return a head, and each row's outputs by the member that held it out. They are 0 in a row with no target."""
        problem, center = self._problem, self.predicted.center
        used = ~np.isnan(y).all(axis=1)
        x = np.hstack([self.predicted.inputs, center])[used]
        data = Dataset(x, y[used], sample_weight=self.weights[used], allow_gaps=True)
        folds = np.unique(problem.split.parts[self.rows[used]], return_inverse=True)[1] % _MOST_FOLDS
        template = template if len(data) >= self._least_rows and folds.any() else replace(template, steps=0)
        indicators = np.append(problem.encoding.indicators, np.zeros(center.shape[1], np.bool_))
        rows = TrainingSet(data, indicators, problem.settings.seed)
        outputs = np.zeros(y.shape)
        nets, outputs[used] = train_side_networks(template, rows, folds, int(folds.max()) + 1, self._runner)
        return Head(nets.topology, weights_of(nets), np.hstack([_ends(problem.data.x), _ends(center)]), sizes), outputs

    def with_shown_variances(self, unknowns: Unknowns, located: Located, residuals: Floats) -> Unknowns:
        """Where enough of these rows have an unknown value, take only what their deviations still fall short by."""
        squares = np.ma.masked_invalid(np.minimum(np.square(residuals), np.nanquantile(np.square(residuals), 0.999)))
        excess = np.square(_in_sums(located, self.predicted)) * (squares - squares.mean(axis=0))
        variances = unknowns.variances.copy()
        for column, rows in enumerate(unknowns.columns_in(self.predicted.inputs).T):
            if (count := rows.sum()) >= _ROWS_THAT_SHOW:
                shown = excess[rows].mean(axis=0) - excess[rows].std(axis=0) / np.sqrt(count)
                variances[column] = np.maximum(shown.filled(0), 0)
        return replace(unknowns, variances=variances)


def _mean_sizes(values: Floats) -> Floats:
    return np.asarray(np.maximum(np.ma.masked_invalid(np.abs(values)).mean(axis=0).filled(1), 1e-12))


def _ends(values: Floats) -> Floats:
    """The least and the greatest value of each column."""
    return np.nan_to_num(np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64))
