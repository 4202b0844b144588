"""Data to try the methods on."""
