"""Datasets, converters, caches and the helpers for tests, in both libraries."""

import gc
import itertools
import os
import pickle
import warnings
from pathlib import Path

import chainer
import chainer.testing
import numpy as np
import pytest
from PIL import Image

import chainerlite
import chainerlite.testing
from chainerlite.datasets import _sources
from tests.datasets.published import FILES, LABELS, PHOTOS, tar
from tests.oracle.comparing import same, same_error, same_or_refused

# Chainer leaves files open.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

X = np.arange(12, dtype=np.float32).reshape(6, 2)
INDEXES = [
    *(0, 3, -1, -3, np.int32(2), np.uint8(1)),
    *(slice(None), slice(1, 9), slice(None, None, -2), slice(3, 1), slice(-2, None)),
    *([], [2, 0, 2], np.array([1, -1]), np.array([[0, 1]])),
]
DATASETS = [
    lambda d: d.TupleDataset(X, X[:, 0]),
    lambda d: d.TupleDataset("abcdef", d.SubDataset(X, 0, 6)),
    lambda d: d.DictDataset(x=X, t=np.arange(6)),
    lambda d: d.SubDataset(X, 1, 5),
    lambda d: d.SubDataset(d.TupleDataset(X), 2, 6, [5, 3, 1, 0, 2, 4]),
    lambda d: d.ConcatenatedDataset(X[:2], [], "abc"),
    lambda d: d.TransformDataset(X, lambda x: (x * 2, 1)),
]


@pytest.fixture(autouse=True, scope="module")
def _no_open_file_outlives_these_tests():
    yield
    with warnings.catch_warnings(action="ignore"):
        gc.collect()


@pytest.mark.parametrize("make", DATASETS)
def test_indexing(make):
    same(lambda c: (len(make(c.datasets)), list(make(c.datasets))))
    for index in INDEXES:
        same_or_refused(lambda c, index=index: make(c.datasets)[index])
    for index in 6, -7:
        same_error(lambda c, index=index: make(c.datasets)[index])


@pytest.mark.parametrize("size", range(9))
def test_splits(size):
    def contents(parts):
        return type(parts)(map(contents, parts)) if isinstance(parts, list | tuple) else parts[:]

    for n, (name, suffix, last) in itertools.product(
        range(size + 2),
        [
            (name, *how)
            for name in ("split_dataset", "split_dataset_n", "get_cross_validation_datasets")
            for how in [("", None), ("", list(range(size))[::-1]), ("_random", 3)]
        ],
    ):
        call, args = name + suffix, (list(range(size)), n, last)
        same_or_refused(lambda c, call=call, args=args: contents(getattr(c.datasets, call)(*args)))


@pytest.mark.parametrize(
    "call",
    [
        lambda c: c.datasets.TupleDataset(),
        lambda c: c.datasets.TupleDataset("a", "ab"),
        lambda c: c.datasets.DictDataset(),
        lambda c: c.datasets.DictDataset(a="a", b="ab"),
        lambda c: c.datasets.SubDataset("ab", -1, 1),
        lambda c: c.datasets.SubDataset("ab", 0, 3),
        lambda c: c.datasets.SubDataset("ab", 0, 1, [0]),
        lambda c: c.datasets.SubDataset("ab", 0, 2)[0.5],
        lambda c: c.datasets.ConcatenatedDataset("ab")[-1],
        lambda c: c.datasets.split_dataset("ab", 1.0),
        lambda c: c.datasets.split_dataset("ab", -1),
        lambda c: c.datasets.split_dataset_random("ab", 3),
        lambda c: c.datasets.split_dataset_n("ab", 1.0),
        lambda c: c.datasets.get_cross_validation_datasets("ab"),
        lambda c: c.datasets.get_cross_validation_datasets("ab", 3),
        lambda c: c.datasets.TextDataset([]),
        lambda c: c.datasets.TextDataset("absent"),
        lambda c: c.datasets.TextDataset(["a"], encoding=["ascii"] * 2),
        lambda c: c.datasets.ImageDataset(["absent"])[0],
        lambda c: c.datasets.open_pickle_dataset("absent"),
        lambda c: len(c.dataset.DatasetMixin()),
        lambda c: c.dataset.DatasetMixin()[0],
        lambda c: c.dataset.converter()(1),
        lambda c: c.dataset.concat_examples([]),
        lambda c: c.dataset.concat_examples([X, X[:1]]),
        lambda c: c.dataset.concat_examples([X, X[0, 0]], padding=0),
        lambda c: c.dataset.concat_examples([{"a": 1}, {"b": 1}]),
        lambda c: c.dataset.concat_examples([{"a": 1}], padding={}),
        lambda c: c.dataset.concat_examples([(1, 2)], padding=(0,)),
        lambda c: c.dataset.to_device(-1, "text".split),
        lambda c: c.dataset.to_device(-1, {"a": X}),
        lambda c: c.dataset.to_device(-1, c.Variable(X)),
        lambda c: c.testing.product([{"a": 1}]),
        lambda c: c.testing.product(1),
        lambda c: c.testing.assert_allclose(X, X + 1e-3),
        lambda c: c.utils.argument.parse_kwargs({"a": 1}, ("b", 2)),
        lambda c: c.utils.argument.parse_kwargs({"a": 1}, a="gone"),
        lambda c: c.utils.argument.assert_kwargs_empty({"a": 1}),
    ],
)
def test_errors(call):
    same_error(call)


