"""Pooling, and its transposes."""
