"""Files, to and from plain objects."""
