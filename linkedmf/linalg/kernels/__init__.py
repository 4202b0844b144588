"""Compiled kernels for sparse matrices, and the threads that run them."""
