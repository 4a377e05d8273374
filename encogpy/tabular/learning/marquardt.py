"""Small tables with little noise, which Levenberg-Marquardt fits far more closely than any recipe with batches.

They are mostly runs of a simulator, with one output or with a curve of hundreds. Physical laws are often products of
powers, so it is also tried on the logarithms of the positive inputs.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from encogpy.methods.catalog import LevenbergMarquardt, ScaledConjugateGradient
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import host_outputs
from encogpy.optim.lm.projection import fit_shallow, operations_per_step
from encogpy.support.arrays import Floats, Integers
from encogpy.tables.columns.column import CATEGORY, NUMBER
from encogpy.tabular.learning.commentary import Say, say_nothing
from encogpy.tabular.learning.folds import Folds, Panel, Plan, plan_cross_judging
from encogpy.tabular.learning.outcome import Outcome
from encogpy.tabular.learning.recipe import Keep, Recipe, Stop, Training
from encogpy.tabular.learning.rules import Pick
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.problem import Problem
from encogpy.training.results import FitResult

_STEPS = 100
_STREAM = 2
# The first width grows with the principal components of the targets, within these bounds.
_LEAST_WIDTH, _GREATEST_FIRST_WIDTH = 16, 48
_UNITS_PER_COMPONENT = 2
# The multiplications of one step. At "good", a network then takes about a second at most.
_MOST_WORK = {"good": 1.5e8, "best": 1.5e9}
# These are held-out losses of the recipes, as proportions of the targets' variance. Above the first the table is
# noisy, unless the rows are so few that the recipes may have missed a smooth law. Under the last it is nearly exact.
_MOST_LOSS, _MOST_LOSS_OF_FEW_ROWS, _NEARLY_EXACT = 0.05, 0.3, 0.01
_FEW_ROWS = 500
# So many held-out rows choose the width and the form of the inputs.
_JUDGING_ROWS = 50
# These are ratios of losses. It is worth going on with a close loser, but a single kind of network must win clearly.
_CLOSE, _CLEAR_WIN = 1.2, 0.9
# A width is doubled again if that brought the loss down to this proportion.
_GAIN_BY_WIDTH = 0.5
# Where doubling costs too much, a width must still grow by this factor to be worth a try.
_LEAST_WIDENING = 1.3
# Further training solves for both layers at once, which is slow beyond this many weights.
_MOST_SOLVED_WEIGHTS = 2000
# The settings that this recipe cannot heed.
_FIXING = ("hidden", "activation", "method", "loss", "batch_size", "iterations", "patience", "target_loss", "l2")


class _Shape(NamedTuple):
    """The hidden units, and the inputs that are taken by their logarithms."""

    width: int
    logged: tuple[str, ...]


class _Member(NamedTuple):
    """One fold's network, with its squared error at each row that it held out, and NaN at the others."""

    net: FlatNetwork
    errors: Floats
    l2: float
    result: FitResult


def challenge(trained: Trained, plan: Plan, say: Say) -> Trained:
    """Return Levenberg-Marquardt's networks if they clearly beat the model on its own folds, or else `trained`.

    One fold's rows choose a shape. Only if that comes close there does it get the other folds. Each fold is scored by
    what the other folds alone would have chosen, be it another shape or the recipes.
    """
    problem = trained.problem
    if not _suits(problem):
        return trained
    outputs, rows = trained.held_out_outputs()
    contest = _Contest(_Networks(problem, plan.folds), _squared_errors(problem, rows, outputs))
    if not contest.rival_loss(plan.model.judges) < (_MOST_LOSS if len(problem) > _FEW_ROWS else _MOST_LOSS_OF_FEW_ROWS):
        return trained
    shape = contest.winner(plan.model, say)
    if shape is None:
        return trained
    scored = []
    for panel in plan.scoring:
        if chosen := contest.winner(panel):
            scored += [Pick(contest.networks.outcome(chosen, fold, fold + 1), 0) for fold in panel.folds.tolist()]
        else:
            scored += [pick for pick in trained.scored if pick.fold in panel.folds]
    return contest.networks.trained(shape, scored)


def _suits(problem: Problem) -> bool:
    """Whether a table is a small regression on plain columns, and the user has fixed nothing."""
    settings, encoding = problem.settings, problem.encoding
    return bool(
        encoding.classes is None
        and not encoding.is_multilabel
        and _affordable_width(problem, _LEAST_WIDTH) == _LEAST_WIDTH
        and all(column.kind in (NUMBER, CATEGORY) for column in encoding.input_columns)
        and not (settings.monotonic or settings.l1 or np.isnan(problem.data.x).any())
        and all(getattr(problem.given, name) is None for name in _FIXING)
        # Under a log link it fits the logarithms.
        and not (encoding.has_log_link and (settings.exposure or (problem.data.y <= 0).any()))
    )


