"""Fit a noisy surface, save a checkpoint half way, and finish the run from that file."""

import tempfile
import time
from pathlib import Path

import numpy as np

import encogpy as eg

NOISE = 0.05
random = np.random.default_rng(0)


def measurements(rows: int) -> eg.Dataset:
    x = random.uniform(-1, 1, (rows, 4))
    y = np.sin(np.pi * x[:, 0] * x[:, 1]) + x[:, 2] ** 2 - 0.5 * x[:, 3]
    return eg.Dataset(x, y + random.normal(0, NOISE, rows))


train, validation, test = measurements(20_000), measurements(2000), measurements(2000)
trainer = eg.Trainer(eg.FlatNetwork([4, 32, 32, 1], seed=0), train)
print(f"Training on {trainer.device} with the {trainer.engine} engine.")

with tempfile.TemporaryDirectory() as folder:
    checkpoint = Path(folder, "run.h5")
    started = time.perf_counter()
    result = trainer.fit(iterations=300, progress=True)
    trainer.save(checkpoint)
    print(f"Saved at iteration {trainer.iteration}, with a loss of {result.loss:.5f}.")

    trainer = eg.Trainer.resume(checkpoint, train, device=trainer.device)
    result = trainer.fit(iterations=700, validation=validation, patience=50, progress=True)
    seconds = time.perf_counter() - started
    print(f"Resumed, and stopped by {result.reason} at iteration {trainer.iteration}, {seconds:.1f} s in all.")

error = np.sqrt(np.mean((trainer.net.predict(test.x)[:, 0] - test.y) ** 2))
print(f"Error on new rows: {error:.3f}. The noise alone is {NOISE}.")
