"""Models and checkpoints in HDF5."""
