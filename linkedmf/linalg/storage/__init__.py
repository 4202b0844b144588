"""Matrices that are read one region at a time, from memory, from disk or through Dask."""
