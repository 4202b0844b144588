"""EV-BIDIFAC. Start at `grid_fit`, which lists the steps; `published` is the paper's algorithm."""
