"""The interfaces of datasets and iterators, and the making of batches."""

from chainerlite.dataset._convert import concat_examples, converter, to_device
from chainerlite.dataset._protocols import DatasetMixin, Iterator

__all__ = ["DatasetMixin", "Iterator", "concat_examples", "converter", "to_device"]
