"""Reports to hand over: one HTML file, in plain words."""
