"""A folder with a folder of images for each class serves as a dataset."""

import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chainerlite import links as L, nnp
from chainerlite._cli import main
from tests.nnp.building import executor, function, load, network
from tests.nnp.recipes import dataset, monitor, optimizer

pytestmark = pytest.mark.usefixtures("no_plots")


def write_images(folder, *classes, size=(3, 1)):
    """Each class has another pixel lit."""
    for lit, name in enumerate(classes):
        Path(folder, name).mkdir(parents=True)
        Path(folder, name, "._0.png").write_text("macOS leaves these")
        Path(folder, name, "Thumbs.db").write_text("and Windows these")
        for i in range(4):
            image = Image.new("L", size)
            image.putpixel((lit, 0), 255 - i)
            image.save(Path(folder, name, f"{i}.PNG"))


def model(**folders):
    weights = {"fc/W": np.zeros((3, 3), np.float32)}
    buffers = {"x": (-1, 1, 1, 3), "t": (-1, 1), "y": (-1, 3), "loss": (-1, 1)}
    steps = (
        function("Affine", "x fc/W", "y", base_axis=1),
        function("SoftmaxCrossEntropy", "y t", "loss", axis=1),
    )
    text = network("Main", buffers, weights, *steps) + executor("run", "Main", ["x"], ["y"])
    text += dataset() + dataset("Validation") + optimizer(trains=["fc/W"])
    archive = load(text + monitor(on=["Validation"], network_name="Main"), weights)
    for name, folder in folders.items():
        archive.set_dataset(name, folder)
    return archive


@pytest.mark.parametrize(
    ("classes", "labels"), [(("dog", "ant", "cat"), [2, 0, 1]), (("2", "00"), [2, 0])]
)
def test_the_command_learns_the_classes(capsys, classes, labels):
    write_images("images", *classes)
    model().save("model.nnp")
    options = "--dataset Training=images --dataset Validation=images --max-epoch 5"
    assert main(["nnp", "train", "model.nnp", *options.split()]) == 0
    assert main("nnp info result/results.nnp".split()) == 0
    assert capsys.readouterr().out.count("0 is ant, 1 is cat, 2 is dog") == 2 * ("ant" in classes)
    trained = nnp.Nnp("result/results.nnp")
    scores = trained.get_network("Main")(np.eye(3, dtype=np.float32).reshape(3, 1, 1, 3))
    assert scores.array.argmax(1).tolist()[: len(labels)] == labels
    assert trained.get_monitor("valid_error").monitor_epoch() < np.log(3)  # it finds the folder


