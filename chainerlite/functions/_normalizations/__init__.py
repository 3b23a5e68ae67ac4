"""Normalizations, over a batch and within an example."""
