"""From a user's table to a network's inputs and targets, and back."""
