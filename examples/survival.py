"""Two models of how long pumps last, when most are still running: by a loss of your own, and by your own cotangent."""

import numpy as np

import encogpy as eg

random = np.random.default_rng(0)
x = random.uniform(-1, 1, (6000, 3))
log_hazard = 2 * np.sin(3 * x[:, 0]) * x[:, 1] + x[:, 2] ** 2
life, watched = random.weibull(1.5, 6000) * np.exp(-log_hazard / 1.5), random.uniform(0, 1.2, 6000)
# The rows are sorted by time, with the longest first. So those still at risk at a row's time are the ones up to it.
order = np.argsort(-np.minimum(life, watched)[:4000])
time, has_failed = np.minimum(life, watched)[order], (life < watched)[order]
data = eg.Dataset(x[order], np.column_stack([np.log(time), has_failed]))


def weibull(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One row's negative log-likelihood. It runs inside the kernels, with its derivatives."""
    (log_rate, log_shape), (log_time, failed) = outputs, targets
    log_exposure = log_rate + np.exp(log_shape) * log_time
    return np.exp(log_exposure) - failed * (log_exposure + log_shape - log_time)


def cox_cotangent(scores: np.ndarray) -> np.ndarray:
    """The derivatives of Cox's partial likelihood. It compares the rows with each other, so no one row has a loss."""
    hazards = np.exp(scores - scores.max())
    pressure = np.cumsum((has_failed / np.cumsum(hazards))[::-1])[::-1]
    return (hazards * pressure - has_failed) / len(scores)


parametric = eg.FlatNetwork([3, 16, 16, 2], seed=0)
eg.Trainer(parametric, data, loss=weibull, method=eg.Adam(0.01), l2=1e-3).iterate(500)

cox = eg.FlatNetwork([3, 16, 16, 1], seed=0)
trainer = eg.Trainer(cox, eg.Dataset(data.x, time), method=eg.Adam(0.01), l2=1e-3)
for _ in range(500):
    trainer.step(data.x, cox_cotangent(eg.predict(cox, data.x)[:, 0]))

for name, net in (("Weibull", parametric), ("Cox", cox)):
    agreement = np.corrcoef(net.predict(x[4000:])[:, 0], log_hazard[4000:])[0, 1]
    print(f"{name}: a correlation of {agreement:.3f} with the true log hazard of new pumps")
print(f"the Weibull shape is {np.exp(parametric.predict(x[4000:])[:, 1]).mean():.2f}, and truly 1.5")
