"""What turns a table's columns into features that a network learns from easily."""
