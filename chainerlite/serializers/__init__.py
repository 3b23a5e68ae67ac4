"""Saving and loading models, optimizers, summaries and trainers."""

from chainerlite.serializers._npz import DictionarySerializer, NpzDeserializer, load_npz, save_npz

__all__ = ["DictionarySerializer", "NpzDeserializer", "load_npz", "save_npz"]
