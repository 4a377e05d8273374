"""Ways to run a training pass and the update after it, behind the one interface in base.py."""
