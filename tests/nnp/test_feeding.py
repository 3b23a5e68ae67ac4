"""Files become the same values in training, monitors, ``predict``, ``evaluate`` and a Predictor."""

import csv
import json
import os
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import special
from sklearn import metrics as sk

from chainerlite import functions as F, links as L, nnp, training
from chainerlite.nnp._data import example_files
from tests.nnp import building, recipes
from tests.nnp.building import executor, function, network

pytestmark = pytest.mark.usefixtures("no_plots")
COPY = function("Identity", "x", "h")
DIVIDE = function("MulScalar", "x", "h", val=1 / 255)


def project(shape, first=COPY, last="Identity", loss="SquaredError", label=None, **parts):
    """Writes m.nntxt, whose output is ``last`` of its input, and whose dataset is d.csv."""
    buffers = dict.fromkeys("xhzy", (-1, *shape)) | {"t": (-1, *(label or shape))}
    axis = {"axis": 1}
    scale = function("Mul2", "h w", "z")
    tail = scale, function(last, "z", "y", **axis if last == "Softmax" else {})
    measure = function(loss, "y t", "loss", **axis if loss.startswith(("Soft", "Cat")) else {})
    ones = {"w": np.ones((1,) * (len(shape) + 1))}
    text = network(
        "Main", buffers | {"loss": buffers["t"]}, ones, first, *tail, measure, batch_size=4
    )
    text += network("Run", buffers, ones, parts.get("runs", first), *tail)
    text += executor("run", "Run", ["x"], ["y"], parts.get("executor", ""))
    on = parts.get("on", ["Training"])
    if parts.get("dataset", "") is not None:
        text += recipes.dataset(uri="d.csv", more=parts.get("dataset", ""))
    if on is not None:
        text += recipes.optimizer(solver='type: "Sgd"', trains=["w"], on=on)
        text += recipes.monitor(network_name="Main", on=on)
    dims = "dim: 1 " * (len(shape) + 1)
    text += f'parameter {{ variable_name: "w" shape {{ {dims} }} data: 1 }}'
    Path("m.nntxt").write_text(text + "training_config { max_epoch: 1 }")


def rows(*lines):
    Path("d.csv").write_text("\n".join(["x,y", *lines]))


def opened(**options):
    return nnp.Nnp("m.nntxt", options=nnp.Options(**options))


def predicted(*files, **options):
    return nnp.Predictor(nnp.Options(graph="m.nntxt", **options))([Path(file) for file in files])


def monitored(**options):
    return opened(**options).get_monitor("valid_error").monitor_epoch()


RAW = "no_image_normalization: true"


@pytest.mark.parametrize(
    ("parts", "options", "seen", "why"),
    [
        ({}, {}, 0.2, "divided by 255, since the dataset 'Training' says so"),
        ({"dataset": RAW}, {}, 51, "left as they are, since the dataset"),
        ({"dataset": RAW, "first": DIVIDE}, {}, 0.2, "left as they are"),
        ({"first": DIVIDE}, {}, 0.2 / 255, "divided by 255"),
        ({"runs": DIVIDE}, {}, 0.2, "since MulScalar 'h' scales them"),
        ({"dataset": RAW, "first": DIVIDE, "runs": COPY}, {}, 0.2, "that was trained scales them"),
        ({"dataset": RAW}, {"scale_images": True}, 0.2, "since the options say so"),
    ],
)
def test_pixels_are_scaled_everywhere_as_training_scales_them(command, parts, options, seen, why):
    project((1, 1, 1), **parts)
    Image.new("L", (1, 1), 51).save("a.png")
    rows("a.png,0")
    flags, seen = "--scale-images" * bool(options), pytest.approx(seen, rel=1e-5)
    assert opened(**options).get_optimizer("O").update(0) ** 0.5 == seen
    assert monitored(**options) ** 0.5 == seen
    assert predicted("a.png", **options).item() == seen
    for file in "a.png", "d.csv":
        assert float(command("predict m.nntxt", file, flags).split()[-1]) == seen
    assert json.loads(command("evaluate m.nntxt d.csv --json", flags))["mae"] == seen
    assert why in command("info m.nntxt", flags)


