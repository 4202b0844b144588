"""Array namespaces, block operators and their compression. No labels reach this layer."""