def _affordable_width(problem: Problem, wanted: int) -> int:
    """The greatest width up to the wanted one that the effort allows, or 0."""
    (inputs, outputs), most = problem.encoding.widths, _MOST_WORK[problem.settings.effort]
    return sum(operations_per_step(len(problem.data), inputs, width, outputs) <= most for width in range(1, wanted + 1))


def _first_width(problem: Problem) -> int:
    """More units for each principal component that the targets need, to leave a thousandth of their variance."""
    targets = np.nan_to_num(_standardised(problem, problem.data.y))
    variances = np.linalg.svd(targets - targets.mean(axis=0), compute_uv=False) ** 2
    further_components = int(np.sum(np.cumsum(variances) < 0.999 * variances.sum()))
    width = min(_LEAST_WIDTH + _UNITS_PER_COMPONENT * further_components, _GREATEST_FIRST_WIDTH)
    return _affordable_width(problem, width)


def _positive_inputs(problem: Problem) -> tuple[str, ...]:
    """The names of the numeric inputs that have a logarithm."""
    return tuple(decision.column.name for decision in problem.inputs if decision.ends and decision.ends[0] > 0)


def _log_scaling(problem: Problem) -> tuple[Floats, Floats]:
    """The mean and the deviation of each encoded target's logarithm."""
    logarithms = np.log(problem.data.y, dtype=np.float64)
    return np.nanmean(logarithms, axis=0), np.maximum(np.nanstd(logarithms, axis=0), 1e-12)


def _standardised(problem: Problem, values: Floats) -> Floats:
    """Encoded targets or outputs, on the scale that is fitted."""
    if not problem.encoding.has_log_link:
        return values
    center, scale = _log_scaling(problem)
    return np.asarray((np.log(values, dtype=np.float64) - center) / scale)


@np.errstate(all="ignore")
def _squared_errors(problem: Problem, rows: Integers, outputs: Floats) -> Floats:
    """For every row of a problem the mean over its targets, or NaN if it is not among these `rows`."""
    targets, outputs = _standardised(problem, problem.data.y[rows]), _standardised(problem, outputs)
    errors = np.full(len(problem.data), np.nan)
    errors[rows] = np.mean(np.square(outputs - targets), axis=1, where=~np.isnan(targets))
    return errors


class _Networks:
    """A problem's networks of any shape and fold. Each is trained when it is first asked for."""

    def __init__(self, problem: Problem, folds: Folds) -> None:
        self.problem, self.folds = problem, folds
        weights = problem.data.sample_weight
        self.row_weights = np.ones(len(problem.data)) if weights is None else weights / np.float64(weights.max())
        self._variants: dict[tuple[str, ...], Problem] = {}
        self._members: dict[tuple[_Shape, int], _Member] = {}

    def _variant(self, shape: _Shape) -> Problem:
        if shape.logged not in self._variants:
            self._variants[shape.logged] = self.problem.with_plain_inputs(shape.logged)
        return self._variants[shape.logged]

    def member(self, shape: _Shape, fold: int) -> _Member:
        """Return one fold's network."""
        if (shape, fold) not in self._members:
            self._members[shape, fold] = self._train(self._variant(shape), shape.width, fold)
        return self._members[shape, fold]

    def _train(self, problem: Problem, width: int, fold: int) -> _Member:
        data, held_out = problem.data, np.flatnonzero(self.folds.held_out[fold])
        rows = ~self.folds.held_out[fold] & (self.row_weights > 0)
        random = np.random.default_rng([problem.settings.seed, _STREAM, fold])
        x, y, weights = data.x[rows], data.y[rows], self.row_weights[rows]
        fit = fit_shallow(x, _standardised(problem, y), weights, width=width, steps=_STEPS, random=random)
        encoding, (inputs, outputs) = problem.encoding, problem.encoding.widths
        net = FlatNetwork(
            [inputs, width, outputs], activation="tanh", output=encoding.output_activation, seed=0, encoding=encoding
        )
        hidden, output = (layer.matrix(net.weights) for layer in net.topology.layers)
        hidden[:], output[:] = fit.hidden, fit.output
        if encoding.has_log_link:
            # The biases make the mean ratio 1, so that the outputs are means, and not medians.
            output *= _log_scaling(problem)[1][:, None]
            ratios = np.ma.masked_invalid(y / host_outputs(net, x)[0])
            mean_ratios = np.ma.filled(np.ma.average(ratios, 0, weights), 1)
            net.topology.layers[-1].matrix(net.weights)[:, -1] += np.log(mean_ratios)
        errors = _squared_errors(problem, held_out, host_outputs(net, data.x[held_out])[0])
        reason = "converged" if len(fit.losses) < _STEPS else "iterations"
        result = FitResult(float(fit.losses[-1]), None, len(fit.losses), reason, {"loss": fit.losses})
        return _Member(net, errors, 2 * fit.penalty / rows.sum(), result)

    def outcome(self, shape: _Shape, start: int, stop: int) -> Outcome:
        """Return the networks of a range of the folds."""
        data, folds = self._variant(shape).data, self.folds.take(start, stop)
        nets, errors, l2, results = zip(*(self.member(shape, fold) for fold in range(start, stop)), strict=True)
        loss = self.problem.settings.loss
        is_small = len(nets[0].weights) <= _MOST_SOLVED_WEIGHTS and loss is None
        training = Training(LevenbergMarquardt(bayesian=True) if is_small else ScaledConjugateGradient(), loss)
        return Outcome(
            Recipe(_name_of(shape), (shape.width,), "tanh", None, training, Stop(_STEPS, Keep.LAST)),
            data,
            folds,
            list(nets),
            losses=np.mean(errors, axis=1, where=folds.stopping),
            iterations=np.array([result.iterations for result in results]),
            l2=np.array(l2),
            results=list(results),
            failure=None,
            predict=lambda net, x: host_outputs(net, x)[0],
        )

    def trained(self, shape: _Shape, scored: Sequence[Pick] = ()) -> Trained:
        """Return the model of a shape. Unless others are `scored` in its place, its own networks are."""
        outcome = self.outcome(shape, 0, len(self.folds))
        picks = [Pick(outcome, fold) for fold in range(len(self.folds))]
        return Trained(self._variant(shape), outcome.nets, picks, list(scored) or picks, partial(_train_again, shape))


