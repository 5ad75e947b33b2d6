"""Methods that choose a set of terms, and fit it without shrinkage."""
