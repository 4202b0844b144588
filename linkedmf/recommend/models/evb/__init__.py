"""Empirical variational Bayes, for ratings and for implicit data."""
