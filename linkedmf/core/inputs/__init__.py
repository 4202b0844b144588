"""From the tables that users pass to checked blocks that are aligned by label."""
