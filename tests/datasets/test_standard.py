"""The standard datasets and the download cache, against a server on this machine."""

import hashlib
import http.server
import os
import socket
import threading
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import dataset, datasets
from chainerlite._io import console
from chainerlite.dataset import _download
from chainerlite.datasets import _sources
from tests.datasets.published import DIGITS, FILES, LABELS, PHOTOS, idx, tar

SOURCES = [each for each in vars(_sources).values() if isinstance(each, _sources.Source)]
MNIST = Path("root/pfnet/chainer/mnist")


class Handler(http.server.BaseHTTPRequestHandler):
    """The first part of a path says how to answer."""

    def do_GET(self):
        self.server.requests.append(self.path)
        _, manner, name = self.path.split("/")
        if manner == "forbidden":
            return self.send_error(403)
        if manner == "garbled":
            return self.wfile.write(b"Hello\r\n")
        data = b"<html>Sign in</html>" if manner == "wrong" else FILES[name]
        self.send_response(200)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        return self.wfile.write(data[: len(data) // 2] if manner == "cut" else data)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def _running():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture(autouse=True)
def server(_running, monkeypatch, tmp_path):
    """Takes the place of every real address, in every test."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_download, "_root", str(tmp_path / "root"))
    for source in SOURCES:
        monkeypatch.setattr(source, "mirrors", [f"{_running.url}/good/"])
        monkeypatch.setattr(
            source, "md5", {k: hashlib.md5(FILES[k]).hexdigest() for k in source.md5}
        )
    _running.requests = []
    return _running


def put(source):
    for name in source.md5:
        Path(source.path(name)).write_bytes(FILES[name])


def files():
    return sorted(path.name for path in Path("root").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "source", [_sources.MNIST, _sources.FASHION_MNIST, _sources.KUZUSHIJI], ids=lambda s: s.call
)
def test_mnist_is_downloaded_once_into_chainers_cache(source, server, capsys):
    for _ in range(2):
        train, test = getattr(datasets, source.call)(ndim=2, scale=255)
        x, t = dataset.concat_examples(train[:] + test[:])
        assert (len(train), x.dtype, t.dtype) == (3, np.float32, np.int32)
        assert (x.tolist(), t.tolist()) == (DIGITS.tolist(), LABELS[:5].tolist())
    assert len(server.requests) == 4
    lines = capsys.readouterr().err.split("\n")
    assert (sum("100%" in line for line in lines), "".join(lines).isprintable()) == (4, True)
    with np.load(f"root/pfnet/chainer/{source.folder}/test.npz") as cache:
        assert (cache["x"].shape, cache["x"].dtype, cache["y"].dtype) == ((2, 784), "u1", "u1")


def test_svhn_has_its_channels_first_and_0_for_the_digit_0(server):
    assert len(datasets.get_svhn()) == len(server.requests) == 2
    parts = datasets.get_svhn(scale=255, add_extra=True)
    x, t = dataset.concat_examples([example for part in parts for example in part])
    assert (x.reshape(7, -1).tolist(), t.tolist()) == (PHOTOS.tolist(), LABELS.tolist())


@pytest.mark.parametrize("source", [_sources.CIFAR10, _sources.CIFAR100], ids=lambda s: s.call)
def test_cifar_is_read_from_its_binary_version(source):
    for _ in range(2):
        train, test = getattr(datasets, source.call)()
        x, t = dataset.concat_examples(train[:] + test[:])
        assert (len(train), t.tolist(), t.dtype) == (5, LABELS.tolist(), np.int32)
        np.testing.assert_allclose(x, PHOTOS.reshape(7, 3, 32, 32) / 255, rtol=1e-6)


def test_words_are_numbered_in_the_order_of_the_training_text():
    for _ in range(2):
        texts = datasets.get_ptb_words()
        assert [x.tolist() for x in texts] == [[0, 1, 2, 3, 0, 4, 3], [1, 0, 3, 3], [2, 3]]
        assert texts[0].dtype == np.int32
        assert list(datasets.get_ptb_words_vocabulary()) == ["the", "cat", "sat", "<eos>", "<unk>"]


@pytest.mark.parametrize("source", SOURCES, ids=lambda s: s.call)
def test_with_no_download_the_error_says_what_to_put_where_and_that_works(source, server):
    source.mirrors = [f"{server.url}/forbidden/"]
    with pytest.raises(OSError, match="could not download") as caught:
        getattr(datasets, source.call)()
    folder, *lines = str(caught.value).partition("put these files in ")[2].splitlines()
    for line in lines:
        name = line.split()[0].rpartition("/")[2]
        Path(folder, name).write_bytes(FILES[name])
    assert len(getattr(datasets, source.call)()[0]) in (3, 5, 7)
    assert len(server.requests) == 1


def test_a_cache_alone_is_enough(server):
    MNIST.mkdir(parents=True)
    for name in "train", "test":
        np.savez_compressed(MNIST / name, x=DIGITS.reshape(5, 784), y=LABELS[:5])
    with chainerlite.using_config("dtype", np.float64):
        train, _ = datasets.get_mnist(withlabel=False, ndim=3, rgb_format=True, scale=2)
    np.testing.assert_allclose(train, np.stack([DIGITS / 127.5] * 3, 1), rtol=1e-15)
    assert server.requests == []


@pytest.mark.parametrize(
    ("manner", "cause"),
    [
        ("forbidden", "403"),
        ("cut", "bytes"),
        ("wrong", "does not match"),
        ("garbled", "Hello"),
    ],
)
def test_a_failed_download_leaves_nothing_and_the_next_mirror_is_tried(manner, cause, server):
    _sources.MNIST.mirrors = [f"{server.url}/{manner}/"]
    with pytest.raises(OSError, match=rf"(?s)could not download.*{cause}.*in .*mnist.*t10k-labels"):
        datasets.get_mnist()
    assert os.listdir(MNIST) == []
    _sources.MNIST.mirrors.append(f"{server.url}/good/")
    assert len(datasets.get_mnist()[0]) == 3


def test_a_mirror_that_never_answers_is_given_up(monkeypatch):
    monkeypatch.setattr(_download, "_TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _sources.PTB.mirrors = [f"http://127.0.0.1:{silent.getsockname()[1]}/"]
        with pytest.raises(OSError, match=r"(?s)could not download.*timed out"):
            datasets.get_ptb_words()


def test_with_no_network_the_error_lists_the_files_that_are_missing(monkeypatch):
    def offline(*args, **kwargs):
        raise urllib.error.URLError("no route to host")

    put(_sources.MNIST)
    (MNIST / "t10k-labels-idx1-ubyte.gz").unlink()
    monkeypatch.setattr(urllib.request, "urlopen", offline)
    with pytest.raises(OSError, match="no route to host") as caught:
        datasets.get_mnist()
    advice = str(caught.value).partition("put these files in ")[2].splitlines()
    assert (Path(advice[0]), len(advice)) == (MNIST.absolute(), 2)
    assert "t10k-labels-idx1-ubyte.gz" in advice[1]


def test_ctrl_c_in_a_download_or_in_writing_the_cache_leaves_nothing(monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(console.Bar, "draw", interrupt)  # the bytes have been written
        datasets.get_mnist()
    assert os.listdir(MNIST) == []
    monkeypatch.setattr(os, "fsync", interrupt)
    put(_sources.MNIST)
    with pytest.raises(KeyboardInterrupt):
        datasets.get_mnist()
    assert sorted(os.listdir(MNIST)) == sorted(_sources.MNIST.md5)


def test_a_file_that_is_not_the_published_one_is_used_with_a_warning():
    put(_sources.MNIST)
    (MNIST / "train-labels-idx1-ubyte.gz").write_bytes(idx(np.uint8([7, 7, 7])))
    with pytest.warns(UserWarning, match="train-labels-idx1-ubyte.gz is not the published file"):
        assert datasets.get_mnist()[0][0][1] == 7


def test_the_published_file_of_another_dataset_is_refused():
    name, clothes = "train-labels-idx1-ubyte.gz", idx(np.uint8([7, 7, 7]))
    _sources.FASHION_MNIST.md5[name] = hashlib.md5(clothes).hexdigest()
    put(_sources.MNIST)
    (MNIST / name).write_bytes(clothes)
    with pytest.raises(ValueError, match=f"is the {name} of get_fashion_mnist; replace it"):
        datasets.get_mnist()
    assert not (MNIST / "train.npz").exists()


@pytest.mark.filterwarnings("ignore:.*not the published file")
@pytest.mark.parametrize(
    ("source", "name", "data", "cause"),
    [
        ("MNIST", "train.npz", b"", "delete it"),
        ("MNIST", "train.npz", b"PK\x03\x04 cut", "delete it"),
        ("MNIST", "train-images-idx3-ubyte.gz", b"<html>", "Not a gzipped file"),
        ("MNIST", "train-images-idx3-ubyte.gz", idx(DIGITS)[:-20], "ended before"),
        ("MNIST", "train-images-idx3-ubyte.gz", idx(LABELS), "IDX file of images"),
        ("MNIST", "train-images-idx3-ubyte.gz", idx(DIGITS), "has 5 images, but .* 3 labels"),
        ("CIFAR10", "cifar-10-binary.tar.gz", tar({"py/data_batch_1": b""}), "binary version"),
        ("CIFAR100", "cifar-100-binary.tar.gz", tar({"train.bin": b"1"}), "whole train.bin"),
        ("CIFAR100", "cifar-100-binary.tar.gz", FILES["cifar-100-binary.tar.gz"][:9000], "delete"),
        ("PTB", "ptb.valid.txt", b"dog", "the word 'dog', which .*vocab.txt lacks"),
        ("PTB", "ptb.valid.txt", b"\xff", "utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(source, name, data, cause):
    put(source := getattr(_sources, source))
    Path(source.path(name)).write_bytes(data)
    with pytest.raises(ValueError, match=f"(?s){source.call}: .*{name}.*{cause}"):
        getattr(datasets, source.call)()


def test_a_cache_is_never_unpickled():
    MNIST.mkdir(parents=True)
    np.savez(MNIST / "train", x=np.array([{}]), y=LABELS)
    with pytest.raises(ValueError, match=r"train\.npz: it holds pickled Python objects"):
        datasets.get_mnist()


def test_bad_arguments_are_refused_before_any_download(server):
    with pytest.raises(ValueError, match=r"get_cifar10: ndim must be one of \[1, 3\], got 2"):
        datasets.get_cifar10(ndim=2)
    with pytest.raises(TypeError, match="get_mnist: needs a floating-point dtype, got uint8"):
        datasets.get_mnist(dtype=np.uint8)
    assert server.requests == []


def test_the_root_can_be_moved():
    dataset.set_dataset_root("elsewhere")
    path = dataset.get_dataset_directory("mine", create_directory=False)
    assert (Path(path), os.path.exists(path)) == (Path("elsewhere/mine"), False)
    assert os.path.isdir(dataset.get_dataset_directory("mine"))
    assert dataset.get_dataset_root() == "elsewhere"


def test_cached_download_fetches_once(server):
    url = f"{server.url}/good/ptb.test.txt"
    expected = Path("root/_dl_cache", hashlib.md5(url.encode()).hexdigest()).absolute()
    assert [dataset.cached_download(url) for _ in range(2)] == [str(expected)] * 2
    assert (expected.read_bytes(), len(server.requests)) == (b" sat", 1)


@pytest.mark.parametrize("manner", ["forbidden", "cut"])
def test_a_failed_cached_download_leaves_nothing_and_says_where_the_file_goes(manner, server):
    with pytest.raises(
        urllib.error.URLError, match=r"save .*ptb.test.txt as .*_dl_cache"
    ) as caught:
        dataset.cached_download(f"{server.url}/{manner}/ptb.test.txt")
    if isinstance(caught.value, urllib.error.HTTPError):
        caught.value.close()
    assert os.listdir("root/_dl_cache") == []


def test_cache_or_load_file_creates_once_and_only_whole():
    def create(path):
        Path(path).write_text("half")
        return Path("raw.txt").read_text()

    with pytest.raises(FileNotFoundError, match=r"raw\.txt"):
        dataset.cache_or_load_file("root/a.txt", create, None)
    with pytest.raises(FileNotFoundError, match=r"but it left \['a.txt.npy'\]"):
        dataset.cache_or_load_file("root/a.txt", lambda path: np.save(path, 1), None)
    assert files() == []
    Path("raw.txt").write_text("created")
    results = [dataset.cache_or_load_file("root/a.txt", create, os.path.getsize) for _ in range(2)]
    assert (results, files()) == (["created", 4], ["a.txt"])
    dataset.cache_or_load_file("root/folder", os.mkdir, None)
    assert os.path.isdir("root/folder")
