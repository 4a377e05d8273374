"""Free text: its words, and the linear embedding that turns them into a few numbers."""
