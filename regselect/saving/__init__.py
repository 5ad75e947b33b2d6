"""The saved format, and the migrations from earlier ones."""
