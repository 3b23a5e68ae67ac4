"""``--resize`` and ``--classes`` fit a model and someone's own images to each other."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chainerlite import links as L, nnp
from chainerlite._cli import main
from tests.nnp.building import function
from tests.nnp.heads import AFFINE, HEADS, LOSS, write_model
from tests.nnp.recipes import values

pytestmark = pytest.mark.usefixtures("no_plots")

GUIDE = Path(__file__).parents[2] / "docs/nnp-training.md"
CLASSES = "ant", "cat", "dog"


@pytest.fixture(autouse=True)
def photos():
    """Each class has another third lit, in colour and in several sizes."""
    for lit, name in enumerate(CLASSES):
        for folder in "train", "valid":
            Path(folder, name).mkdir(parents=True)
            for width in range(2, 6):
                image = Image.new("RGB", (3 * width, width + 1))
                image.paste((255, 240, 200), (lit * width, 0, (lit + 1) * width, width + 1))
                image.save(Path(folder, name, f"{width}.png"))


def train(options):
    return main(["nnp", "train", "model.nnp", "--max-epoch", "1", *options.split()])


@pytest.mark.slow
@pytest.mark.parametrize("new", HEADS)
def test_the_commands_of_the_guide_teach_a_model_three_new_classes(capsys, new):
    write_model(*HEADS[new])
    section = GUIDE.read_text("utf-8").partition("## Fine-tuning on your own images")[2]
    training, predicting = re.findall(r"(?m)^chainerlite (.*)", section.partition("\n## ")[0])
    assert main(training.split()) == 0
    assert f"New layers: {new}\n" in capsys.readouterr().out
    assert main(predicting.split()) == 0
    assert re.findall(r"png: (\w+)", capsys.readouterr().out) == ["cat"] * 4
    before, after = (values(nnp.Nnp(path)) for path in ("model.nnp", "result/results.nnp"))
    assert before.pop("stem/W") == after.pop("stem/W")
    grown = {name: tuple(3 if n == 2 else n for n in x.shape) for name, x in before.items()}
    assert {name: x.shape for name, x in after.items()} == grown


def test_the_python_of_the_guide_trains_a_model_and_then_trains_it_further():
    write_model(*HEADS["fc"], classes=3)
    exec("".join(re.findall(r"(?s)```python\n(.*?)```", GUIDE.read_text("utf-8"))), {})
    errors = []
    for path in "model.nnp", "result/results.nnp", "trained.nnp":
        archive = nnp.Nnp(path, options=nnp.Options(resize_images=True))
        errors.append(archive.get_monitor("valid_error").monitor_epoch())
    assert errors[0] > errors[1] > errors[2]


def test_a_run_with_new_classes_resumes_and_finds_the_files_own_datasets(monkeypatch):
    write_model(*HEADS["fc"])
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for options in "-o whole --max-epoch 2", "--max-epoch 1", "--max-epoch 2 --resume":
        assert main(f"nnp train ../model.nnp --resize --classes 3 --seed 1 {options}".split()) == 0
    whole, resumed = (values(nnp.Nnp(f"{out}/results.nnp")) for out in ("whole", "result"))
    np.testing.assert_equal(resumed, whole)


def test_the_images_that_a_csv_names_are_resized_too(capsys):
    write_model(*HEADS["fc"], classes=3)
    Path("rows.csv").write_text("x,y\ntrain/ant/2.png,0\ntrain/dog/3.png,2\n")
    assert train("--resize --dataset Training=rows.csv") == 0
    assert main("nnp predict model.nnp rows.csv".split()) == 2
    assert "--resize" in capsys.readouterr().err
    assert main("nnp predict model.nnp rows.csv --resize -o a.npy".split()) == 0
    assert (
        main("nnp predict model.nnp train/ant/2.png train/dog/3.png --resize -o b.npy".split()) == 0
    )
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))


def test_a_layer_that_is_assigned_in_python_makes_room_for_the_classes():
    write_model(*HEADS["fc"])
    archive = nnp.Nnp("model.nnp", options=nnp.Options(resize_images=True))
    archive.get_network("Main")["fc"] = L.Linear(3, 3)
    archive.get_trainer(max_epoch=1, quiet=True).run()
    assert nnp.load_parameters("result/results.nnp")["fc/W"].shape == (3, 3)


BINARY = [AFFINE, function("SigmoidCrossEntropy", "y t", "loss")]
SECOND = function("SoftmaxCrossEntropy", "y u", "other", axis=1)
FIRST_TWO = function("Slice", "all", "y", start=(0,), stop=(2,), step=(1,))


@pytest.mark.parametrize(
    ("head", "classes", "options", "said"),
    [
        ([AFFINE, LOSS], 3, "", r"got \(3, 3, 6\); --resize"),
        ([AFFINE, LOSS], 2, "--classes 3", r"got \(3, 3, 6\); --resize"),
        ([AFFINE, LOSS], 2, "--resize", "train needs 3 classes, but .* has 2; .* --classes 3"),
        ([AFFINE, LOSS], 3, "--resize --classes 2", "train needs 3 classes, but .* has 2"),
        ([AFFINE, LOSS], 2, "--resize --classes 0", "--classes must be 1 or more"),
        (BINARY, 1, "--resize", "train needs 3 classes, but SigmoidCrossEntropy 'loss' has 2; use"),
        (BINARY, 1, "--classes 3", "--classes 3: needs a model that is trained with a Softmax"),
        ([AFFINE, LOSS, SECOND], 2, "--classes 3", "needs one label, got 't', 'u'"),
        ([function("PReLU", "h fc/b", "y"), LOSS], 1, "--classes 3", "cannot make a new PReLU"),
        ([function("Abs", "x", "y"), LOSS], 2, "--classes 3", "needs an Affine or a Convolution"),
        ([AFFINE.replace('"y"', '"all"'), FIRST_TWO, LOSS], 2, "--classes 3", "has 2 with a new"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_cure(capsys, head, classes, options, said):
    write_model(*head, classes=classes)
    assert train(options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(said, line)
    assert not Path("result").exists()


def test_a_resume_with_other_options_is_refused_with_its_cure(capsys):
    write_model(*HEADS["fc"], classes=4)
    assert train("--resize --classes 3") == 0
    assert train("--resize --resume") == 2
    assert re.search(r"needs shape .*such as --classes", capsys.readouterr().err)


def test_a_predictor_reads_the_paths_of_images_as_the_command_does():
    write_model(*HEADS["fc"])
    files, options = sorted(Path("valid/cat").iterdir()), nnp.Options(graph="model.nnp")
    assert main("nnp predict model.nnp valid/cat --resize -o y.npy".split()) == 0
    predictor = nnp.Predictor(options | nnp.Options(resize_images=True))
    np.testing.assert_allclose(predictor(files), np.load("y.npy"), 1e-5)
    with pytest.raises(nnp.NnpError, match=r"pass a list of pathlib\.Path"):
        predictor(list(map(str, files)))
    with pytest.raises(nnp.NnpError, match=r"2\.png: .* input 'x': needs .*resize_images=True"):
        nnp.Predictor(options)(files)
