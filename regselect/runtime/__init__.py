"""How a call runs: its threads, progress, BLAS limits and memory."""
