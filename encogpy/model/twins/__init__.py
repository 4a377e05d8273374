"""What the kernels compute, in NumPy."""
