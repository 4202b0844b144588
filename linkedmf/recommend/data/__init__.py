"""From tables and grids to the positions and plain arrays that the models see, and back."""
