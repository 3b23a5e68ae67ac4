"""A script that was written for onnx-chainer."""

import subprocess
import sys

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, links as L
from chainerlite.compat._onnx_chainer import export
from tests.onnx.running import Calling, assert_agrees, onnx

X = np.arange(12, dtype="f").reshape(2, 2, 3)
SCRIPT = """
import chainer, numpy, onnx_chainer
model = chainer.links.Linear(3, 2)
x = chainer.Variable(numpy.ones((1, 3), "f"))
print(onnx_chainer.export(model, x, "m.onnx", True, "Old", True).graph.input[0].name)
"""


def test_a_script_imports_it_and_exports(tmp_path):
    (tmp_path / "old.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "chainerlite", "run", "old.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Input_0\n", "")
    assert onnx.load(tmp_path / "m.onnx").graph.name == "Old"
    assert "Gemm" in (tmp_path / "m.onnx.txt").read_text()


def test_the_batch_is_free_if_the_model_allows():
    assert_agrees(export(model := L.Linear(6, 2), X), model, X[:1])
    unrolled = Calling(lambda x: F.stack([F.tanh(row) for row in x]))
    assert_agrees(export(unrolled, X), unrolled, -X)


@pytest.mark.parametrize("keyed", [False, True])
def test_names_and_shapes(keyed):
    given = X, "data", (2, "time", 3)
    args, names, shapes = ({"h": each} for each in given) if keyed else given

    class Model(chainerlite.Link):
        def forward(self, h):
            return F.sum(h, 1)

    exported = export(Model(), args, input_names=names, output_names="sum", input_shapes=shapes)
    assert [each.name for each in (*exported.graph.input, *exported.graph.output)] == [
        "data",
        "sum",
    ]
    assert_agrees(exported, Model(), np.ones((2, 9, 3), "f"))


def test_an_old_opset_is_raised_and_other_options_are_explained():
    with pytest.warns(UserWarning, match="opset 11 is too old"):
        assert export(L.Linear(6, 2), X, opset_version=11).opset_import[0].version == 18
    with pytest.raises(
        ValueError, match=r"no external_converters; use chainerlite\.onnx\.converter"
    ):
        export(L.Linear(6, 2), X, external_converters={"Own": print})
