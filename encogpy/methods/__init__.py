"""Training methods as settings and formulas, and the state of a run. `optim` carries them out."""
