"""Tabular datasets, and images inside zip files."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chainerlite import datasets
from chainerlite.dataset import tabular

TABLE = tabular.from_data((("a", np.arange(4)), ("b", list("wxyz"))))


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        (TABLE.slice[::-2], [(3, "z"), (1, "x")]),
        (TABLE.slice[[0, -1], ("b", 0)], [("w", 0), ("z", 3)]),
        (TABLE.slice[[True, False, False, True], "b"], ["w", "z"]),
        (TABLE.slice[:1].asdict(), [{"a": 0, "b": "w"}]),
        (TABLE.slice[3:].concat(TABLE.slice[:1]).slice[::-1], [(0, "w"), (3, "z")]),
        (TABLE.join(tabular.from_data(("c", abs), size=4)).slice[2:3], [(2, "y", 2)]),
        (TABLE.transform(("c",), lambda a, b: (int(a) * b,)).slice[1:3], [("x",), ("yy",)]),
        (TABLE.asdict().transform_batch("c", lambda a, b: np.multiply(a, 2)).slice[[3, 0]], [6, 0]),
        (tabular.DelegateDataset(TABLE).slice[1:2], [(1, "x")]),
    ],
)
def test_a_view_of_a_table_has_its_rows(table, rows):
    assert list(table) == [table[i] for i in range(len(table))] == rows


def test_a_table_is_fetched_by_column_and_converted():
    a, b = TABLE.convert(TABLE.fetch())
    assert (a.tolist(), b.tolist()) == ([0, 1, 2, 3], list("wxyz"))
    assert TABLE.with_converter(lambda a, b: b).convert(TABLE.fetch()) == list("wxyz")


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: TABLE.slice[:, "c"], KeyError),
        (lambda: TABLE.slice[[4]], IndexError),
        (lambda: TABLE.join(TABLE), ValueError),
        (lambda: TABLE.concat(TABLE.slice[:, "a"]), ValueError),
        (lambda: tabular.from_data(([1], [1, 2])), ValueError),
    ],
)
def test_a_view_that_cannot_be_is_refused(call, kind):
    with pytest.raises(kind):
        call()


@pytest.fixture
def archive():
    with zipfile.ZipFile("images.zip", "w") as file:
        for name in "set/", "__MACOSX/set/._a.png", "set/.DS_Store", "set/Thumbs.db":
            file.writestr(name, "")
        for name, gray in ("set/a.png", 10), ("set/b c.png", 20):
            Image.new("L", (2, 1), gray).save(data := io.BytesIO(), "png")
            file.writestr(name, data.getvalue())
    return "images.zip"


def test_an_archive_gives_its_images_and_not_what_the_system_added(archive):
    images = pickle.loads(pickle.dumps(datasets.ZippedImageDataset(archive)))
    assert [x.tolist() for x in images] == [[[[10, 10]]], [[[20, 20]]]]
    assert images.get_example("set/b c.png").dtype == np.float32
    assert datasets.MultiZippedImageDataset([archive] * 2)[3].max() == 20
    Path("labels.txt").write_bytes(b"\xef\xbb\xbfset/b c.png 7\r\n\r\n")
    ((x, t),) = datasets.LabeledZippedImageDataset(archive, "labels.txt")
    assert (x.max(), t) == (20, 7)


def test_a_file_that_is_no_archive_is_named():
    Path("images.zip").write_text("<html>")
    with pytest.raises(ValueError, match=r"cannot read images\.zip"):
        datasets.ZippedImageDataset("images.zip")
