"""The result of a decomposition: its numbers, its labelled modules and its shares of variance."""
