"""Which frames of a burst to measure against which."""

import numpy as np

from encogpy.support.arrays import Integers
from encogpy.support.checks import one_of, whole_number

# Past this, float32 could not tell a frame that is barely connected from one that is cut off.
MAX_FRAMES = 256


def shift_pairs(frames: int, pairing: str = "full", *, reference: int = 0, block_size: int = 5) -> Integers:
    """List the pairs of frames to measure, for `solve_shifts`.

    Parameters
    ----------
    frames : int
        The frames in the burst, from 2 to 256.
    pairing : {"full", "reference", "reference_block", "blocks"}
        All pairs; those with the reference frame; those with any of the `block_size` frames around it; or those at
        most `block_size` apart.
    reference : int
        The frame from which shifts are counted.
    block_size : int
        See `pairing`.

    Returns
    -------
    ndarray of int
        Rows (p, q) with p < q.

    Raises
    ------
    OptionError
        If an argument is out of its range.

    Examples
    --------
    >>> shift_pairs(4, "blocks", block_size=1).tolist()
    [[0, 1], [1, 2], [2, 3]]
    """
    frames = whole_number("frames", frames, at_least=2, at_most=MAX_FRAMES)
    reference = whole_number("reference", reference, at_least=0, at_most=frames - 1)
    size = min(whole_number("block_size", block_size, at_least=1), frames - 1)
    pairs = np.column_stack(np.triu_indices(frames, 1))
    first = min(max(reference - size // 2, 0), frames - size)
    chosen = {
        "full": np.ones(len(pairs), bool),
        "reference": (pairs == reference).any(axis=1),
        "reference_block": ((pairs >= first) & (pairs < first + size)).any(axis=1),
        "blocks": pairs[:, 1] - pairs[:, 0] <= size,
    }
    return pairs.compress(chosen[one_of("pairing", pairing, chosen)], axis=0)