@pytest.mark.parametrize(
    ("first", "seen"),
    [
        (DIVIDE, 0.2),
        (function("AddScalar", "x", "h", val=-127.5), 51 - 127.5),
        (function("Identity", "x", "a") + function("MulScalar", "a", "h", val=1 / 128), 51 / 128),
        (function("MulScalar", "x", "h", val=0.5), 0.1),
    ],
)
def test_with_no_dataset_the_network_tells_whether_it_takes_raw_pixels(first, seen):
    project((1, 1, 1), first, dataset=None, on=[])
    Image.new("L", (1, 1), 51).save("a.png")
    assert predicted("a.png").item() == pytest.approx(seen)
    rows("a.png,0")
    with pytest.raises(nnp.NnpError, match=r"set_dataset\('Validation'"):
        monitored()
    (archive := opened()).set_dataset("Validation", "d.csv")
    archive.save("saved.nnp")
    assert nnp.Nnp("saved.nnp").get_monitor("valid_error").monitor_epoch() == pytest.approx(seen**2)


@pytest.mark.parametrize("resizes", [False, True])
@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize(
    ("mode", "color", "pixel"),
    [
        ("RGBA", (0, 255, 0, 51), (0, 255, 0, 51)),
        ("CMYK", (1, 2, 3, 4), (1, 2, 3, 4)),
        ("LA", (255, 51), (255, 51)),
        ("RGB", (1, 2, 3), (1, 2, 3, 255)),
        ("RGB", (9, 9, 9), (9,)),
        ("L", 9, (9, 9, 9)),
    ],
)
def test_an_image_gets_the_channels_that_the_network_takes(mode, color, pixel, is_last, resizes):
    project(shape := (5, 6, len(pixel)) if is_last else (len(pixel), 5, 6), dataset=RAW)
    Image.new(mode, (9, 9) if resizes else (6, 5), color).save("a.tif")
    expected = np.broadcast_to(pixel if is_last else np.reshape(pixel, (-1, 1, 1)), shape)
    assert (predicted("a.tif", resize_images=resizes)[0] == expected).all()
    np.save("t.npy", expected)
    rows("a.tif,t.npy")
    assert monitored(resize_images=resizes) == 0


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_mask_keeps_its_classes_however_the_images_are_scaled_and_resized(command, mode):
    project((3, 2, 2), loss="SoftmaxCrossEntropy", label=(1, 2, 2))
    mask = Image.fromarray(np.uint8([[0, 2] * 2] * 4))
    if mode == "P":
        mask.putpalette([9, 9, 9, 99, 0, 0, 0, 0, 200])
    mask.save("mask.png")
    np.save("x.npy", np.float32([0, -50, 1])[:, None, None] * np.ones((3, 2, 2)))
    rows("x.npy,mask.png")
    assert monitored(resize_images=True) == pytest.approx(np.log1p(np.exp(-1)))
    assert json.loads(command("evaluate m.nntxt d.csv --resize --json"))["accuracy"] == 1


def test_a_mask_of_bits_is_0_and_1():
    project((1, 1, 2), loss="BinaryCrossEntropy")
    Image.fromarray(np.array([[True, False]])).save("mask.png")
    np.save("x.npy", [[[0.5, 0.0]]])
    rows("x.npy,mask.png")
    assert monitored() == pytest.approx(np.log(2) / 2)


