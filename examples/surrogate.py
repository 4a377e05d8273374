"""Fit a surrogate of a simulator, find the best launch angle through its Jacobian, and run the result from C."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import encogpy as eg

GRAVITY, TIME_STEP = 9.81, 0.002


def simulate(angle: np.ndarray, speed: np.ndarray, drag: np.ndarray) -> np.ndarray:
    """How far a ball flies through air, in metres."""
    velocity = speed * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    position, distance = np.zeros_like(velocity), np.full(len(angle), np.nan)
    while np.isnan(distance).any():
        velocity -= TIME_STEP * (drag * np.hypot(*velocity) * velocity + [[0], [GRAVITY]])
        position += TIME_STEP * velocity
        landed = np.isnan(distance) & (position[1] < 0)
        distance[landed] = (position[0] - position[1] * velocity[0] / velocity[1])[landed]
    return distance


random = np.random.default_rng(0)
runs = {
    "angle": random.uniform(10, 80, 800),
    "speed": random.uniform(10, 40, 800),
    "drag": random.uniform(0.005, 0.03, 800),
}
table = runs | {"distance": simulate(**runs)}
model = eg.fit(table, "distance", hidden=12, method="lm", l2=0, iterations=150, verbose=False)
print(f"held-out error: {model.scores['rmse']:.3f} m")

# The Jacobian is rows by outputs by inputs, here in metres per degree.
point = np.array([70.0, 30.0, 0.015])
for _ in range(100):
    point[0] += 10 * model.jacobian(point)[0, 0, 0]
low, high = model.predict_interval(point, 0.9)
print(f"surrogate: {point[0]:.1f} degrees, {model.predict(point).item():.3f} m ({low.item():.2f} to {high.item():.2f})")

angles = np.arange(10, 80, 0.1)
distances = simulate(angles, *point[1:])
print(f"simulator: {angles[distances.argmax()]:.1f} degrees, {distances.max():.3f} m")

with tempfile.TemporaryDirectory() as folder:
    source, program = Path(folder, "flight.c"), Path(folder, "flight")
    eg.save(model, source)
    subprocess.run(["cc", "-std=c99", source, Path(__file__).with_suffix(".c"), "-lm", "-o", program], check=True)
    print("from C:", subprocess.check_output([program, *map(str, point)], text=True), end="")
