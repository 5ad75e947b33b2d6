"""p-values and intervals that allow for the selection."""
