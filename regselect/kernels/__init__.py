"""Compiled loops over plain arrays. They allocate nothing, and release the interpreter lock."""
