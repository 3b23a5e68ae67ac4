"""``chainerlite nnp info`` and ``nnp predict``, as their users run them."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.nnp import building
from tests.nnp.building import function, network
from tests.nnp.small_models import (
    assert_close,
    classifier,
    model,
    normal,
    saved,
    scores,
    sum_and_product,
)


@pytest.fixture
def archive():
    saved(archive := classifier())
    return archive


def written(text, name="net.nntxt"):
    Path(name).write_text(text, "utf-8")
    return name


def images(*names, shape=(2, 3)):
    pixels = np.random.randint(0, 256, (len(names), *shape), np.uint8)
    for name, each in zip(names, pixels, strict=True):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(each).save(name)
    return pixels


def table(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_info_lists_layers_shapes_and_counts(command, archive):
    printed = command("info model.nnp")
    assert "'model.nnp': 1 network, 320 parameters in 7 arrays" in printed
    assert "Executor 'run': network 'net', from 'x' to 'y'" in printed
    assert "Inputs: 'x' (batch, 1, 2, 3)" in printed
    assert re.search(r"y +Affine +y +\(batch, 12\) +300\n", printed)
    assert not re.search("Missing|Broken|Unsupported", printed)
    archive.save_parameters("weights.h5")
    assert re.search(r"fc/W +\(24, 12\) +288\n", command("info weights.h5"))
    assert "has no network 'other'; it has 'net'" in command("info model.nnp -n other", status=2)


def test_info_tells_of_all_that_is_wrong_and_goes_on(command):
    x, weights = {"x": (-1, 2)}, {"W": np.zeros((2, 3)), "V": np.zeros((3, 3))}
    affines = function("Affine", "x W", "h"), function("Affine", "h V", "y")
    text = network("loop", x, {}, function("Tanh", "a", "b"), function("Tanh", "b", "a"))
    text += network("new", x, {}, function("Shiny", "x", "h"), function("Tanh", "h h", "y"))
    text += network("bare", x, weights, *affines) + building.executor("run", "gone", [], [])
    text += network("short", x, {}, function("Tanh", "x", "y"))
    text += building.executor("far", "short", ["x"], ["z"])
    Path("W.protobuf").write_bytes(building.parameter_bytes({"W": np.zeros((2, 4))}))
    printed = command("info", written(text), "W.protobuf")
    for words in (
        "Missing: the network 'gone'",
        "its functions form a cycle",
        "Unsupported: function types: 'Shiny'",
        "Unsupported: Tanh 'y' needs 1 inputs, got 2",
        "Missing: the parameters 'V'",
        "Broken: it declares 'W' as (2, 3), but the data is (2, 4)",
        "Broken: network 'short' has no variable 'z'",
    ):
        assert words in printed
    assert "'loop'" not in command("info net.nntxt -n bare")


def test_names_reach_no_terminal_as_control_codes(command, monkeypatch):
    name = "\x1b[2J\r\x9b層"
    text = network(name, {name: (-1,)}, {}, function(name, [name], [name * 2]))
    text += f"dataset {{ name: {building.quoted(name)} uri: {building.quoted(name)} }}"
    text = text.replace("\\u001b", "\\033")
    printed = command("info", written(text))
    assert r"\x1b[2J\r\x9b層" in printed
    assert printed.replace("\n", "").isprintable()
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    command("info net.nntxt")
    out.seek(0)
    assert r"\u5c64" in out.read()


def test_predict_prints_the_top_classes(command, archive):
    np.save("x.npy", x := normal(3, 1, 2, 3))
    lines = command("predict model.nnp x.npy -k 2").splitlines()
    for i, (line, row) in enumerate(zip(lines, scores(archive, x), strict=True)):
        found = re.fullmatch(rf"x.npy\[{i}\]: (\d+) \((.*)\), (\d+) \(.*\)", line)
        assert [int(found[1]), int(found[3])] == list(np.argsort(-row)[:2])
        assert float(found[2]) == pytest.approx(row.max(), 1e-3)


def test_predict_joins_arrays_images_folders_and_tables_in_order(command, archive):
    np.save("one.npy", one := normal(1, 2, 3))
    pixels = images("a.png", *(f"folder/{i:02}.bmp" for i in range(20)))[:, None] / 255
    written("label;x:image\r\ncat;folder\\03.bmp\r\ndog;a.png\r\n", "rows.csv")
    printed = command("predict model.nnp one.npy a.png folder rows.csv -b 2 -o y.npy")
    assert printed == "Wrote 24 predictions to y.npy\n"
    assert_close(np.load("y.npy"), scores(archive, np.stack([one, *pixels, *pixels[[4, 0]]])))


def test_images_are_scaled_and_laid_out_as_the_file_says(command):
    more, shape = "no_image_normalization: true", (-1, 2, 4, 3)
    saved(model({"x": shape, "y": shape}, {}, function("Abs", "x", "y"), more=more))
    pixels = images("a.png", shape=shape[1:])
    command("predict model.nnp a.png -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), pixels)


def test_several_inputs_come_from_columns_or_from_a_file_each(command):
    saved(sum_and_product())
    written("right__0,right__1,right__2,left__0,left__1,left__2\n1,2,3,4,5,6\n", "rows.csv")
    np.save("a.npy", [[4, 5, 6]]), np.save("b.npy", [[1, 2, 3]])
    for inputs in "rows.csv", "a.npy b.npy":
        command("predict model.nnp", inputs, "-o y.npz")
        with np.load("y.npz") as found:
            np.testing.assert_equal(dict(found), {"sum": [[5, 7, 9]], "product": [[4, 10, 18]]})
    assert "a file for each of 'a', 'b'" in command("predict model.nnp a.npy", status=2)
    assert "use --output, or a .npz" in command("predict model.nnp rows.csv -o y.npy", status=2)
    assert command("predict model.nnp rows.csv --output sum -k 1") == "rows.csv[0]: 2 (9)\n"


@pytest.mark.parametrize(
    ("step", "declared", "expected"),
    [
        (function("CumSum", "x", "y", axis=0), (-1, 1), np.arange(20).cumsum()[:, None]),
        (function("Sum", "x", "y", axes=(0,)), (1,), [190]),
        (function("Sum", "x", "y", axes=(0, 1)), (), [190]),
    ],
)
def test_rows_that_a_network_mixes_are_not_read_a_few_at_a_time(command, step, declared, expected):
    saved(model({"x": (-1, 1), "y": declared}, {}, step))
    written("\n".join(["x", *map(str, range(20))]), "rows.csv")
    command("predict model.nnp rows.csv --batch-size 1 --out y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), expected)


def test_a_table_of_results_has_numbers_and_text_but_no_formula(command):
    steps = function("Reshape", "x", "rows", shape=(-1, 2)), function("RSubScalar", "rows", "=y")
    saved(model({"x": (-1, 1, 1, 2), "=y": (-1, 2)}, {}, *steps, outputs="=y"))
    Image.fromarray(np.uint8([[255, 51]])).save("@a.png")
    command("predict model.nnp @a.png -o y.csv -k 1")
    assert table("y.csv") == [
        ["input", "'=y_class", "'=y_score", "'=y__0", "'=y__1"],
        ["'@a.png", "1", "-0.2", "-1.0", "-0.2"],
    ]


@pytest.mark.parametrize(("flag", "first"), [("", "conv+bn+h"), ("--no-tuning", "conv")])
def test_the_trace_and_the_environment(command, archive, monkeypatch, flag, first):
    monkeypatch.setenv("CHAINERLITE_PREDICTOR_BATCH_SIZE", "2")
    np.save("x.npy", normal(5, 6))
    command("predict model.nnp x.npy --trace trace.json", flag)
    names = [event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]]
    assert names.count("batch") == names.count(first) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.nnp", "needs a .npy, images or a dataset CSV, got none"),
        ("x.npy", "needs a model"),
        ("model.nnp absent.npy", "absent.npy: No such file"),
        ("model.nnp notes.txt", "notes.txt: needs a .npy"),
        ("model.nnp empty", "empty: needs images"),
        ("model.nnp x.npy wide.png", r"wide.png: an example of input 'x': needs shape \(1, 2, 3\)"),
        ("model.nnp x.npy objects.npy", "objects.npy: .*objects"),
        ("model.nnp torn.npy", "torn.npy: "),
        ("model.nnp rows.csv", "rows.csv.* no column 'x'"),
        ("model.nnp x.npy -k 0", "--top must be 1 or more"),
        ("model.nnp x.npy -d cuda:99", "cuda:99"),
        ("model.nnp x.npy -e walk", "no executor 'walk'"),
        ("model.nnp x.npy -o y.txt", "--out must end in"),
        ("model.nnp x.npy -o y.npy -k 2", "--top needs a .csv"),
        ("model.nnp x.npy -o x.npy", "not among those to read"),
        ("model.nnp x.npy --trace nowhere/trace.json", "needs a folder that exists"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(command, archive, words, message):
    np.save("x.npy", normal(2, 6)), np.save("objects.npy", np.array([{}]))
    Path("torn.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    images("wide.png", shape=(3, 2)), Path("empty").mkdir()
    written("a,b\n1,2\n", "rows.csv"), written("", "notes.txt"), written("old", "y.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    said = command("predict -o y.csv", words, status=2)
    assert re.match(f"chainerlite nnp predict: .*{message}", said)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
