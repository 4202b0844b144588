"""Comparing methods on the user's data."""
