from . import tabular as tabular
from ._convert import (
    ConcatWithAsyncTransfer as ConcatWithAsyncTransfer,
    Converter as Converter,
    concat_examples as concat_examples,
    converter as converter,
    to_device as to_device,
)
from ._download import (
    cache_or_load_file as cache_or_load_file,
    cached_download as cached_download,
    get_dataset_directory as get_dataset_directory,
    get_dataset_root as get_dataset_root,
    set_dataset_root as set_dataset_root,
)
from ._nested import concatenate as concatenate, send_to_device as send_to_device
from ._protocols import DatasetMixin as DatasetMixin, Iterator as Iterator
from ._table import TabularDataset as TabularDataset
