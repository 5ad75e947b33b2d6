"""Methods that shrink slopes by a penalty, and their solvers."""