def _name_of(shape: _Shape) -> str:
    return "Levenberg-Marquardt" + (" on logarithms" if shape.logged else "")


def _train_again(shape: _Shape, problem: Problem) -> Trained:
    """Train the winning shape on another problem, in which some of its logged inputs may not be positive."""
    logged = tuple(name for name in _positive_inputs(problem) if name in shape.logged)
    return _Networks(problem, plan_cross_judging(problem).folds).trained(_Shape(shape.width, logged))


class _Contest:
    """The networks against a rival, of which the squared error at each held-out row is known."""

    def __init__(self, networks: _Networks, rival_errors: Floats) -> None:
        self.networks, self._rival_errors = networks, rival_errors
        folds = networks.folds
        is_known = ~np.isnan(rival_errors) & (networks.row_weights > 0)
        # The rows by which each fold judges. A lone fold has only those that also score it.
        self._rows = (folds.stopping if (folds.stopping & is_known).any() else folds.scored) & is_known

    def _mean(self, errors: Sequence[Floats], judges: Integers) -> float:
        """The mean of each judge's errors over its rows. It is infinite if there are none."""
        weights = self._rows[judges] * self.networks.row_weights
        return float(np.average(np.where(weights > 0, errors, 0), weights=weights)) if weights.any() else np.inf

    def rival_loss(self, judges: Integers) -> float:
        """Return the rival's loss on these folds."""
        return self._mean([self._rival_errors] * len(judges), judges)

    def _loss(self, judges: Integers, shape: _Shape) -> float:
        return self._mean([self.networks.member(shape, fold).errors for fold in judges.tolist()], judges)

    def winner(self, panel: Panel, say: Say = say_nothing) -> _Shape | None:
        """Return the shape that beats the rival by a panel's judges, if one does."""
        enough = np.searchsorted(np.cumsum(self._rows[panel.judges].sum(axis=1)), _JUDGING_ROWS) + 1
        judges = panel.judges[:enough]
        shape = self._choose_shape(judges)
        if self._loss(judges, shape) < _CLOSE * self.rival_loss(judges):
            judges = panel.judges
        loss, rival = self._loss(judges, shape), self.rival_loss(judges)
        where = "" if len(judges) == len(panel.judges) else " in a first trial"
        say(f"  {_name_of(shape)} ({shape.width}): held-out loss {loss:.4g}{where}, against {rival:.4g}")
        return shape if loss < _CLEAR_WIN * rival else None

    def _choose_shape(self, judges: Integers) -> _Shape:
        """Take the better form of the inputs, and double the width while that promises a win and pays."""
        problem, loss, rival = self.networks.problem, partial(self._loss, judges), self.rival_loss(judges)
        width = _first_width(problem)
        shape = min((_Shape(width, logged) for logged in dict.fromkeys([(), _positive_inputs(problem)])), key=loss)
        pays = rival < _NEARLY_EXACT or loss(shape) < _CLOSE * rival
        while pays and (width := _affordable_width(problem, 2 * shape.width)) >= _LEAST_WIDENING * shape.width:
            wider = shape._replace(width=width)
            pays = loss(wider) < _GAIN_BY_WIDTH * loss(shape)
            shape = wider if loss(wider) < _CLEAR_WIN * loss(shape) else shape
        return shape
