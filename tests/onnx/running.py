"""Runs exported models in ONNX Runtime, beside the links that they came from."""

import numpy as np
import pytest

import chainerlite
from chainerlite._trace.nesting import flattened

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


class Calling(chainerlite.Chain):
    """A model that is a function, with the links that it uses."""

    def __init__(self, function, **links):
        super().__init__(**links)
        self.function = function

    def forward(self, *xs):
        return self.function(*xs)


def run(exported, *arrays):
    """Takes a ModelProto or a path."""
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = exported if isinstance(exported, str) else exported.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def assert_agrees(exported, model, *arrays, tolerance=2e-5):
    with chainerlite.using_config("train", False):
        flattened(model(*map(chainerlite.as_variable, arrays)), expected := [])
    for y, reference in zip(
        run(exported, *arrays), map(chainerlite.as_array, expected), strict=True
    ):
        assert (y.shape, y.dtype) == (reference.shape, reference.dtype)
        np.testing.assert_allclose(y, reference, rtol=tolerance, atol=tolerance)
