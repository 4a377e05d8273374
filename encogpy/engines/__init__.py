"""Ways to run a forward and backward pass, behind the one interface in engine.py."""