FIELDS = [
    *([1, 2], [1, 0.5], [True, False], [np.float32(1), np.float32(2)], [np.int8(1), 300]),
    *([[1, 2], [3, 4]], [X[0], [1, 2]], [[1, 2], X[0]], [np.array(1, "i"), np.array(2, "i")]),
    *([X, X], [X.T, X.T], [X, X.astype("d")], [X[:0], X[:0]], [X.astype("e"), X]),
    *([X[:2], X.T], [X[0], X[:, 0].astype("d")], [np.int32([1]), np.array([])]),
    *([np.uint8([1]), np.uint8([1, 2])], [np.int32([1]), np.int64([1, 2])], [X[:0], X]),
    *([np.array([True]), np.array([True, False])], [np.array(["a"]), np.array(["b"])]),
]


def chainer_would_change(padding, field):
    """Says whether it would force the padding into the first dtype, where we take a wider one."""
    fill = padding[0] if isinstance(padding, tuple) else padding
    fill = np.array(fill["x"] if isinstance(fill, dict) else fill or 0)
    is_padded = len(set(map(np.shape, field))) > 1
    return is_padded and fill.astype(np.asarray(field[0]).dtype) != fill


@pytest.mark.parametrize("field", FIELDS)
def test_batches(field):
    batches = field, tuple(field), [(x, 1) for x in field], [{"x": x, "t": 1} for x in field]
    paddings = None, 0, -1, 0.5, (-1, None), {"x": 7, "t": 0}
    for args in itertools.product(batches, [None, -1, "@numpy"], paddings):
        if isinstance(args[2], tuple | dict) and type(args[2]) is not type(args[0][0]):
            continue
        if not chainer_would_change(args[2], field):
            same_or_refused(lambda c, args=args: c.dataset.concat_examples(*args))
    for name, padding in itertools.product(
        ["_concat_arrays", "_concat_arrays_with_padding"], [None, -1]
    ):
        if (padding or name == "_concat_arrays") and not chainer_would_change(padding, field):
            same_or_refused(
                lambda c, name=name, padding=padding: getattr(
                    getattr(c.dataset, "convert", c.dataset), name
                )(field, padding)
            )


@pytest.mark.parametrize("device", [None, -1, -2, np.int32(-1), "@numpy"])
def test_to_device(device):
    for x in X, None, (X, None), [X, X], (), np.float32(1), 1, 0.5:
        same_or_refused(lambda c, x=x: c.dataset.to_device(device, x))
    same(lambda c: c.dataset.to_device(device, X) is X)
    same(lambda c: c.dataset.converter()(lambda batch, device: str(device))([], device=device))


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_images(mode):
    image = Image.fromarray(PHOTOS[0, :18].reshape(2, 3, 3))
    (image.convert("L") if mode == "I;16" else image).convert(mode).save("a.png")
    Path("paths").write_text("a.png \n")
    Path("pairs").write_text("a.png\t3\n")
    for dtype in None, np.uint8, np.float16:
        same(lambda c, dtype=dtype: c.datasets.ImageDataset("paths", dtype=dtype)[:])
        same(lambda c, dtype=dtype: c.datasets.LabeledImageDataset("pairs", ".", dtype, "q")[:])
    same(lambda c: c.datasets.LabeledImageDataset([("a.png", [1, 2])])[0])
    read = (
        chainer.datasets.image_dataset._read_image_as_array,
        chainerlite.datasets.image_dataset._read_image_as_array,
    )
    same(lambda c: read[c is chainerlite]("a.png", np.float32))
    for row in "a.png", "a.png 1 2", "a.png x":
        Path("pairs").write_text(row)
        same_error(lambda c: c.datasets.LabeledImageDataset("pairs"))


def test_text():
    Path("a").write_bytes("\ufeffé\r\n\r\nb\rc\nlast".encode())
    for paths, *options in itertools.product(
        ["a", ["a"], ("a", "a")],
        ["utf-8", "utf-8-sig", "ascii"],
        ["replace", "ignore"],
        [None, "", "\n", "\r\n"],
        [None, lambda *lines: len(lines[0]) > 2],
    ):
        same(lambda c, args=(paths, *options): c.datasets.TextDataset(*args)[::-1])
    same_error(lambda c: c.datasets.TextDataset("a", "utf-8")[-1])
    same_error(lambda c: c.datasets.TextDataset(["a", "a"], "utf-8", newline=[None, "\n"]))


