"""The interfaces of datasets and iterators, the making of batches, and the download cache."""

from chainerlite.dataset._convert import concat_examples, converter, to_device
from chainerlite.dataset._download import get_dataset_directory, get_dataset_root, set_dataset_root
from chainerlite.dataset._protocols import DatasetMixin, Iterator

__all__ = [
    "DatasetMixin",
    "Iterator",
    "concat_examples",
    "converter",
    "get_dataset_directory",
    "get_dataset_root",
    "set_dataset_root",
    "to_device",
]
