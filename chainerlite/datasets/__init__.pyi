from ._combining import (
    CombineDataset as CombineDataset,
    ConcatenatedDataset as ConcatenatedDataset,
    DictDataset as DictDataset,
    TransformDataset as TransformDataset,
    TupleDataset as TupleDataset,
)
from ._folders import ImageFolderDataset as ImageFolderDataset
from ._images import ImageDataset as ImageDataset, LabeledImageDataset as LabeledImageDataset
from ._records import (
    PickleDataset as PickleDataset,
    PickleDatasetWriter as PickleDatasetWriter,
    TextDataset as TextDataset,
    open_pickle_dataset as open_pickle_dataset,
    open_pickle_dataset_writer as open_pickle_dataset_writer,
)
from ._splitting import (
    SubDataset as SubDataset,
    get_cross_validation_datasets as get_cross_validation_datasets,
    get_cross_validation_datasets_random as get_cross_validation_datasets_random,
    split_dataset as split_dataset,
    split_dataset_n as split_dataset_n,
    split_dataset_n_random as split_dataset_n_random,
    split_dataset_random as split_dataset_random,
)
from ._standard import (
    get_cifar10 as get_cifar10,
    get_cifar100 as get_cifar100,
    get_fashion_mnist as get_fashion_mnist,
    get_fashion_mnist_labels as get_fashion_mnist_labels,
    get_kuzushiji_mnist as get_kuzushiji_mnist,
    get_kuzushiji_mnist_labels as get_kuzushiji_mnist_labels,
    get_mnist as get_mnist,
    get_ptb_words as get_ptb_words,
    get_ptb_words_vocabulary as get_ptb_words_vocabulary,
    get_svhn as get_svhn,
)
from ._zipped import (
    LabeledZippedImageDataset as LabeledZippedImageDataset,
    MultiZippedImageDataset as MultiZippedImageDataset,
    ZippedImageDataset as ZippedImageDataset,
)
