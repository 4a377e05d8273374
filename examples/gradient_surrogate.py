"""Learn a simulator of 8 inputs from 40 runs, with and without their gradients. The picture needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

import encogpy as eg

LOW = np.array([0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855])
HIGH = np.array([0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045])


def flow(x: np.ndarray) -> np.ndarray:
    """Water through a borehole, in hundreds of cubic metres a year. Each input is scaled to lie from -1 to 1."""
    radius, reach, upper, upper_head, lower, lower_head, length, conductivity = (LOW + (x + 1) / 2 * (HIGH - LOW)).T
    spread = np.log(reach / radius)
    resistance = spread * (1 + upper / lower) + 2 * length * upper / (radius**2 * conductivity)
    return 2 * np.pi * upper * (upper_head - lower_head) / resistance / 100


runs, unseen = (np.random.default_rng(count).uniform(-1, 1, (count, 8)) for count in (40, 2000))
# A simulator's adjoint would give these. Here a tiny imaginary step does.
gradients = np.column_stack([flow(runs + 1e-20j * unit).imag / 1e-20 for unit in np.eye(8)])

figure, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained", sharey=True)
for axis, title, dy_dx in zip(axes, ("Values alone", "With gradients"), (None, gradients), strict=True):
    net = eg.FlatNetwork([8, 16, 16, 1], seed=0)
    # So few values alone need a penalty.
    method = eg.LevenbergMarquardt(bayesian=dy_dx is None)
    eg.Trainer(net, eg.Dataset(runs, flow(runs), dy_dx=dy_dx), method=method, precision="float64").iterate(200)
    predicted = net.predict(unseen)[:, 0]
    error = np.linalg.norm(predicted - flow(unseen)) / np.linalg.norm(flow(unseen))
    print(f"{title}: the error on unseen runs is {error:.2%}")
    axis.plot(flow(unseen), predicted, ".", markersize=2)
    axis.set(xlabel="simulated", ylabel="predicted", title=f"{title}: {error:.1%} error")
figure.savefig("gradient_surrogate.png", dpi=90)
