"""The files of Encog, FANN and Proben1."""