@pytest.mark.parametrize(
    ("loss", "label", "needs"),
    [
        ("SoftmaxCrossEntropy", 2, "from 0 to 1"),
        ("CategoricalCrossEntropy", 0.5, "a whole number"),
        ("SoftmaxCrossEntropy", "nan", "a whole number"),
        ("SigmoidCrossEntropy", -1, "from 0 to 1"),
        ("BinaryCrossEntropy", 2, "from 0 to 1"),
    ],
)
def test_a_label_that_the_loss_cannot_take_is_refused_before_training(command, loss, label, needs):
    project(shape := (1,) if "i" in loss[:2] else (2,), loss=loss, label=(1,))
    np.save("x.npy", np.full(shape, 0.5))
    rows(*["x.npy,1"] * 9, f"x.npy,{label}")
    said = command("train m.nntxt", status=2)
    assert "d.csv: line 11: column 'y'" in said
    assert needs in said
    assert not os.path.exists("result")


@pytest.mark.parametrize("ending", ["each row", "a mean", "a mean of 4 rows"])
def test_a_monitor_sees_every_row_once_whatever_the_network_fixes(ending):
    size = -1 if ending == "a mean" else 4
    steps = [function("Reshape", "x", "h", shape=(size, 1))]
    is_mean = ending != "each row"
    steps += [
        function("Mean", "h", "loss", axes=(0, 1)) if is_mean else function("Abs", "h", "loss")
    ]
    text = network("Check", {"x": (-1, 1), "loss": () if is_mean else (-1, 1)}, {}, *steps)
    rows(*(f"{2**n},0" for n in range(7)))
    archive = building.load(
        text + recipes.dataset(uri="d.csv") + recipes.monitor(columns={"x": "x"})
    )
    assert archive.get_monitor("valid_error").monitor_epoch() == pytest.approx(127 / 7)


@pytest.mark.parametrize(
    ("last", "loss", "t"),
    [("Softmax", F.softmax_cross_entropy, [0]), ("Sigmoid", F.sigmoid_cross_entropy, [[0, 1]])],
)
def test_the_last_function_is_not_applied_a_second_time(last, loss, t):
    project((2,), last=last)
    net, x, t = opened().get_network("Run"), np.float32([[-3, 2]]), np.int32(t)
    model = L.Classifier(net, loss, None)
    assert model(x, t).item() == loss(x, t).item()
    assert (model.y.array == net(x).array).all()
    with pytest.raises(ValueError, match="outputs='z'"):
        loss(net(x), t)


@pytest.mark.parametrize(("width", "stored"), [(1, np.uint8), (2, np.int16)])
def test_whatever_a_cell_may_name_is_an_input_too(command, width, stored):
    project((3, 2))
    values = stored([[1, 2], [3, 4], [5, 250]])
    with wave.open("a.wav", "wb") as sound:
        sound.setparams((2, width, 8000, 0, "NONE", ""))
        sound.writeframes(values.tobytes())
    np.savetxt("a.csv", values, "%d", ";")
    np.save("a.npy", values.ravel())
    rows("a.wav,0", "a.csv,0", "a.npy,0")
    command("predict m.nntxt d.csv a.wav a.csv a.npy -o y.npy")
    assert np.load("y.npy").tolist() == [values.tolist()] * 6 == predicted(*["a.wav"] * 6).tolist()


def test_a_dataset_that_was_moved_from_windows_is_found_unless_that_is_ambiguous():
    project((1,))
    os.makedirs("images/cat")
    np.save("images/cat/a.npy", [3])
    rows(r"C:\Users\me\Images\cat\A.NPY,0", r".\IMAGES\cat\a.npy,0")
    assert monitored() == 9
    rows(r"C:\one\images\cat\a.npy,0", r"C:\other\images\cat\a.npy,0")
    with pytest.raises(nnp.NnpError, match=r"line 3: .*stands for another path"):
        monitored()
    np.save("a.npy", [4])
    with pytest.raises(nnp.NnpError, match=r"line 2: .*could be any of"):
        monitored()


