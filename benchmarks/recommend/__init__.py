"""The recommenders beside their peers."""
