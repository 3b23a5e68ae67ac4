"""Datasets of images, of lines of text and of pickles."""

import copy
import gzip
import io
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chainerlite import datasets

COLOUR = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
GREY = COLOUR[:, :, 0]


@pytest.fixture
def images():
    os.mkdir("images")
    Image.fromarray(COLOUR).save("images/a.png")
    Image.fromarray(GREY).save("images/my  é 2.png")


def test_images_have_their_channels_first(images):
    colour, grey = datasets.ImageDataset(["a.png", Path("my  é 2.png")], "images")
    assert (colour.dtype, colour.tolist()) == (np.float32, COLOUR.transpose(2, 0, 1).tolist())
    assert grey.tolist() == [GREY.tolist()]
    x, t = datasets.LabeledImageDataset([("a.png", 4)], "images", np.uint8, np.int8)[0]
    assert (x.dtype, x.flags.writeable, t.dtype, t.shape, t) == (np.uint8, True, np.int8, (), 4)


@pytest.mark.parametrize(
    "form",
    [
        "{} {}\n{} {}",
        "\ufeff{} {}\r\n{} {}\r\n",
        "{} {}\r{} {}\r",
        "\n{} {}\n \t\n{} {}\n\n",
        "{}\t{}\t\n  {}   {} \n",
        "{}\xa0{}\n{}\u3000{}\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_typed(images, form):
    Path("pairs").write_bytes(form.format("a.png", 0, "my  é 2.png", -1).encode())
    Path("paths").write_bytes(form.format("a.png", "", "my  é 2.png", "").encode())
    pairs = datasets.LabeledImageDataset("pairs", "images")
    assert [(x.shape, t) for x, t in pairs] == [((3, 2, 3), 0), ((1, 2, 3), -1)]
    paths = datasets.ImageDataset(Path("paths"), "images")
    assert [x.shape for x in paths] == [(3, 2, 3), (1, 2, 3)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"a.png", "integer label, got 'a.png'"),
        (b"a.png,1", "a space or tab"),
        (b"a.png cat", "integer label"),
        (b"a.png 1.5", "integer label"),
        (b"a.png 1 2", "one label, got 'a.png 1 2', and there is no file"),
        (b"\xe9.png 1", "save it as UTF-8"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(images, row, cause):
    Path("list.txt").write_bytes(b"a.png 0\n\n" + row)
    with pytest.raises(ValueError, match=rf"list\.txt, line 3 .*{cause}"):
        datasets.LabeledImageDataset("list.txt", "images")


def test_an_image_that_cannot_be_read_is_traced_to_its_line(images):
    Path("images/cut.png").write_bytes(Path("images/a.png").read_bytes()[:45])
    Path("paths").write_text("a.png\n\ngone.png\n")
    Path("pairs").write_text("a.png 0\ncut.png 1\n")
    with pytest.raises(FileNotFoundError, match=r"gone\.png, which is named in paths, line 3"):
        datasets.ImageDataset("paths", "images")[1]
    with pytest.raises(OSError, match=r"cut\.png, which is named in pairs, line 2"):
        datasets.LabeledImageDataset("pairs", "images")[1]


def test_a_path_that_the_system_refuses_is_traced_to_its_line():
    Path("paths").write_bytes("a.png".encode("utf-16-le"))
    with pytest.raises(ValueError, match="named in paths, line 1"):
        datasets.ImageDataset("paths")[0]


def test_without_pillow_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImportError, match="pip install pillow"):
        datasets.ImageDataset([])


def test_text_files_are_read_side_by_side():
    Path("en").write_bytes(b"one\r\n\r\nthree")
    Path("ja").write_bytes("一\n二\n三\n".encode("utf-16"))
    assert datasets.TextDataset(Path("en"), newline="")[::-2] == ["three", "one\r\n"]
    pairs = datasets.TextDataset(
        ["en", "ja"], ["ascii", "utf-16"], filter_func=lambda en, ja: en.strip()
    )
    assert list(pairs) == [("one\n", "一\n"), ("three", "三\n")]
    pairs.close()
    with pytest.raises(ValueError, match="closed file"):
        pairs[0]


def test_bad_text_files_are_named():
    Path("a").write_bytes(b"1\n2\n")
    Path("b").write_bytes(b"\xff\n")
    with pytest.raises(ValueError, match="but b has 1 and a has more"):
        datasets.TextDataset(["a", "b"], "latin-1")
    with pytest.raises(UnicodeDecodeError, match="b; give TextDataset its encoding="):
        datasets.TextDataset(["a", "b"], "utf-8")
    with pytest.raises(ValueError, match=r"one errors, or 2 of them, got \['strict'\]"):
        datasets.TextDataset(["a", "b"], errors=["strict"])


def test_a_writer_adds_whole_examples_that_can_be_read_at_once():
    with datasets.open_pickle_dataset_writer("data") as writer:
        writer.write({"a": 1})
        with pytest.raises(TypeError, match="cannot pickle"):
            writer.write([bytes(100_000), sys])
        writer.write(None)
        writer.flush()
        with datasets.open_pickle_dataset("data") as examples:
            assert (examples[:], examples[-2]) == ([{"a": 1}, None], {"a": 1})
    in_memory = datasets.PickleDataset(io.BytesIO(Path("data").read_bytes()))
    assert list(copy.deepcopy(in_memory)) == [{"a": 1}, None]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_file_of_pickles_that_is_cut_short_is_named(protocol):
    record = pickle.dumps(["ab", 1], protocol)
    for size in range(1, len(record)):
        Path("data").write_bytes(record + record[:size])
        with pytest.raises(pickle.UnpicklingError, match=r"data is damaged .* after 1 examples"):
            datasets.open_pickle_dataset("data")


LINES = [f"{i:0500}\n" for i in range(300)]


@pytest.fixture(params=["text", "pickles", "rb", "r+b"])
def on_disk(request):
    if request.param == "text":
        Path("data").write_text("".join(LINES))
        yield datasets.TextDataset("data")
        return
    Path("data").write_bytes(b"".join(map(pickle.dumps, LINES)))
    with open("data", "r+b" if request.param == "r+b" else "rb") as file:
        by_name = request.param == "pickles"
        yield datasets.open_pickle_dataset("data") if by_name else datasets.PickleDataset(file)


def test_a_copy_opens_the_file_again_from_any_folder(on_disk, monkeypatch):
    monkeypatch.chdir("..")
    other = pickle.loads(pickle.dumps(on_disk))
    on_disk.close()
    assert list(other) == LINES


def test_threads_take_turns(on_disk):
    order = np.random.permutation(3000) % len(LINES)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(on_disk.get_example, order)) == [LINES[i] for i in order]


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_does_not_move_its_parents_place(on_disk):
    assert on_disk[0] == LINES[0]
    child = multiprocessing.get_context("fork").Process(target=on_disk.get_example, args=[200])
    child.start()
    child.join()
    assert (child.exitcode, list(on_disk)) == (0, LINES)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_refuses_a_file_whose_place_it_would_share(capfd):
    Path("data").write_bytes(gzip.compress(pickle.dumps(1)))
    for file, exit_code in (gzip.open("data"), 1), (io.BytesIO(pickle.dumps(1)), 0):  # noqa: SIM115
        with datasets.PickleDataset(file) as examples:
            child = multiprocessing.get_context("fork").Process(target=list, args=[examples])
            child.start()
            child.join()
        assert child.exitcode == exit_code
    assert "needs a file that it can open again by name" in capfd.readouterr().err


def test_a_tiff_that_is_tagged_as_turned_is_not_scrambled():
    upright, tags = np.uint8([[1, 2, 3], [4, 5, 6]]), Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save("a.tif", exif=tags)
    assert datasets.ImageDataset(["a.tif"])[0].tolist() == [upright.tolist()]


@pytest.mark.parametrize("label", [0.75, [1, 0.5], np.array([2**31])])
def test_a_label_is_not_cut_to_fit(label):
    Image.new("L", (1, 1)).save("a.png")
    with pytest.raises(ValueError, match=r"int32 holds, got .* for a\.png; pass another label_"):
        datasets.LabeledImageDataset([("a.png", label)])[0]
    assert np.all(datasets.LabeledImageDataset([("a.png", label)], label_dtype="f")[0][1] == label)
    assert [t for _, t in datasets.LabeledImageDataset([("a.png", 2.0), ("a.png", "3")])] == [2, 3]
