"""A dataset's CSV gives the same examples however it was saved, or an error that says why not."""

import numpy as np
import pytest

from chainerlite.nnp import NnpError, Options
from chainerlite.nnp._data.datasets import CsvDataset
from chainerlite.nnp._data.example_files import Files
from chainerlite.nnp._data.forms import Form

CLEAN = "x__0,x__1,y:label\n0.5,-1.25,1\n2,0.125,0\n"
EXAMPLES = [{"x": [0.5, -1.25], "y": [1]}, {"x": [2, 0.125], "y": [0]}]


def read_image(path, scales=True, fit_to=()):
    return Files(Options()).read(path, Form(fit_to, scales, resizes=True))


def read(folder, text, columns=None, encoding=None, **form):
    (path := folder / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    forms = columns and dict.fromkeys(columns, Form(**form))
    dataset = CsvDataset(path, Files(Options(encoding=encoding)), forms)
    assert all(x.dtype == np.float32 for example in dataset for x in example.values())
    return [{name: x.tolist() for name, x in example.items()} for example in dataset]


@pytest.fixture
def pillow():
    return pytest.importorskip("PIL.Image")


@pytest.mark.parametrize("columns", [None, ["x", "y"]])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        "x__10,y,x__9\n-1.25,1,0.5\n0.125,0,2\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        'x__0,x__1,y\n"0,5","-1,25",1\n2,"0,125",0\n',
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My data,,\nSaved,2024,\n\n" + CLEAN,
        CLEAN.replace("y:label", "y:label;no;yes;never;maybe"),
        'x__0;x__1;"y:label;no;yes"\n0,5;-1,25;1\n2;0,125;0\n',
        "#id,x__0:a,y,x__1:b,#note\n#1,0.5,1,-1.25,a;b;c;d;e;f\n#2,2,0,0.125\n",
        ",x__0,x__1,y\n0,0.5,-1.25,1\n1,2,0.125,0\n",
        CLEAN.replace("\n2", "\n# a remark\nx__0,x__1,y:label\n2"),
    ],
)
def test_ways_of_saving_give_the_same_examples(tmp_path, text, columns):
    assert read(tmp_path, text, columns=columns) == EXAMPLES


def test_only_the_columns_asked_for_are_read_in_any_letter_case(tmp_path):
    text = "X,Kind,photo\n1,cat,gone.png\n2,,\n"
    assert read(tmp_path, text, columns=["x"]) == [{"x": [1]}, {"x": [2]}]
    assert CsvDataset(tmp_path / "data.csv", Files(Options()), {}).names == ["X", "Kind", "photo"]
    with pytest.raises(NnpError, match="no column 'z'; it has 'X', 'Kind', 'photo'"):
        read(tmp_path, text, columns=["z"])
    assert read(tmp_path, "x,X\n1,2\n", columns=["X"]) == [{"X": [2]}]


@pytest.mark.parametrize("encoding", ["cp932", "utf-16"])
def test_another_encoding_is_an_option_that_the_error_names(tmp_path, encoding):
    data = CLEAN.replace("label", "ラベル").encode(encoding)
    with pytest.raises(NnpError, match=r"data\.csv: .*Options\(encoding="):
        read(tmp_path, data)
    assert read(tmp_path, data, encoding=encoding) == EXAMPLES


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty file"),
        ("x,y\n", "rows below the header"),
        ("1,2\n3,4\n", "line 1: needs a header"),
        ("x,x\n1,2\n", "line 1: needs each column once, got 'x'"),
        ("x__0,x\n1,2\n", "line 1: needs each column once"),
        ("x__1,x__01\n1,2\n", "line 1: needs each index of 'x' once"),
        (CLEAN + "1,2\n", "line 4: needs 3 cells, got 2"),
        (CLEAN + "1,2,3,4\n", "line 4: needs 3 cells, got 4"),
        (CLEAN + "1,,3\n", "line 4: column 'x__1' needs a number.* an empty cell"),
        (CLEAN + "1,2,cat\n", "line 4: column 'y:label' needs a number.* 'cat'"),
        (CLEAN + "1_0,2,3\n", "line 4: .* '1_0'"),
        (CLEAN + '"1,2,3",2,3\n', "line 4: .* '1,2,3'"),
        ("x;y\n1,234;1\n", "line 2: '1,234' may have a decimal comma or be in thousands"),
        ("x;y\n1.234;1\n0,5;1\n", "line 2: '1.234' has a point, and line 3: '0,5' a comma"),
        ("#id,x\na,1\nb,2\nTotal,3\n", "line 4: .* 'Total'"),
        ("x\nimages\\gone.png\n", "line 2: there is no file .*images/gone.png"),
        ("x\nhttps://example.invalid/a.png\n", "line 2: .* URL, and nothing is fetched"),
    ],
)
def test_what_is_wrong_is_named_with_its_line(tmp_path, text, said):
    with pytest.raises(NnpError, match=rf"data\.csv: .*{said}"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "matrix",
    [
        "1,2.5\n3,4\n",
        "A title,\n\n1,2.5\n3,4\n",
        "sep=;\n1;2,5\n3;4",
        "\ufeff1;2,5;\r\n\r\n3;4;\r\n",
    ],
)
def test_cells_may_name_matrices_and_arrays(tmp_path, matrix):
    (tmp_path / "in here").mkdir()
    (tmp_path / "in here" / "a.CSV").write_bytes(matrix.encode())
    np.save(tmp_path / "b.npy", np.arange(2))
    text = "x:data,y__0,y__1\n.\\in here\\a.CSV,b.npy,b.npy\n"
    assert read(tmp_path, text) == [{"x": [[1, 2.5], [3, 4]], "y": [[0, 1], [0, 1]]}]


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.csv", b"1,2\n3\n"), ("a.csv", b"1,b\n"), ("a.csv", b""), ("a.npy", b"\x93NUMPY")],
)
def test_a_damaged_file_is_named_with_the_row_that_led_to_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(NnpError, match=rf"data\.csv: line 2: .*{name}"):
        read(tmp_path, f"x\n{name}\n")


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([1.0], object))
    with pytest.raises(NnpError, match=r"a\.npy"):
        read(tmp_path, "x\na.npy\n")


