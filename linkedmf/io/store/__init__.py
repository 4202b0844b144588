"""The saved format, its migrations, and zarr stores."""
