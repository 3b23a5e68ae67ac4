"""Predictor and its parts."""
