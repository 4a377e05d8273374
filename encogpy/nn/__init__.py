"""Networks, activations, losses and the float64 reference, in NumPy alone."""