@pytest.mark.parametrize(
    ("classes", "size", "message"),
    [
        (["cat"], (3, 1), "needs the classes of .*a, 'ant', 'cat', got 'cat'"),
        (
            ["ant", "cat"],
            (4, 2),
            r"0.PNG: column 'x': needs shape \(1, 1, 3\), got \(1, 2, 4\); .*resize_images",
        ),
        ([], (3, 1), "b needs a folder of images for each class"),
    ],
)
def test_a_folder_that_does_not_fit_is_refused(classes, size, message):
    write_images("a", "ant", "cat")
    Path("b").mkdir()
    write_images("b", *classes, size=size)
    with pytest.raises(nnp.NnpError, match=message):
        model(Training="a", Validation="b").get_trainer(max_epoch=1)


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        ("predict model.nnp images", "name the folders inside it"),
        ("predict model.nnp images/cats", "did you mean 'cat'?"),
        ("info modle.nnp", "did you mean 'model.nnp'?"),
    ],
)
def test_a_command_leads_from_a_wrong_path_to_the_right_one(capsys, command, cure):
    write_images("images", "cat")
    model().save("model.nnp")
    assert main(["nnp", *command.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(cure)


@pytest.mark.parametrize(
    ("folder", "cure"),
    [("all", "name one of its folders, 'train'"), ("all/train/cat", "the folder that it is in")],
)
def test_a_folder_at_the_wrong_level_leads_to_the_right_one(folder, cure):
    write_images("all/train", "cat")
    with pytest.raises(nnp.NnpError, match=f"{cure}$"):
        model(Training=folder).get_trainer(max_epoch=1)


def test_numbers_that_are_no_labels_are_explained():
    write_images("years", "2023", "2024")
    with pytest.raises(nnp.NnpError, match="folders named by numbers are those labels"):
        model(Training="years").get_trainer(max_epoch=1)


def test_whatever_is_left_out_of_a_folder_is_told_of(caplog):
    write_images("a", "ant", "cat")
    archive = model(Training="a", Validation="a")
    archive.get_trainer(max_epoch=1)
    assert not caplog.messages
    write_images("a/cat", "more")
    Path("a/dog").mkdir()
    Path("a/dog/1.heic").touch()
    model(Training="a", Validation="a").get_trainer(max_epoch=1)
    archive.save("model.nnp")
    assert main("nnp predict model.nnp a/cat".split()) == 0
    told = [re.search("left out (.*);", line)[1] for line in caplog.messages]
    assert told == ["'more/'", "'1.heic'"] * 2 + ["'more/'"]


def train(folder, **options):
    archive = model(Training=folder, Validation=folder)
    archive.get_trainer(quiet=True, **options).run()


def test_a_run_does_not_resume_with_other_classes():
    write_images("a", "ant", "cat")
    train("a", max_epoch=1)
    Path("a/ant").rename("a/dog")
    with pytest.raises(ValueError, match=r"had the classes 'ant', 'cat', and .* 'cat', 'dog'"):
        train("a", max_epoch=2, resume=True)


def test_a_snapshot_that_does_not_name_its_classes_resumes():
    write_images("a", "ant", "cat")
    train("a", max_epoch=1)
    with np.load("result/snapshot.npz") as file:
        older = {key: file[key] for key in file if not key.endswith("/classes")}
        assert len(older) == len(file) - 1
    np.savez("result/snapshot.npz", **older)
    train("a", max_epoch=2, resume=True)
    assert len(json.loads(Path("result/log").read_text())) == 2


def predicted(capsys, file, *options):
    assert main(["nnp", "predict", file, "a/cat/0.PNG", "--top", "1", *options]) == 0
    return capsys.readouterr().out.split()[1]


def test_the_names_of_the_classes_stay_with_the_weights_that_learned_them(capsys):
    write_images("a", "ant", "cat", "dog")
    train("a", max_epoch=3)
    (archive := nnp.Nnp("result/results.nnp")).save("copy.nnp")
    assert predicted(capsys, "copy.nnp") == "cat"
    assert predicted(capsys, "copy.nnp", "--output", "x") == "1"
    archive.get_network("Main")["fc"] = L.Linear(3, 3, True, np.eye(3))
    archive.save("changed.nnp")
    assert predicted(capsys, "changed.nnp") == "1"


def test_an_archive_that_was_trained_in_python_knows_and_saves_the_names():
    write_images("a", "ant", "cat", "dog")
    archive = model(Training="a", Validation="a")
    archive.get_network("Main")["fc"] = L.Linear(3, 3, True)
    archive.get_trainer(max_epoch=1, iter_per_epoch=1, quiet=True).run()
    archive.save("after.nnp")
    assert nnp.Nnp("after.nnp").get_class_names() == ["ant", "cat", "dog"]
    archive.get_network("Main")["fc"] = L.Linear(3, 3, True)
    assert archive.get_class_names() == []


def test_a_predictor_reads_images_as_its_archive_was_told_to():
    write_images("a", "ant", size=(6, 2))
    model().save("model.nnp")
    archive = nnp.Nnp("model.nnp", options=nnp.Options(resize_images=True))
    assert nnp.Predictor(model=archive)([Path("a/ant/0.PNG")]).shape == (1, 3)


@pytest.mark.parametrize("text", ["[", "{}", "[1]", "[" * 100_000], ids=len)
def test_damaged_names_are_named(capsys, text):
    model().save("model.nnp")
    with zipfile.ZipFile("model.nnp", "a") as file:
        file.writestr("chainerlite_classes.json", text)
    assert main("nnp info model.nnp".split()) == 2
    assert "member 'chainerlite_classes.json'" in capsys.readouterr().err


@pytest.mark.nnabla
def test_nnabla_passes_the_names_of_the_classes_by():
    write_images("a", "ant", "cat")
    train("a", max_epoch=1)
    code = "from nnabla.utils import nnp_graph as g; g.NnpLoader('result/results.nnp')"
    subprocess.run([os.environ["NNABLA_PYTHON"], "-I", "-c", code], check=True)
