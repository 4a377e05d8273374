"""Find the lightest hollow beam that bends by at most 5 mm, from noisy tests alone, and run the model from C."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import encogpy as eg

# In newtons and millimetres: a steel cantilever, with a load at its tip.
FORCE, LENGTH, MODULUS, DENSITY, LIMIT = 2000, 1000, 210_000, 7.85e-6, 5.0
RANGES = {"width": (30, 90), "height": (40, 120), "wall": (2, 8)}


def section(width: np.ndarray, height: np.ndarray, wall: np.ndarray, power: int) -> np.ndarray:
    return width * height**power - (width - 2 * wall) * (height - 2 * wall) ** power


def true_deflection(design: np.ndarray) -> np.ndarray:
    return 4 * FORCE * LENGTH**3 / (MODULUS * section(*design, 3))


def mass(design: np.ndarray) -> np.ndarray:
    return DENSITY * LENGTH * section(*design, 1)


random = np.random.default_rng(0)
designs = np.array([random.uniform(*ends, 500) for ends in RANGES.values()])
measured = true_deflection(designs) * random.lognormal(0, 0.03, 500)
model = eg.fit(dict(zip(RANGES, designs, strict=True), deflection=measured), "deflection", verbose=False)
print(f"held-out median error: {model.scores['median_relative_error']:.1%}")


def margin(design: np.ndarray) -> float:
    """An optimiser seeks out the places where a model errs in its favour, so the limit binds the interval's far end."""
    return np.log(LIMIT / model.predict_interval(design, 0.95)[1].item())


start, constraint = np.mean(list(RANGES.values()), axis=1), {"type": "ineq", "fun": margin}
best = minimize(mass, start, method="SLSQP", bounds=RANGES.values(), constraints=constraint).x
low, high = model.predict_interval(best, 0.95)
print(", ".join(f"{name} {value:.1f}" for name, value in zip(RANGES, best, strict=True)), f"weighs {mass(best):.2f} kg")
print(f"surrogate: {model.predict(best).item():.3f} mm ({low.item():.2f} to {high.item():.2f})")
print(f"true: {true_deflection(best):.3f} mm")
if true_deflection(best) > LIMIT:
    raise SystemExit("The design breaks the limit. Test more beams near it.")

with tempfile.TemporaryDirectory() as folder:
    source, program = Path(folder, "beam.c"), Path(folder, "beam")
    eg.save(model, source)
    subprocess.run(["cc", "-std=c99", source, Path(__file__).with_suffix(".c"), "-lm", "-o", program], check=True)
    print("from C:", subprocess.check_output([program, *map(str, best)], text=True), end="")
