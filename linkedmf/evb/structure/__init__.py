"""From fitted components to modules, with samples as the replicates. Start at `modules`."""
