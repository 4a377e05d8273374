"""Networks, losses, update rules and data: NumPy only, with no devices and no files."""
