"""Solve Burgers' equation, whose wave steepens into a shock. The picture needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

import encogpy as eg

VISCOSITY = 0.01 / np.pi
random = np.random.default_rng(0)


def inside(count: int) -> np.ndarray:
    """Points (t, x), with t from 0 to 1 and x from -1 to 1."""
    return random.uniform((0, -1), (1, 1), (count, 2))


# u is -sin(πx) at the start, and 0 at both ends.
along = np.linspace(0, 1, 100)
edges = np.vstack(
    [np.column_stack(edge) for edge in [(0 * along, 2 * along - 1), (along, 0 * along - 1), (along, 0 * along + 1)]]
)
boundary = eg.Dataset(edges, -np.sin(np.pi * edges[:, 1]))
burgers = eg.Equation(lambda x, u: u.d(0) + u * u.d(1) - VISCOSITY * u.d(1, 1), inside(8000))

net = eg.FlatNetwork([2, 24, 24, 24, 1], seed=0)
trainer = eg.Trainer(net, boundary, equations=[burgers], method="lm", precision="float64", seed=0)
trainer.iterate(100)
for _ in range(2):
    points = trainer.redraw(burgers, inside(240_000))
    trainer.iterate(100)


def exact(t: np.ndarray, x: np.ndarray) -> np.ndarray:
    """By the Cole-Hopf integral."""
    nodes, weights = np.polynomial.hermite.hermgauss(200)
    shifted = x[..., None] - np.sqrt(4 * VISCOSITY * t)[..., None] * nodes
    heat = weights * np.exp(-np.cos(np.pi * shifted) / (2 * np.pi * VISCOSITY))
    return -np.sum(np.sin(np.pi * shifted) * heat, axis=-1) / heat.sum(axis=-1)


t, x = np.meshgrid(np.linspace(0, 1, 101), np.linspace(-1, 1, 256))
found, truth = net.predict(np.column_stack([t.ravel(), x.ravel()])).reshape(t.shape), exact(t, x)
print(f"The relative L2 error is {np.linalg.norm(found - truth) / np.linalg.norm(truth):.1e}")

figure, (field, slices) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
figure.colorbar(field.pcolormesh(t, x, found, cmap="RdBu_r"), label="u")
field.plot(*points[:1500].T, "k.", markersize=1)
field.set(xlabel="t", ylabel="x", title="The network, and some of its last points")
for column in (0, 25, 50, 100):
    slices.plot(x[:, column], found[:, column], label=f"t = {t[0, column]:g}")
    slices.plot(x[::8, column], truth[::8, column], "k.", markersize=3)
slices.set(xlabel="x", ylabel="u", title="Lines: the network. Dots: exact")
slices.legend(frameon=False)
figure.savefig("burgers.png", dpi=90)
