"""Models for the tests of Predictor and of its commands."""

from pathlib import Path

import numpy as np

from chainerlite import nnp
from tests.nnp.building import executor, function, load, network

ONE_BY_ONE = {"base_axis": 1, "pad": (0, 0), "stride": (1, 1), "dilation": (1, 1), "group": 1}


def normal(*shape):
    return np.asarray(np.random.standard_normal(shape), np.float32)


def statistics(scope, *shape):
    names = [f"{scope}/{name}" for name in ("beta", "gamma", "mean", "var")]
    return dict(zip(names, [*normal(3, *shape), abs(normal(*shape)) + 0.5], strict=True))


def model(buffers, parameters, *functions, inputs="x", outputs="y", more="", batch_size=2):
    text = network("net", buffers, parameters, *functions, batch_size=batch_size)
    return load(text + executor("run", "net", inputs.split(), outputs.split(), more), parameters)


def classifier():
    """From (1, 2, 3) to 12 scores. It asks for batch statistics and dropout."""
    own = statistics("bn", 1, 4, 1, 1)
    weights = {"conv/W": normal(4, 1, 1, 1), "fc/W": normal(24, 12), "fc/b": normal(12), **own}
    return model(
        {"x": (-1, 1, 2, 3), "h": (-1, 4, 2, 3), "y": (-1, 12)},
        weights,
        function("Convolution", "x conv/W", "conv", **ONE_BY_ONE),
        function("BatchNormalization", ["conv", *own], "bn", axes=(1,), eps=1e-5, batch_stat=True),
        function("ReLU", "bn", "h"),
        function("Dropout", "h", "dropped", p=0.5, seed=-1),
        function("Affine", "dropped fc/W fc/b", "y", base_axis=1),
    )


def scores(archive, x):
    """What `classifier` predicts."""
    p = {name: each.array for name, each in archive.get_parameters().items()}
    h = (x * p["conv/W"][:, 0] - p["bn/mean"]) / np.sqrt(p["bn/var"] + 1e-5)
    h = np.maximum(h * p["bn/gamma"] + p["bn/beta"], 0)
    return h.reshape(len(x), 24) @ p["fc/W"] + p["fc/b"]


def sum_and_product():
    steps = function("Add2", "a b", "sum"), function("Mul2", "a b", "product")
    buffers = dict.fromkeys(["a", "b", "sum", "product"], (-1, 3))
    text = network("net", buffers, {}, *steps)
    text += executor("run", "net", [], ["sum", "product"], _COLUMNS)
    return load(text)


_COLUMNS = """data_variable { variable_name: "a" data_name: "left" }
data_variable { variable_name: "b" data_name: "right" }"""


def saved(archive, name="model.nnp"):
    archive.save(name)
    return Path(name)


def predictor(archive, **options):
    return nnp.Predictor(nnp.Options(**{"devices": "cpu"} | options), archive)


def spans(predictor, category):
    return [event for event in predictor.get_trace() if event["cat"] == category]


def batches(predictor):
    return [event for event in spans(predictor, "model") if event["name"] == "batch"]


def assert_close(got, expected):
    assert got.shape == expected.shape
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-3)
    np.testing.assert_allclose(got, expected, 1e-4, 1e-5 * largest)
