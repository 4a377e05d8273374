"""Devices, builds, buffers, launches and error mapping: the only code that touches pyopencl."""
