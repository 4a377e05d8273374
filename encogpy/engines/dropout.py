"""The host's side of cl/nn/dropout.cl."""

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.engine import Job
from encogpy.engines.structs import dropout_type
from encogpy.nn.hashing import DRAWS, dropout_key
from encogpy.runtime.reals import real_type


def dropout_table(job: Job) -> NDArray[np.void]:
    """A `Dropout` struct for each member."""
    rates = np.broadcast_to(job.dropout, job.members)
    table = np.zeros(job.members, dropout_type(real_type(job.precision)))
    # A draw is the top of a hash, and the kernels compare all 32 bits.
    table["threshold"] = np.minimum(np.rint(rates * DRAWS) * (2**32 // DRAWS), 2**32 - 1)
    table["scale"], table["kept_share"] = 1 / (1 - rates), 1 - rates
    if job.drops:
        table["key"] = [dropout_key(job.seed, member) for member in range(job.members)]
    return table
