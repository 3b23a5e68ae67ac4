"""Small files in the formats in which the standard datasets are published."""

import gzip
import io
import struct
import tarfile

import numpy as np
import scipy.io

_rng = np.random.default_rng(0)
DIGITS = _rng.integers(0, 256, (5, 28, 28), np.uint8)
PHOTOS = _rng.integers(0, 256, (7, 3072), np.uint8)
LABELS = np.uint8([3, 1, 4, 9, 5, 0, 2])


def idx(array):
    header = struct.pack(f">4B{array.ndim}i", 0, 0, 8, array.ndim, *array.shape)
    return gzip.compress(header + array.tobytes(), mtime=0)


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def mat(part):
    """SVHN has its examples along the last axis, and 10 for the digit 0."""
    images = PHOTOS[part].reshape(-1, 3, 32, 32).transpose(2, 3, 1, 0)
    scipy.io.savemat(file := io.BytesIO(), {"X": images, "y": (LABELS[part, None] + 9) % 10 + 1})
    return file.getvalue()


_ten = np.column_stack([LABELS, PHOTOS])
_hundred = np.column_stack([LABELS + 10, LABELS, PHOTOS])
FILES = {
    "train-images-idx3-ubyte.gz": idx(DIGITS[:3]),
    "train-labels-idx1-ubyte.gz": idx(LABELS[:3]),
    "t10k-images-idx3-ubyte.gz": idx(DIGITS[3:]),
    "t10k-labels-idx1-ubyte.gz": idx(LABELS[3:5]),
    "cifar-10-binary.tar.gz": tar(
        {
            "cifar-10-batches-bin/test_batch.bin": _ten[5:].tobytes(),
            "cifar-10-batches-bin/readme.html": b"<html>",
            **{
                f"cifar-10-batches-bin/data_batch_{i + 1}.bin": _ten[i].tobytes()
                for i in (0, 3, 2, 1, 4)
            },
        }
    ),
    "cifar-100-binary.tar.gz": tar(
        {
            "cifar-100-binary/train.bin": _hundred[:5].tobytes(),
            "cifar-100-binary/test.bin": _hundred[5:].tobytes(),
        }
    ),
    "train_32x32.mat": mat(slice(3)),
    "test_32x32.mat": mat(slice(3, 6)),
    "extra_32x32.mat": mat(slice(6, 7)),
    "ptb.train.txt": b" the cat sat \n the <unk> \n",
    "ptb.valid.txt": b" cat the \n\n",
    "ptb.test.txt": b" sat",
}
