"""Tables, and what their cells mean."""
