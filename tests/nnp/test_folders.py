"""A folder with a folder of images for each class serves as a dataset."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chainerlite import nnp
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
    assert ("0 is ant, 1 is cat, 2 is dog" in capsys.readouterr().out) == ("ant" in classes)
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
            r"0.PNG: column 'x' needs shape \(1, 1, 3\), got \(1, 2, 4\); --resize",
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
