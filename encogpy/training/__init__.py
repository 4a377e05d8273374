"""Training and prediction as users call them: what runs, and when it stops."""
