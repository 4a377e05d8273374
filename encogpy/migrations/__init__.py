"""From what earlier releases stored to today's form. Nothing else in the package knows of those."""
