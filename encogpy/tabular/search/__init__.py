"""The search for the best inputs: which runs of an experiment to make next."""
