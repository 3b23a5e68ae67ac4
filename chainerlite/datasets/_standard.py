"""MNIST and its kin, CIFAR, SVHN and the Penn Treebank: their file formats, and the getters."""

from __future__ import annotations

import functools
import gzip
import io
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from chainerlite._io.blame import blaming
from chainerlite._io.files import replacing
from chainerlite._io.optional import needing
from chainerlite.backend._arrays import Shape
from chainerlite.configuration import get_dtype
from chainerlite.datasets._combining import TupleDataset
from chainerlite.datasets._sources import (
    CIFAR10,
    CIFAR100,
    FASHION_MNIST,
    KUZUSHIJI,
    MNIST,
    PTB,
    SVHN,
    Source,
)

_MNIST_SHAPES = {1: (784,), 2: (28, 28), 3: (1, 28, 28)}
_LARGEST_FILE = 1 << 28  # unpacked; CIFAR's are the largest, at 176 MiB
_CIFAR_SHAPES = {1: (3072,), 3: (3, 32, 32)}


def get_mnist(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = np.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """Returns the training and test sets of MNIST, with 60,000 and 10,000 handwritten digits.

    Its folder is ``mnist``, and its cache is ``train.npz`` and ``test.npz``. The published files
    are ``{train,t10k}-images-idx3-ubyte.gz`` and ``{train,t10k}-labels-idx1-ubyte.gz``.
    `chainerlite.datasets` says how they are found or downloaded.

    Args:
        withlabel: Give a `TupleDataset` of (image, label) pairs for each set. Otherwise each set is
            one array of images.
        ndim: The number of axes of an image: 1 for ``(784,)``, 2 for ``(28, 28)``, or 3 for
            ``(1, 28, 28)``.
        scale: The value of the brightest pixel. The darkest is 0.
        dtype: The floating-point dtype of the images. None means ``config.dtype``.
        label_dtype: The dtype of the labels, which run from 0 to 9.
        rgb_format: With ``ndim=3``, repeat the channel, so that an image is ``(3, 28, 28)``.
    """
    return _get_mnist(MNIST, withlabel, ndim, scale, dtype, label_dtype, rgb_format)


def get_fashion_mnist(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = np.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """Returns the training and test sets of Fashion-MNIST, which are pictures of clothes.

    It has the sizes of MNIST, and `get_fashion_mnist_labels` names its classes (Xiao et al., 2017).
    Its folder is ``fashion-mnist``, and its files have the names of those of `get_mnist`.

    Args:
        withlabel: Give a `TupleDataset` of (image, label) pairs for each set. Otherwise each set is
            one array of images.
        ndim: The number of axes of an image: 1 for ``(784,)``, 2 for ``(28, 28)``, or 3 for
            ``(1, 28, 28)``.
        scale: The value of the brightest pixel. The darkest is 0.
        dtype: The floating-point dtype of the images. None means ``config.dtype``.
        label_dtype: The dtype of the labels, which run from 0 to 9.
        rgb_format: With ``ndim=3``, repeat the channel, so that an image is ``(3, 28, 28)``.
    """
    return _get_mnist(FASHION_MNIST, withlabel, ndim, scale, dtype, label_dtype, rgb_format)


def get_fashion_mnist_labels() -> list[str]:
    """Returns the name of each class of Fashion-MNIST."""
    return "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")


def get_kuzushiji_mnist(
    withlabel: bool = True,
    ndim: int = 1,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = np.int32,
    rgb_format: bool = False,
) -> tuple[Any, Any]:
    """Returns the training and test sets of Kuzushiji-MNIST, ten characters of cursive Japanese.

    It has the sizes of MNIST, and `get_kuzushiji_mnist_labels` names its classes (Clanuwat et al.,
    2018). Its folder is ``kuzushiji_mnist``, and its files have the names of those of `get_mnist`.

    Args:
        withlabel: Give a `TupleDataset` of (image, label) pairs for each set. Otherwise each set is
            one array of images.
        ndim: The number of axes of an image: 1 for ``(784,)``, 2 for ``(28, 28)``, or 3 for
            ``(1, 28, 28)``.
        scale: The value of the brightest pixel. The darkest is 0.
        dtype: The floating-point dtype of the images. None means ``config.dtype``.
        label_dtype: The dtype of the labels, which run from 0 to 9.
        rgb_format: With ``ndim=3``, repeat the channel, so that an image is ``(3, 28, 28)``.
    """
    return _get_mnist(KUZUSHIJI, withlabel, ndim, scale, dtype, label_dtype, rgb_format)


def get_kuzushiji_mnist_labels() -> list[tuple[str, str]]:
    """Returns the syllable and the character of each class of Kuzushiji-MNIST."""
    return list(zip("o ki su tsu na ha ma ya re wo".split(), "おきすつなはまやれを", strict=True))


def get_svhn(
    withlabel: bool = True,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = np.int32,
    add_extra: bool = False,
) -> tuple[Any, ...]:
    """Returns the training and test sets of Street View House Numbers, with images ``(3, 32, 32)``.

    Its folder is ``svhn``, and its cache is ``{train,test,extra}.npz``. The published files are
    ``{train,test,extra}_32x32.mat``, and reading those needs SciPy.

    Args:
        withlabel: Give a `TupleDataset` of (image, label) pairs for each set. Otherwise each set is
            one array of images.
        scale: The value of the brightest pixel. The darkest is 0.
        dtype: The floating-point dtype of the images. None means ``config.dtype``.
        label_dtype: The dtype of the labels. A label is the digit itself, so 0 is 0 and not 10.
        add_extra: Also return the large, easier third set.
    """
    _, dtype = _image_format(SVHN.call, _CIFAR_SHAPES, 3, dtype)

    def part(name: str) -> Any:
        x, y = SVHN.arrays(f"{name}.npz", ["x", "y"], lambda: _read_svhn(name))
        images = _scaled(x.transpose(3, 2, 0, 1), scale, dtype)
        return TupleDataset(images, (y.ravel() % 10).astype(label_dtype)) if withlabel else images

    return tuple(map(part, ["train", "test", "extra"][: 2 + bool(add_extra)]))


def _read_svhn(name: str) -> Sequence[np.ndarray]:
    with needing(SVHN.call, "SciPy"):
        from scipy.io import loadmat
    with SVHN.reading(path := SVHN.fetch(f"{name}_32x32.mat")):
        with blaming(kinds=(Exception,)):  # SciPy has many errors for a damaged file
            found = loadmat(path)
        return found["X"].astype(np.uint8), found["y"].astype(np.uint8)


def get_cifar10(
    withlabel: bool = True, ndim: int = 3, scale: float = 1.0, dtype: Any = None
) -> tuple[Any, Any]:
    """Returns the training and test sets of CIFAR-10, with 50,000 and 10,000 photos in 10 classes.

    Its folder is ``cifar``, and its cache is ``cifar-10.npz``. The published file is
    ``cifar-10-binary.tar.gz``, since the Python version is made of pickles.

    Args:
        withlabel: Give a `TupleDataset` of (image, int32 label) pairs for each set. Otherwise each
            set is one array of images.
        ndim: The number of axes of an image: 1 for ``(3072,)``, or 3 for ``(3, 32, 32)`` in RGB.
        scale: The value of the brightest pixel. The darkest is 0.
        dtype: The floating-point dtype of the images. None means ``config.dtype``.
    """
    return _get_cifar(CIFAR10, 10, withlabel, ndim, scale, dtype)


def get_cifar100(
    withlabel: bool = True, ndim: int = 3, scale: float = 1.0, dtype: Any = None
) -> tuple[Any, Any]:
    """Returns the training and test sets of CIFAR-100, with the labels of its 100 fine classes.

    It has the sizes of CIFAR-10. Its folder is ``cifar``, its cache is ``cifar-100.npz``, and the
    published file is ``cifar-100-binary.tar.gz``.

    Args:
        withlabel: Give a `TupleDataset` of (image, int32 label) pairs for each set. Otherwise each
            set is one array of images.
        ndim: The number of axes of an image: 1 for ``(3072,)``, or 3 for ``(3, 32, 32)`` in RGB.
        scale: The value of the brightest pixel. The darkest is 0.
        dtype: The floating-point dtype of the images. None means ``config.dtype``.
    """
    return _get_cifar(CIFAR100, 100, withlabel, ndim, scale, dtype)


def get_ptb_words() -> tuple[np.ndarray, ...]:
    """Returns the Penn Treebank's training, validation and test texts, as int32 word ids.

    Each text is one vector, in which every sentence ends with the id of ``<eos>``. The folder is
    ``ptb``, and the cache is ``{train,valid,test}.npz`` and ``vocab.txt``. The published files are
    ``ptb.{train,valid,test}.txt``.
    """
    return tuple(
        PTB.arrays(f"{part}.npz", ["x"], functools.partial(_number_words, part))[0]
        for part in ("train", "valid", "test")
    )


def get_ptb_words_vocabulary() -> dict[str, int]:
    """Returns a dictionary from each word of the Penn Treebank to its id in `get_ptb_words`."""
    path = PTB.path("vocab.txt")
    if os.path.exists(path):
        words = [line.strip() for line in _read_lines(path)]
    else:
        words = list(dict.fromkeys(_read_words(PTB.fetch("ptb.train.txt"))))
        with replacing(path, durable=True) as file:
            file.write("".join(f"{word}\n" for word in words).encode())
    return {word: i for i, word in enumerate(words)}


def _image_format(
    call: str, shapes: dict[int, Any], ndim: int, dtype: Any
) -> tuple[Shape, np.dtype]:
    if ndim not in shapes:
        raise ValueError(f"{call}: ndim must be one of {list(shapes)}, got {ndim!r}")
    if (dtype := get_dtype(dtype)).kind not in "fc":
        raise TypeError(f"{call}: needs a floating-point dtype, got {dtype}")
    return shapes[ndim], dtype


def _scaled(pixels: np.ndarray, scale: float, dtype: np.dtype) -> np.ndarray:
    images = pixels.astype(dtype, order="C")
    images *= float(scale) / 255  # not a division of the pixels, which rounds differently
    return images


def _get_mnist(
    source: Source,
    withlabel: bool,
    ndim: int,
    scale: float,
    dtype: Any,
    label_dtype: Any,
    rgb_format: bool,
) -> tuple[Any, Any]:
    shape, dtype = _image_format(source.call, _MNIST_SHAPES, ndim, dtype)

    def part(name: str, prefix: str) -> Any:
        x, y = source.arrays(name, ["x", "y"], lambda: _read_mnist(source, prefix))
        x = x.reshape(-1, *shape)
        images = _scaled(x.repeat(3, axis=1) if rgb_format and ndim == 3 else x, scale, dtype)
        return TupleDataset(images, y.astype(label_dtype)) if withlabel else images

    return part("train.npz", "train"), part("test.npz", "t10k")


def _read_mnist(source: Source, prefix: str) -> Sequence[np.ndarray]:
    images = source.fetch(f"{prefix}-images-idx3-ubyte.gz")
    labels = source.fetch(f"{prefix}-labels-idx1-ubyte.gz")
    x, y = _read_idx(source, images, (28, 28)), _read_idx(source, labels, ())
    if len(x) != len(y):
        raise ValueError(
            f"{source.call}: {images} has {len(x)} images, but {labels} has {len(y)} labels"
        )
    return x.reshape(-1, 784), y


def _read_bounded(file: Any) -> bytes:
    whole = io.BytesIO()
    while block := file.read(1 << 20):
        if whole.tell() + whole.write(block) > _LARGEST_FILE:
            raise ValueError(f"it expands to over {_LARGEST_FILE:,} bytes")
    return whole.getvalue()


def _read_idx(source: Source, path: str, item: Shape) -> np.ndarray:
    """Reads bytes that follow a header of big-endian words: a type code, then each axis's size."""
    with source.reading(path), gzip.open(path) as file:
        data = _read_bounded(file)
        start = 4 * (2 + len(item))
        count = max(len(data) - start, 0) // math.prod(item)
        if data[:start] != np.array([0x801 + len(item), count, *item], ">u4").tobytes():
            raise ValueError(f"it is not a whole IDX file of {'images' if item else 'labels'}")
        return np.frombuffer(data, np.uint8, offset=start).reshape(count, *item)


def _get_cifar(
    source: Source, classes: int, withlabel: bool, ndim: int, scale: float, dtype: Any
) -> tuple[Any, Any]:
    shape, dtype = _image_format(source.call, _CIFAR_SHAPES, ndim, dtype)
    keys = ["train_x", "train_y", "test_x", "test_y"]
    arrays = source.arrays(f"cifar-{classes}.npz", keys, lambda: _read_cifar(source, classes))

    def part(x: np.ndarray, y: np.ndarray) -> Any:
        images = _scaled(x.reshape(-1, *shape), scale, dtype)
        return TupleDataset(images, y.astype(np.int32)) if withlabel else images

    return part(*arrays[:2]), part(*arrays[2:])


def _read_cifar(source: Source, classes: int) -> Sequence[np.ndarray]:
    """Reads rows of a label and 3072 pixels. In CIFAR-100 a coarse label comes first."""
    import tarfile

    if classes == 10:
        parts, width = [[f"data_batch_{i}.bin" for i in range(1, 6)], ["test_batch.bin"]], 3073
    else:
        parts, width = [["train.bin"], ["test.bin"]], 3074
    path, arrays = source.fetch(f"cifar-{classes}-binary.tar.gz"), []
    with source.reading(path), open(path, "rb") as packed:
        is_gzip = packed.peek(2).startswith(b"\x1f\x8b")  # a browser may have unpacked it
        tar = io.BytesIO(_read_bounded(gzip.GzipFile(fileobj=packed) if is_gzip else packed))
        with tar, tarfile.open(fileobj=tar, mode="r:") as archive:
            members = (each for each in archive if each.isfile() and not each.issparse())
            files = ((each.name, archive.extractfile(each)) for each in members)
            contents = {name.rpartition("/")[2]: file.read() for name, file in files if file}
        for names in parts:
            for name in names:
                if name not in contents or len(contents[name]) % width:
                    raise ValueError(f"it lacks a whole {name}, which the binary version has")
            rows = np.frombuffer(b"".join(map(contents.pop, names)), np.uint8).reshape(-1, width)
            arrays += [rows[:, -3072:].copy(), rows[:, -3073].copy()]
    return arrays


def _read_lines(path: str) -> list[str]:
    with PTB.reading(path), open(path, encoding="utf-8-sig") as file:
        return list(file)


def _read_words(path: str) -> list[str]:
    return [word for line in _read_lines(path) for word in (*line.split(), "<eos>")]


def _number_words(part: str) -> Sequence[np.ndarray]:
    vocabulary = get_ptb_words_vocabulary()
    words = _read_words(path := PTB.fetch(f"ptb.{part}.txt"))
    try:
        return [np.array([vocabulary[word] for word in words], np.int32)]
    except KeyError as error:
        raise ValueError(
            f"get_ptb_words: {path} has the word {error}, which {PTB.path('vocab.txt')} lacks"
        ) from None
