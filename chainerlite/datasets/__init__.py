"""Datasets: anything with a length whose items are examples."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.datasets._combining import (
        CombineDataset,
        ConcatenatedDataset,
        DictDataset,
        TransformDataset,
        TupleDataset,
    )
    from chainerlite.datasets._images import ImageDataset, LabeledImageDataset
    from chainerlite.datasets._images import (
        _check_pillow_availability as _check_pillow_availability,
    )
    from chainerlite.datasets._images import _postprocess_image as _postprocess_image
    from chainerlite.datasets._images import _read_image_as_array as _read_image_as_array
    from chainerlite.datasets._images import available as available
    from chainerlite.datasets._records import (
        PickleDataset,
        PickleDatasetWriter,
        TextDataset,
        open_pickle_dataset,
        open_pickle_dataset_writer,
    )
    from chainerlite.datasets._splitting import (
        SubDataset,
        get_cross_validation_datasets,
        get_cross_validation_datasets_random,
        split_dataset,
        split_dataset_n,
        split_dataset_n_random,
        split_dataset_random,
    )
    from chainerlite.datasets._standard import (
        get_cifar10,
        get_cifar100,
        get_fashion_mnist,
        get_fashion_mnist_labels,
        get_mnist,
        get_ptb_words,
        get_ptb_words_vocabulary,
    )
else:
    _lazy.defer_imports()

__all__ = [
    "CombineDataset",
    "ConcatenatedDataset",
    "DictDataset",
    "ImageDataset",
    "LabeledImageDataset",
    "PickleDataset",
    "PickleDatasetWriter",
    "SubDataset",
    "TextDataset",
    "TransformDataset",
    "TupleDataset",
    "get_cifar10",
    "get_cifar100",
    "get_cross_validation_datasets",
    "get_cross_validation_datasets_random",
    "get_fashion_mnist",
    "get_fashion_mnist_labels",
    "get_mnist",
    "get_ptb_words",
    "get_ptb_words_vocabulary",
    "open_pickle_dataset",
    "open_pickle_dataset_writer",
    "split_dataset",
    "split_dataset_n",
    "split_dataset_n_random",
    "split_dataset_random",
]
