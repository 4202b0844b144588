"""What the models share while they train: the loop, validation, sampling and the optimiser."""
