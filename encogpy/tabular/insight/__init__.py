"""What a model is asked once it is trained: how well it does, and why it predicts what it does."""
