"""Find a spring's damping, and its whole motion, from ten noisy points at the start. The picture needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

import encogpy as eg

DAMPING = 2.0


def motion(t: np.ndarray) -> np.ndarray:
    frequency = np.sqrt(100 - DAMPING**2 / 4)
    return np.exp(-DAMPING / 2 * t) * np.cos(frequency * t)


seen, times = np.linspace(0, 1, 10), np.linspace(0, 2, 200)
measured = motion(seen) + np.random.default_rng(0).normal(0, 0.02, 10)

# The residual is about 100 times the size of u, and the weight brings it near the data's term.
spring = eg.Equation(lambda t, u, p: u.d(0, 0) + p["c"] * u.d(0) + 100 * u, times, 1e-3, parameters={"c": 0.0})
net = eg.FlatNetwork([1, 16, 16, 1], seed=0)
trainer = eg.Trainer(net, eg.Dataset(seen, measured), equations=[spring], method="lm", precision="float64")
trainer.iterate(200)
print(f"The damping is {trainer.parameters['c']:.3f}, and the true one {DAMPING}. The losses: {trainer.losses}")

figure, axis = plt.subplots(figsize=(6, 3.6), layout="constrained")
axis.plot(times, motion(times), color="lightgrey", linewidth=5, label="true")
axis.plot(times, net.predict(times[:, None]), label="network")
axis.plot(seen, measured, "ko", label="measured")
axis.set(xlabel="t", ylabel="u", title=f"Damping found: {trainer.parameters['c']:.2f}. True: {DAMPING:g}")
axis.legend(frameon=False)
figure.savefig("damping.png", dpi=90)
