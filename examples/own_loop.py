"""An Elman network in a loop of your own, which halves the learning rate whenever other rows stop improving."""

import numpy as np

import encogpy as eg

# A heater's power, and the temperature that follows it slowly. No single row shows the answer.
power = np.random.default_rng(0).uniform(-1, 1, 400)
temperature = np.convolve(power, 0.3 * 0.7 ** np.arange(30))[:400]
training, validation = eg.Dataset(power[:300], temperature[:300]), eg.Dataset(power[300:], temperature[300:])

net = eg.FlatNetwork([1, 4, 1], context="elman", seed=0)
trainer = eg.Trainer(net, training, method=eg.Backprop(0.1, momentum=0.8))
least = np.inf
while trainer.learning_rate > 0.001 and trainer.iteration < 1000:
    trainer.iterate(10)
    error = trainer.evaluate(data=validation)[0]
    if error > 0.99 * least:
        trainer.learning_rate /= 2
    least = min(least, error)

print(f"after {trainer.iteration} iterations, {error / temperature.var():.2%} of the variance is left")
eg.save(net, "heater.eg")
