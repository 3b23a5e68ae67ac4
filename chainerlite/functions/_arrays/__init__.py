"""Functions that move the elements of arrays."""
