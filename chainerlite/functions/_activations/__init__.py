"""Activation functions, with and without a parameter."""