@pytest.mark.parametrize(
    ("mode", "color", "pixel", "white"),
    [
        ("1", 1, [1], 255),
        ("L", 51, [51], 255),
        ("LA", (51, 9), [51], 255),
        ("I;16", 13107, [13107], 65535),
        ("RGB", (1, 2, 3), [1, 2, 3], 255),
        ("RGBA", (1, 2, 3, 9), [1, 2, 3], 255),
        ("P", (1, 2, 3), [1, 2, 3], 255),
    ],
)
def test_an_image_is_grey_or_rgb(tmp_path, pillow, mode, color, pixel, white):
    pillow.new(mode, (3, 2), color).save(tmp_path / "a.png")
    expected = np.tile(np.reshape(pixel, (-1, 1, 1)), (1, 2, 3))
    assert read(tmp_path, "x\na.png\n", ["x"], scales=False) == [{"x": expected.tolist()}]
    np.testing.assert_allclose(read(tmp_path, "x\na.png\n")[0]["x"], expected / white, 1e-6)


@pytest.mark.parametrize("shape", [(1, 2, 4), (3, 2, 4), (2, 4, 3), (2, 4, 1), (2, 4)])
@pytest.mark.parametrize(
    ("mode", "color", "rgb", "grey"),
    [("RGB", (255, 0, 51), (1, 0, 0.2), 0.322), ("L", 51, 0.2, 0.2), ("I;16", 13107, 0.2, 0.2)],
)
def test_an_image_is_fitted_to_a_shape(tmp_path, pillow, shape, mode, color, rgb, grey):
    image = pillow.new(mode, (40, 30))
    image.paste(pillow.new(mode, (20, 30), color))  # on the left half
    image.save(tmp_path / "a.png")
    x = read_image(tmp_path / "a.png", fit_to=shape)
    assert (x.shape, x.dtype) == (shape, np.float32)
    x = x.transpose(1, 2, 0) if shape[1:] == (2, 4) else x.reshape(2, 4, -1)
    # Each pixel is a weighted mean of those under a triangle twice as wide as itself.
    expected = np.float32([1, 7 / 8, 1 / 8, 0])[:, None] * (rgb if 3 in shape else grey)
    np.testing.assert_allclose(x, np.broadcast_to(expected, x.shape), atol=0.005)


def test_only_the_columns_with_an_images_shape_are_resized(tmp_path, pillow):
    pillow.new("L", (5, 4)).save(tmp_path / "a.png")
    (tmp_path / "a.csv").write_text("x,flat,pair__0,pair__1,free\n" + "a.png," * 5)
    shapes = {"x": (3, 2, 2), "flat": (20,), "pair": (2, 3, 6, 7)}
    forms = {name: Form(shape, resizes=True) for name, shape in (shapes | {"free": ()}).items()}
    example = CsvDataset(tmp_path / "a.csv", Files(Options()), forms)[0]
    unchanged = dict.fromkeys(["flat", "free"], (1, 4, 5))
    assert {name: x.shape for name, x in example.items()} == shapes | unchanged


def test_a_truncated_image_is_named(tmp_path, pillow):
    pillow.effect_noise((30, 30), 50).save(path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(NnpError, match=r"a\.png"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".jfif", ".webp"])
def test_what_a_browser_saves_is_an_image(tmp_path, pillow, suffix):
    pillow.new("RGB", (3, 2), (51, 51, 51)).save(tmp_path / f"a{suffix}")
    x = read(tmp_path, f"x\na{suffix}\n")[0]["x"]
    np.testing.assert_allclose(x, np.full((3, 2, 3), 0.2), atol=0.01)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_photo_that_is_fitted_is_turned_upright(tmp_path, pillow, suffix):
    upright, tags = np.uint8([[1, 2, 3], [4, 5, 6]]), pillow.Exif()
    tags[0x0112] = 6  # the orientation: a viewer turns it clockwise
    pillow.fromarray(np.rot90(upright)).save(path := tmp_path / f"a{suffix}", exif=tags)
    assert read_image(path, scales=False, fit_to=(2, 3)).tolist() == upright.tolist()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "RGB"])
def test_a_drawing_that_is_fitted_lies_on_white(tmp_path, pillow, mode):
    if "A" in mode:
        image, options = pillow.fromarray(np.uint8([[[0, 255], [0, 0]]])).convert(mode), {}
    else:
        image = pillow.fromarray(np.uint8([[0, 1]])).convert(mode)
        options = {"transparency": image.getpixel((1, 0))}
    image.save(path := tmp_path / "a.png", **options)
    assert read_image(path, fit_to=(3, 1, 2)).tolist() == [[[0, 1]]] * 3
