"""Recurrent cells, and layers over whole sequences."""
