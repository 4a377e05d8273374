"""The engine that reads its layers from buffers, and so runs any network without compiling."""
