"""The grid of labelled blocks, the result of a decomposition, and the checks on input."""
