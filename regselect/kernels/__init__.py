"""Compiled loops over plain arrays. They release the interpreter lock."""
