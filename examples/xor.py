"""Learn XOR."""

import encogpy as eg

x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
net = eg.FlatNetwork([2, 4, 1], output="sigmoid", seed=0)
trainer = eg.Trainer(net, eg.Dataset(x, y))
result = trainer.fit(target_loss=1e-5)
print(f"{result.iterations} iterations on {trainer.device}")
print(net.predict(x).round(2))
