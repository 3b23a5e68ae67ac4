"""Saving and loading models, optimizers, summaries and trainers."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.serializers._hdf5 import HDF5Deserializer, HDF5Serializer, load_hdf5, save_hdf5
    from chainerlite.serializers._npz import (
        DictionarySerializer,
        NpzDeserializer,
        load_npz,
        save_npz,
        serialize,
    )
else:
    _lazy.defer_imports()

__all__ = [
    "DictionarySerializer",
    "HDF5Deserializer",
    "HDF5Serializer",
    "NpzDeserializer",
    "load_hdf5",
    "load_npz",
    "save_hdf5",
    "save_npz",
    "serialize",
]
