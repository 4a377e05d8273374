"""Options that are declared once, as typed fields, for Python, the command line, the estimators and the files."""