@pytest.mark.parametrize("writing", [chainer, chainerlite])
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_files_of_pickles_go_both_ways(writing, protocol):
    with writing.datasets.open_pickle_dataset_writer("data", protocol) as writer:
        for example in (X, 1), None, {"a": "b"}:
            writer.write(example)

    def read(c):
        with c.datasets.open_pickle_dataset("data") as examples:
            return len(examples), examples[::-1], examples[-1]

    same(read)


@pytest.fixture(params=["each its own", "Chainer's", "ours"])
def caches(request, monkeypatch):
    """Each library converts the raw files itself, or only reads what the other has cached."""
    raw = {name: FILES[name] for name in FILES if "cifar" not in name}
    raw["cifar-100-python.tar.gz"] = tar(
        {
            f"cifar-100-python/{name}": pickle.dumps(
                {"data": PHOTOS[part], "fine_labels": LABELS[part].tolist()}
            )
            for name, part in [("train", slice(5)), ("test", slice(5, 7))]
        }
    )
    for name, data in raw.items():
        Path(name).write_bytes(data)
    for name in "cifar-10-binary.tar.gz", "cifar-100-binary.tar.gz":
        Path(name).write_bytes(FILES[name])
    monkeypatch.setattr(chainer.dataset.download, "cached_download", os.path.basename)
    monkeypatch.setattr(_sources.Source, "fetch", lambda self, name: name)
    monkeypatch.setattr(chainer.dataset.download, "_dataset_root", "one")
    root = "two" if request.param == "each its own" else "one"
    monkeypatch.setattr(chainerlite.dataset._download, "_root", root)
    first = chainer if request.param == "Chainer's" else chainerlite
    for name in "get_mnist", "get_fashion_mnist", "get_cifar100", "get_ptb_words":
        getattr(first.datasets, name)()
    return request.param


def exactly(parts):
    arrays = [x for part in parts for x in getattr(part, "_datasets", [part])]
    return [type(part).__name__ for part in parts], [
        (x.shape, x.dtype, x.tobytes()) for x in arrays
    ]


def test_standard_datasets(caches):
    cifars = ["get_cifar100", "get_cifar10"] if caches == "ours" else ["get_cifar100"]
    if caches == "ours":  # Chainer converts only a CIFAR-10 of the full size
        chainerlite.datasets.get_cifar10()
    for args in itertools.product([True, False], [1, 3], [1.0, 255, 0.3], [None, "e", "d"]):
        for name in cifars:
            same(lambda c, name=name, args=args: exactly(getattr(c.datasets, name)(*args)))
        same(lambda c, args=args: exactly(c.datasets.get_mnist(*args)))
    for args in itertools.product([True], [1, 2, 3], [2.0], ["f"], ["q"], [True, False]):
        same(lambda c, args=args: exactly(c.datasets.get_fashion_mnist(*args)))
    same(lambda c: c.datasets.get_fashion_mnist_labels())
    same(lambda c: (c.datasets.get_ptb_words(), c.datasets.get_ptb_words_vocabulary()))
    same_error(lambda c: c.datasets.get_mnist(ndim=4))
    same_error(lambda c: c.datasets.get_cifar100(ndim=2))


def test_a_download_that_chainer_has_cached_is_reused(monkeypatch):
    monkeypatch.setattr(chainer.dataset.download, "_dataset_root", "root")
    monkeypatch.setattr(chainerlite.dataset._download, "_root", "root")
    (original := Path("weights").absolute()).write_text("1")
    path = chainer.dataset.cached_download(original.as_uri())
    original.unlink()
    assert chainerlite.dataset.cached_download(original.as_uri()) == path


def test_small_helpers():
    for given in {}, {"b": [1, 2], "a": (3, 4)}, {"a,b": [(1, 2)], "c": []}, [[{"a": 1}, {}]] * 2:
        same(lambda c, given=given: c.testing.product(given))
    same(lambda c: c.testing.product_dict([{"a": 1}, {"a": 2}], [{"a": 3, "b": 4}, {}]))
    for x, dtype in itertools.product([1, 0.5, np.float32(1), X], [None, np.int32]):
        same(lambda c, x=x, dtype=dtype: c.utils.force_array(x, dtype))
    same(lambda c: [c.utils.size_of_shape(shape) for shape in [(), (2, 0), (2, np.int32(3))]])
    same(lambda c: c.utils.argument.parse_kwargs({"b": 1}, ("a", 2), ("b", 3), b="taken first"))
