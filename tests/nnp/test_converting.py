"""An ONNX file computes what the Predictor does, or is not written."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import nnp
from chainerlite._cli import main
from tests.nnp.building import function
from tests.nnp.row_models import as_model, each_row
from tests.nnp.small_models import assert_close, classifier, model, normal, predictor, saved, scores

onnxruntime = pytest.importorskip("onnxruntime")

# Of these types, at least one row is refused.
REFUSED = """Arange BatchCholesky BatchInv BatchLogdet BoolGather BoolScatter ConfusionMatrix
    Constant ISTFT Linspace MaxPoolingBackward MinMaxQuantize NmsDetection2d NonZero
    ONNXNonMaxSuppression PackPaddedSequence PadPackedSequence Prune RoiAlign ScatterNd
    SearchSorted SpectralNorm Unique""".split()


def computed(**inputs):
    session = onnxruntime.InferenceSession("model.onnx")
    names = [y.name for y in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


@pytest.fixture
def convert(capsys):
    def run(archive, *flags, status=0):
        arguments = ["nnp", "convert", str(saved(archive)), "-o", "model.onnx", *flags]
        assert main(arguments) == status
        assert Path("model.onnx").exists() == (status == 0)
        (line,) = capsys.readouterr()[bool(status)].splitlines()
        return line

    return run


@pytest.mark.slow
@each_row
def test_a_function_is_converted_rightly_or_refused(row):
    archive, fed, others = as_model(row)
    run = predictor(archive)
    try:
        nnp.write_onnx("model.onnx", run)
    except nnp.NnpError:
        if row.kind not in REFUSED:
            raise
        assert not Path("model.onnx").exists()
        return
    for inputs in fed, others:
        with np.errstate(all="ignore"):
            expected = run(inputs)
        row.compare(computed(**inputs), expected)


def test_any_batch_size_with_stored_statistics_and_no_dropout(convert):
    archive = classifier()
    assert convert(archive) == (
        "Wrote model.onnx, from 'x' to 'y', for any batch size; "
        "images for 'x' need their pixels divided by 255"
    )
    for x in normal(1, 1, 2, 3), normal(11, 1, 2, 3):
        assert_close(computed(x=x)["y"], scores(archive, x))


def test_a_size_and_outputs_of_ones_own(convert):
    line = convert(classifier(), "-b", "5", "--output", "h", "--output", "y", "--no-scale-images")
    assert "a batch size of 5 only; images for 'x' need their pixels from 0 to 255" in line
    shapes = {name: y.shape for name, y in computed(x=normal(5, 1, 2, 3)).items()}
    assert shapes == {"h": (5, 4, 2, 3), "y": (5, 12)}


def test_the_batch_may_be_a_later_axis_and_a_generated_constant_follows_it(convert):
    more = 'generator_variable { variable_name: "twos" type: "Constant" multiplier: 2 }'
    buffers = dict.fromkeys(["x", "twos", "y"], (3, -1))
    convert(model(buffers, {}, function("Maximum2", "x twos", "y"), more=more))
    x = 3 * normal(3, 8)
    assert_close(computed(x=x)["y"], np.maximum(x, 2))


@pytest.mark.parametrize(
    "step",
    [
        function("Reshape", "x", "y", shape=(8, 3)),
        function("Reshape", "x", "y", shape=(8, -1)),
        function("Slice", "x", "y", start=(0, 0), stop=(8, 3), step=(1, 1)),
    ],
)
def test_a_model_that_spells_out_its_batch_size_keeps_it(convert, step):
    archive = model({"x": (8, 3), "y": (8, 3)}, {}, step, batch_size=8)
    assert "needs a batch size of 8, got 16" in convert(archive, "-b", "16", status=2)
    assert convert(archive).endswith("a batch size of 8 only, since the model depends on it")
    assert_close(computed(x=(x := normal(8, 3)))["y"], x)


def test_a_reshape_decides_the_size_where_the_stored_one_would_mix_examples(convert):
    step = function("Reshape", "x", "y", shape=(4, -1))
    archive = model({"x": (-1, 3), "y": (-1, 3)}, {}, step, batch_size=8)
    assert "a batch size of 4 only" in convert(archive)


NOISE = 'generator_variable { variable_name: "e" type: "Normal" multiplier: 1 }'
ADD = function("Add2", "x e", "y")


@pytest.mark.parametrize(
    ("steps", "more", "said"),
    [
        ([function("Randn", "", "e", "noise", sigma=1, shape=(-1, 3)), ADD], "", "Randn 'noise' d"),
        ([ADD], NOISE, "generator variable 'e' draws random numbers"),
        ([function("Dropout", "x", "y", p=0.5)], "num_evaluations: 4", "reduces 4 evaluations"),
        ([function("NonZero", "x", "y", "places")], "", "NonZero 'places': it reads the values"),
        ([function("Prune", "x", "y", "thin", rate=0.5)], "", "Prune 'thin': in ranked, it"),
        ([function("Unheard", "x", "y")], "", "unsupported function types: 'Unheard'"),
    ],
)
def test_what_cannot_be_right_is_refused(convert, steps, more, said):
    archive = model(dict.fromkeys("xey", (-1, 3)), {}, *steps, more=more)
    assert said in convert(archive, status=2)


def test_a_seeded_draw_is_not_frozen_even_if_it_comes_out_the_same_twice():
    steps = function("RandBinomial", "", "e", n=1, p=1e-4, shape=(3,), seed=1), ADD
    network = model({"x": (3,)}, {}, *steps).get_network("net")
    with pytest.raises(ValueError, match="changes from one call to the next"):
        chainerlite.onnx.export(network, normal(3), free_batch=False)


SCRIPT = """
import sys, numpy, chainerlite
network = chainerlite.nnp.Nnp("model.nnp").get_network("net")
network(x := numpy.ones((2, 3), "f"))
assert "chainerlite.onnx" not in sys.modules
chainerlite.onnx.export(network, x, "model.onnx")
"""


def test_an_export_of_a_network_finds_the_converters_by_itself():
    saved(model({"x": (-1, 3)}, {}, function("Round", "x", "y")))
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
    assert computed(x=np.float32([[-2.5, 0.49999997, 0.5]]))["y"].tolist() == [[-3, 0, 1]]
