"""Align a burst of noisy frames tile by tile, although some matches are wrong, and average them."""

import numpy as np

from encogpy import linalg

FRAMES, TILES, SIDE, NOISE = 10, 200, 32, 0.5
random = np.random.default_rng(0)
frequencies = np.stack(np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2, indexing="ij"), axis=-1)


def shifted(spectra: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return spectra * np.exp(-2j * np.pi * np.tensordot(shifts, frequencies, (-1, -1)))


# Each tile is a texture of its own that wraps around, and moves at random.
blur = np.exp(-30 * np.square(frequencies).sum(axis=-1))
scenes = np.fft.fft2(random.normal(size=(TILES, 1, SIDE, SIDE))) * blur / np.sqrt(np.mean(blur**2))
truth = random.uniform(-4, 4, (TILES, FRAMES, 2))
truth -= truth[:, :1]
frames = shifted(scenes, truth) + np.fft.fft2(random.normal(0, NOISE, (TILES, FRAMES, SIDE, SIDE)))

# A pair's shift is the peak of its correlation, refined by a quadratic through the nine values around it.
pairs = linalg.shift_pairs(FRAMES, "full")
scores = np.fft.ifft2(frames[:, pairs[:, 1]] * frames[:, pairs[:, 0]].conj() * blur).real.reshape(-1, SIDE, SIDE)
peaks = np.column_stack(np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), SIDE))
down, across = np.mgrid[-1:2, -1:2].reshape(2, 9)
around = scores[np.arange(len(scores))[:, None], (peaks[:, :1] + down) % SIDE, (peaks[:, 1:] + across) % SIDE]
terms = np.column_stack([down, across, down**2 / 2, down * across, across**2 / 2, np.ones(9)])
quadratics = linalg.lstsq(terms[None], around).x
# Where a quadratic has no single peak, the answer is NaN, and solve_shifts leaves that pair out.
offsets = linalg.lstsq(quadratics[:, [[2, 3], [3, 4]]], -quadratics[:, :2]).x
measured = ((peaks + offsets + SIDE / 2) % SIDE - SIDE / 2).reshape(TILES, len(pairs), 2)
wrong = random.random(measured.shape[:2]) < 0.05
measured[wrong] = random.uniform(-SIDE / 2, SIDE / 2, (wrong.sum(), 2))

shifts, rejected, ok = linalg.solve_shifts(pairs, measured)
print(f"{ok.sum()} of {TILES} tiles solved. Rejected {rejected.sum()} pairs, of {wrong.sum()} that were spoilt.")
against_first = np.pad(measured[:, : FRAMES - 1], ((0, 0), (1, 0), (0, 0)))
for name, found in (("Against the first frame alone", against_first), ("From all pairs", shifts)):
    error = np.fft.ifft2(shifted(frames, -found).mean(axis=1) - scenes[:, 0])[ok].real.std()
    offset = (found - truth)[ok].std()
    print(f"{name}: shifts are off by {offset:.2f} pixels, and noise falls from {NOISE} to {error:.2f}.")
