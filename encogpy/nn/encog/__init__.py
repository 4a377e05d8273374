"""What only the networks of Encog and FANN need."""
