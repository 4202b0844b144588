"""Comparing methods on the user's own data."""
