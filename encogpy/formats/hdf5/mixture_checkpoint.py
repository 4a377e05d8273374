"""The checkpoint of a mixture: one for each part, and a summary of them as one run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.methods.state import Best, Stopping, TrainState
from encogpy.nn.predictor import padded
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unreadable


def common_stopping(parts: Sequence[tuple[Stopping, int]]) -> Stopping:
    """From each part's criteria and iteration. An unfinished run lacks what its furthest part lacks."""
    lacking = [stopping.last_iteration - done for stopping, done in parts if stopping.last_iteration is not None]
    if not lacking:
        return parts[0][0]
    unfinished = next(stopping for stopping, _ in parts if stopping.last_iteration is not None)
    return replace(unfinished, last_iteration=max(done for _, done in parts) + min(lacking))


def best_weights(parts: Sequence[Checkpoint]) -> Floats:
    """Members by weights: the best so far where a run keeps them, and otherwise the present ones."""
    return padded([member for part in parts for member in (part.best or part.state).weights])


def join_checkpoints(parts: Sequence[Checkpoint]) -> Checkpoint:
    """The summary has an entry for every member. Only the `parts` have their own options and their methods' memory."""
    first = parts[0]
    if len({(part.rows, part.fingerprint, part.member_weights is None) for part in parts}) > 1:
        raise Unreadable("the parts of its mixture were trained on different rows")
    weights = padded([member for part in parts for member in part.state.weights])
    row_weights = [part.member_weights for part in parts if part.member_weights is not None]
    best_iterations = [part.best.iteration for part in parts if part.best]
    return replace(
        first,
        state=TrainState(weights, {}, np.concatenate([part.state.counters for part in parts])),
        member_weights=np.vstack(row_weights) if row_weights else None,
        best=Best(best_weights(parts), np.concatenate(best_iterations)) if len(best_iterations) == len(parts) else None,
        stopping=common_stopping([(part.stopping, part.iteration) for part in parts]),
        parts=tuple(parts),
    )