@pytest.mark.parametrize(("limit", "reads"), [(None, 4), (2 * 600, 6), (0, 8)])
def test_decoded_examples_are_kept_within_the_limit_until_they_change(monkeypatch, limit, reads):
    project((1, 10, 10), dataset=RAW)
    for n in range(4):
        Image.new("L", (10, 10), n).save(f"{n}.png")
    rows(*(f"{n}.png,{n}.png" for n in range(4)))
    decoded, read = [], example_files.read_pixels
    monkeypatch.setattr(example_files, "read_pixels", lambda *a: decoded.append(a) or read(*a))
    text = network("Check", {"x": (-1, 1, 10, 10)}, {}, function("Abs", "x", "loss"))
    text += recipes.dataset(uri="d.csv", more=RAW) + recipes.monitor(columns={"x": "x"})
    monitor = building.load(text, cache_limit=limit).get_monitor("valid_error")
    assert (monitor.monitor_epoch(), monitor.monitor_epoch(), len(decoded)) == (1.5, 1.5, reads)
    Image.new("L", (10, 10), 200).save("0.png")
    os.utime("0.png", (1, 1))
    assert monitor.monitor_epoch() == 51.5


@pytest.mark.parametrize(
    ("model", "table", "flags"),
    [
        ("utf-8", "cp932", "--encoding cp932"),
        ("cp932", "cp932", "--encoding cp932"),
        ("cp932", "utf-8", "--model-encoding cp932"),
    ],
)
def test_the_model_and_the_csv_each_have_their_encoding(command, model, table, flags):
    project((1,))
    Path("m.nntxt").write_text("# データ\n" + Path("m.nntxt").read_text(), model)
    Path("d.csv").write_text("x:身長\n2\n", table)
    command("predict m.nntxt d.csv -o y.csv", flags)
    assert Path("y.csv").read_text("utf-8-sig") == "input,x:身長,y\nd.csv[0],2,2.0\n"


def test_predictions_stand_beside_the_datasets_own_columns(command):
    project((1,))
    Path("d.csv").write_text("#name;x;y:price;#name\n=cmd;-1,5;7;b\n")
    Path("e.csv").write_text("z,x\nhello,2\n")
    command("predict m.nntxt d.csv e.csv -o y.csv")
    with open("y.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["input", "#name", "x", "y:price", "#name", "z", "y'"],
            ["d.csv[0]", "'=cmd", "-1.5", "7", "b", "", "-1.5"],
            ["e.csv[0]", "", "2", "", "", "hello", "2.0"],
        ]


@pytest.mark.parametrize("parts", [{}, {"dataset": RAW}, {"dataset": RAW, "first": DIVIDE}])
@pytest.mark.parametrize("shape", [(3, 5, 6), (5, 6, 3)])
def test_outputs_are_written_as_images(command, shape, parts):
    project(shape, **parts)
    Image.fromarray(pixels := np.random.randint(0, 256, (5, 6, 3), np.uint8)).save("a.png")
    assert "Wrote 2 images" in command("predict m.nntxt a.png a.png --images out")
    with Image.open("out/000001_a.png") as image:
        assert (np.array(image) == pixels).all()


def test_scores_for_each_pixel_are_written_as_a_mask(command):
    project((5, 2, 3), last="Softmax")
    np.save("x.npy", x := np.random.randn(5, 2, 3))
    command("predict m.nntxt x.npy --images out -o y.csv")
    with Image.open("out/000000_x.png") as image:
        assert (np.array(image) == x.argmax(0)).all()


