"""The default fit: variational Bayes on one free energy. Start at `descent`."""
