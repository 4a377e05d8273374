"""What a trainer does for a loss on derivatives: which runs can have one, and its terms one by one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.errors import DataError, OptionError
from encogpy.methods.state import TrainingConfig
from encogpy.nn.activations import needs_row
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.equations.equation import Equation
from encogpy.nn.equations.reference import Jets
from encogpy.nn.equations.terms import Terms, spans_of
from encogpy.nn.features import Feature
from encogpy.support.arrays import Floats, require_finite, row_blocks
from encogpy.support.ranks import Ranks
from encogpy.training.run import Run

# A block of the data's jets has as many rows as one with this many values in a row.
_ROW_VALUES = 1024


def terms_for(
    model: Model, config: TrainingConfig, data: Any, equations: Sequence[Equation], ranks: Ranks
) -> Terms | None:
    """Those of the loss, if it has any on derivatives. Geodesic steps need them too, for their residuals."""
    has_slopes = getattr(data, "dy_dx", None) is not None
    has_derivatives = any(ranks.gathered(has_slopes or bool(equations)))
    if not (has_derivatives or getattr(config.first_method, "geodesic", False)):
        return None
    topology, loss = members_of(model)[0].topology, config.loss
    obstacles: dict[str, object] = {
        "MPI": ranks.size > 1,
        "an encoding": has_derivatives and model.encoding is not None,
        **dict.fromkeys(topology.features, True),
        **{f"the activation {activation}": True for activation in topology.activations if needs_row(activation)},
        "a loss of whole rows": loss.needs_row,
        f"the loss {loss.name}": not loss.graphs(),
        "dropout": np.any(config.dropout),
        "flat_spot": config.flat_spot,
        "Bayesian regularisation": getattr(config.first_method, "bayesian", False),
    }
    if found := [name for name, is_there in obstacles.items() if is_there]:
        asking = Feature.DERIVATIVES.capitalize() if has_derivatives else "Geodesic acceleration"
        raise OptionError(f"{asking} does not go with {found[0]}.")
    return Terms(topology, loss, equations, has_slopes=has_slopes)


def parameters_of(terms: Terms | None, run: Run) -> dict[str, float]:
    """The unknown parameters as they stand."""
    names = list(terms.first_values) if terms else []
    return dict(zip(names, run.weights()[0, -len(names) :].tolist(), strict=False))


def residuals_at(terms: Terms, run: Run, place: int, points: Floats) -> Floats:
    """Rows by the residuals of one equation."""
    examples = Examples(Dataset(*terms.equation_rows(place + 1, points)), run.recovery.topology, terms.loss)
    return run.residuals(examples)[:, : terms.residuals[place].count]


def losses_of(terms: Terms | None, run: Run) -> dict[str, float]:
    """The mean loss of each term."""
    if terms is None:
        run.take_edits()
        return {"data": float(run.mean_loss(run.examples)[0])}
    rows, losses = run.examples.data, dict[str, float]()
    for term, start, stop in spans_of(rows.y):
        if term:
            losses[terms.names[term - 1]] = float(np.mean(residuals_at(terms, run, term - 1, rows.x[start:stop]) ** 2))
            continue
        for block in row_blocks(start, stop, _ROW_VALUES):
            jets = Jets(run.recovery.topology, terms.loss, run.weights()[0], rows.x[block])
            for name, loss in terms.data_losses(rows.y[block], jets.values, len(rows)).items():
                losses[name] = losses.get(name, 0) + loss
    return losses


def drawn_points(terms: Terms, run: Run, place: int, candidates: Floats) -> Floats:
    """As many as the equation has, without repeats."""
    if len(candidates) < (count := len(terms.equations[place].points)):
        raise DataError(
            f"The equation has {count:,} points, so it needs at least as many candidates, not {len(candidates):,}."
        )
    sizes = np.linalg.norm(residuals_at(terms, run, place, candidates), axis=1)
    require_finite(sizes, "The residual of the candidates", "Leave out those at which the equation is singular")
    chances = 1 + sizes / (sizes.mean() or 1)
    random = np.random.default_rng([run.config.seed, run.iteration, place])
    return candidates[random.choice(len(candidates), count, replace=False, p=chances / chances.sum())]
