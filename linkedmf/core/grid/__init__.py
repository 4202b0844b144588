"""The grid of labelled blocks, where it holds data, and the modules that it allows."""
