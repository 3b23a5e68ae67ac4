"""The interfaces of datasets and iterators, the making of batches, and the download cache."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.dataset._convert import _concat_arrays as _concat_arrays
    from chainerlite.dataset._convert import (
        _concat_arrays_with_padding as _concat_arrays_with_padding,
    )
    from chainerlite.dataset._convert import concat_examples, converter, to_device
    from chainerlite.dataset._download import (
        cache_or_load_file,
        cached_download,
        get_dataset_directory,
        get_dataset_root,
        set_dataset_root,
    )
    from chainerlite.dataset._nested import concatenate, send_to_device
    from chainerlite.dataset._protocols import DatasetMixin, Iterator
else:
    _lazy.defer_imports()

__all__ = [
    "DatasetMixin",
    "Iterator",
    "cache_or_load_file",
    "cached_download",
    "concat_examples",
    "concatenate",
    "converter",
    "get_dataset_directory",
    "get_dataset_root",
    "send_to_device",
    "set_dataset_root",
    "to_device",
]