@pytest.mark.parametrize(
    ("last", "loss", "on"),
    [
        ("Softmax", "CategoricalCrossEntropy", ["Training"]),
        ("Identity", "SoftmaxCrossEntropy", ["Training"]),
        ("Identity", "SoftmaxCrossEntropy", None),
    ],
)
def test_a_classifier_gets_scikit_learns_scores(command, last, loss, on):
    project((3,), last=last, loss=loss, label=(1,), on=on)
    x, t = np.random.randn(301, 3).round(3), np.random.randint(0, 3, 301)
    np.savetxt("d.csv", np.c_[t, x], "%g", ",", header="y:kind;a;b;c,x__0,x__1,x__2", comments="")
    found = json.loads(command("evaluate m.nntxt d.csv --json --confusion c.png"))
    assert found["confusion_matrix"] == sk.confusion_matrix(t, x.argmax(1)).tolist()
    assert found["f1"] == pytest.approx(sk.f1_score(t, x.argmax(1), average="macro"))
    assert found["auc"] == pytest.approx(
        sk.roc_auc_score(t, special.softmax(x, 1), multi_class="ovr")
    )
    assert ([each["class"] for each in found["classes"]], found["examples"]) == (list("abc"), 301)
    assert f"{found['accuracy']:.6g}" in command("evaluate m.nntxt d.csv").splitlines()[1]
    assert os.path.getsize("c.png")
    with open("d.csv", "a") as file:
        file.write("3,0,0,0\n")
    assert "line 303: column 'y'" in command("evaluate m.nntxt d.csv", status=2)


def test_binary_scores_and_numbers_are_told_apart_by_the_loss_or_a_flag(command):
    rows("-1,0", "0.2,1", "3,0", "2,1")
    for last, loss in ("Sigmoid", "BinaryCrossEntropy"), ("Identity", "SigmoidCrossEntropy"):
        project((1,), last=last, loss=loss)
        assert json.loads(command("evaluate m.nntxt d.csv --json"))["f1"] == 0.8
    project((1,))
    assert json.loads(command("evaluate m.nntxt d.csv --json"))["mae"] == pytest.approx(1.45)
    assert "auc" in command("evaluate m.nntxt d.csv --task classification")
    assert "needs a classifier" in command("evaluate m.nntxt d.csv --confusion c.png", status=2)


def test_a_folder_is_scored_with_the_labels_that_training_gave_its_names(command):
    project((3,), loss="SoftmaxCrossEntropy", label=(1,), dataset=None, on=[])
    for folder, names in ("train", "abc"), ("test", "c"):
        for name in names:
            os.makedirs(f"{folder}/{name}")
            Image.fromarray(np.uint8([[c == name for c in "abc"]])).save(f"{folder}/{name}/0.png")
    command("train m.nntxt -q --dataset Training=train --dataset Validation=train")
    found = json.loads(command("evaluate result/results.nnp test --json"))
    assert (found["accuracy"], found["auc"], found["classes"][2]["support"]) == (1, None, 1)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("info p.sdcproj", "export the model from Console"),
        ("predict m.nntxt p.sdcproj", "export the model from Console"),
        ("predict m.nntxt wide.png", "; --resize fits"),
        ("predict m.nntxt latin.csv", "--encoding cp932"),
        ("info m.nntxt --size-limit 100", "--size-limit raises it"),
        ("info m.nntxt --encoding nonsense", "--encoding must be"),
        ("train m.nntxt", "--dataset Training=PATH"),
        ("train empty.nntxt", "with --initialize-missing"),
    ],
)
def test_errors_name_flags(command, words, said):
    project((1, 5, 5))
    Path("empty.nntxt").write_text(
        Path("m.nntxt").read_text().partition("parameter {")[0] + "training_config { max_epoch: 1 }"
    )
    Path("p.sdcproj").write_text("[Engine]\r\n")
    Path("latin.csv").write_text("x:é\n1\n", "cp1252")
    Image.new("L", (9, 5)).save("wide.png")
    message = command(words, status=2)
    assert said in message
    assert "Options" not in message


def test_consoles_report_is_a_log_whose_epochs_count_from_one():
    os.mkdir("run")
    text = "0:\n  cost: 3.5\n  valid_error: nan\n1:\n  cost: 9\n1:\n  cost: 2e-1\n"
    Path("run/monitoring_report.yml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    first, second = training.load_log("run")
    assert (first["epoch"], np.isnan(first["valid_error"]), second) == (
        1,
        True,
        {"epoch": 2, "cost": 0.2},
    )
