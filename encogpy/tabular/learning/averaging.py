"""How much less a model errs than the single folds' networks that its held-out residuals come from."""

import numpy as np

from encogpy.nn.exposures import at_exposures
from encogpy.nn.intervals import Located
from encogpy.nn.predictor import host_outputs
from encogpy.nn.shape import Shape
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.trained import Trained

_COMPARED_ROWS = 400
# In deviations squared. Rows with outliers would decide both means alone.
_GREATEST_SQUARE = 10.0
_MOST_GAIN = 0.5
# Networks that pass through their rows err mostly by what they do between them, so they have more to gain.
_MOST_GAIN_OF_CLOSE_FITS = 0.75


def gain_of_averaging(trained: Trained, rows: Integers, located: Located, residuals: Floats) -> Floats | float:
    """Return the factor on each target's residuals: the folds' mean errs less by the variance between them.

    That is measured among the folds that trained on a row. They agree more than on new rows, so this errs wide.
    Close fits agree wholly there, so they are compared beside the rows.
    """
    problem = trained.problem
    few = slice(_COMPARED_ROWS)
    rows = rows[few]
    if trained.fits_closely:
        return _gain_of_close_fits(outputs_beside(trained, rows, located.shape), (residuals * located.deviations)[few])
    folds = np.unique([pick.fold for pick in trained.picks])
    has_trained = ~problem.split.held_out[folds][:, rows]
    if has_trained.sum(axis=0).min() < 2:
        return 1.0
    exposures = None if problem.exposures is None else problem.exposures[rows]
    outputs = at_exposures(_outputs_by_fold(trained, problem.data.x[rows])[folds], exposures)
    scaled = located.shape.powers.forward(outputs) / located.deviations[few]
    between = np.var(scaled, axis=0, ddof=1, where=has_trained[..., None]) * (1 - 1 / len(folds))
    total = np.ma.masked_invalid(np.minimum(np.square(residuals[few]), _GREATEST_SQUARE))
    between = np.ma.array(np.minimum(between, _GREATEST_SQUARE), mask=total.mask)
    proportion = np.ma.filled(between.mean(axis=0) / np.maximum(total.mean(axis=0), 1e-12), 0)
    return np.asarray(np.sqrt(1 - np.minimum(proportion, _MOST_GAIN)))


def outputs_beside(trained: Trained, rows: Integers, shape: Shape) -> Floats:
    """Members by rows by targets, on the working scale, at a point beside each row that none has trained on.

    Close fits agree on their training rows. The point is the nearest other row, mirrored in this one.
    """
    x = trained.problem.data.x.astype(np.float64)
    distances = np.sum(x**2, axis=1) - 2 * x[rows] @ x.T
    distances[np.arange(len(rows)), rows] = np.inf
    steps = (x[rows] - x[distances.argmin(axis=1)]) * ~trained.problem.encoding.indicators
    points = np.clip(x[rows] + steps, x.min(axis=0), x.max(axis=0))
    return shape.powers.forward(np.array([host_outputs(net, points)[0] for net in trained.nets]))


def _gain_of_close_fits(outputs: Floats, errors: Floats) -> Floats:
    # Medians, since a few rows at the edges have most of the error.
    between = np.median(np.abs(outputs - outputs.mean(axis=0)), axis=(0, 1))
    total = np.nanmedian(np.where(np.isnan(errors).all(axis=0), np.inf, np.abs(errors)), axis=0)
    proportion = np.square(between / np.maximum(total, 1e-12))
    return np.asarray(np.sqrt(1 - np.minimum(proportion, _MOST_GAIN_OF_CLOSE_FITS)))


def _outputs_by_fold(trained: Trained, x: Floats) -> Floats:
    """Folds by rows by targets: the mixture of each fold's networks."""
    outputs = np.zeros((len(trained.problem.split.held_out), len(x), trained.nets[0].sizes[-1]))
    for net, pick in zip(trained.nets, trained.picks, strict=True):
        outputs[pick.fold] += pick.weight * host_outputs(net, x)[0]
    return outputs
