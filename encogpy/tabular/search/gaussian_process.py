"""A Gaussian process, which says how unsure a model must be between the runs that it has seen.

An ensemble's spread is far too narrow for that. The kernel is Matérn's 5/2, with a length for each column.
"""

import numpy as np

from encogpy.support.arrays import Floats, Integers

# The lengths are learnt from this many runs at most.
_MOST_FOR_LENGTHS = 300
_STEPS = 80
# Weak priors on the logarithms, as a mean and a deviation: of a length, the signal's variance and the noise's.
_LENGTH_PRIOR, _SIGNAL_PRIOR, _NOISE_PRIOR = (0.0, 1.0), (0.0, 1.5), (-7.0, 4.0)
_LEAST_NOISE = 1e-8


def _distances(a: Floats, b: Floats) -> Floats:
    """Times the root of 5, as the kernel takes them."""
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T
    return np.asarray(np.sqrt(5 * np.maximum(squares, 0)))


def _matern(distances: Floats) -> Floats:
    return np.asarray((1 + distances + distances**2 / 3) * np.exp(-distances))


def _likeliest_logarithms(x: Floats, y: Floats, columns: Integers) -> Floats:
    """Those of the lengths, the signal and the noise, by RPROP on their posterior."""
    count = int(columns.max()) + 1
    means, deviations = np.array([*[_LENGTH_PRIOR] * count, _SIGNAL_PRIOR, _NOISE_PRIOR]).T
    # Points lie further apart in more dimensions.
    means[:count] += np.log(count) / 2
    logarithms, steps, last_signs = means.copy(), np.full(len(means), 0.2), np.zeros(len(means))
    for _ in range(_STEPS):
        scaled, (signal, noise) = x / np.exp(logarithms[columns]), np.exp(logarithms[-2:])
        distances = _distances(scaled, scaled)
        kernel = signal * _matern(distances)
        inverse = np.linalg.inv(kernel + (noise + _LEAST_NOISE * signal) * np.eye(len(x)))
        by_kernel = (np.outer(inverse @ y, inverse @ y) - inverse) / 2
        by_squares = by_kernel * signal * 5 / 3 * (1 + distances) * np.exp(-distances)
        by_lengths = 2 * (by_squares.sum(axis=1) @ scaled**2 - np.sum(scaled * (by_squares @ scaled), axis=0))
        slopes = [*np.bincount(columns, by_lengths), np.sum(by_kernel * kernel), noise * np.trace(by_kernel)]
        signs = np.sign(slopes - (logarithms - means) / deviations**2)
        steps *= np.where(signs * last_signs < 0, 0.5, 1.2)
        logarithms, last_signs = np.clip(logarithms + signs * np.minimum(steps, 1), -20, 10), signs
    return np.asarray(logarithms)


class GaussianProcess:
    """For standardised `x` and `y`, with the best runs first. `columns` numbers the column of each input."""

    def __init__(self, x: Floats, y: Floats, columns: Integers) -> None:
        chosen = np.linspace(0, len(x) - 1, min(len(x), _MOST_FOR_LENGTHS)).astype(np.intp)
        logarithms = _likeliest_logarithms(x[chosen], y[chosen], columns)
        self._lengths, self.signal = np.exp(logarithms[columns]), float(np.exp(logarithms[-2]))
        self.noise = float(np.exp(logarithms[-1])) + _LEAST_NOISE * self.signal
        self._x = x
        self._whitening = np.linalg.inv(np.linalg.cholesky(self._prior(x, x) + self.noise * np.eye(len(x))))

    def _prior(self, a: Floats, b: Floats) -> Floats:
        return self.signal * _matern(_distances(a / self._lengths, b / self._lengths))

    def _solved(self, values: Floats) -> Floats:
        return np.asarray(self._whitening.T @ (self._whitening @ values))

    def mean(self, x: Floats, values: Floats) -> Floats:
        """At `x`, if the runs had these values."""
        return np.asarray(self._prior(x, self._x) @ self._solved(values))

    def variance(self, x: Floats) -> Floats:
        """That of the function, without the noise."""
        return np.asarray(self.signal - np.sum((self._prior(x, self._x) @ self._whitening.T) ** 2, axis=1))

    def covariance(self, x: Floats, point: Floats) -> Floats:
        """Between the function at each of `x`, and at one more point."""
        return self._prior(x, point[None])[:, 0] - self.mean(x, self._prior(self._x, point[None])[:, 0])

    def held_out_errors(self, values: Floats) -> Floats:
        """For each run, its value less the mean that the others give."""
        return np.asarray(self._solved(values) / np.sum(self._whitening**2, axis=0))
