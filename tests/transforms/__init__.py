"""Transforms, and ToTensor."""
