"""The functions of layers that have weights."""
