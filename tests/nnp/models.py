"""Small models that several tests use."""

from pathlib import Path

import numpy as np

from tests.nnp.building import executor, function, load, network

BY_NNABLA = Path(__file__).parents[2] / "examples" / "models" / "low_digits.nnp"


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def weights():
    return {
        "hidden/affine/W": normal(4, 3),
        "hidden/affine/b": normal(3),
        "classes/affine/W": normal(3, 2, seed=1),
        "classes/affine/b": normal(2, seed=1),
    }


def mlp_text():
    buffers = {"x": (-1, 4), "a": (-1, 3), "h": (-1, 3), "scores": (-1, 2), "y": (-1, 2)}
    return network(
        "net",
        buffers,
        weights(),
        function("Affine", "x hidden/affine/W hidden/affine/b", "a", base_axis=1),
        function("Tanh", "a", "h"),
        function("Affine", "h classes/affine/W classes/affine/b", "scores", base_axis=1),
        function("Softmax", "scores", "y", axis=1),
    ) + executor("runtime", "net", ["x"], ["y"])


def mlp(**options):
    return load(mlp_text(), weights(), **options)


def by_hand(x):
    """Returns the MLP's h, scores and y."""
    W1, b1, W2, b2 = weights().values()
    scores = (h := np.tanh(x @ W1 + b1)) @ W2 + b2
    return h, scores, np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


def assert_close(got, expected):
    np.testing.assert_allclose(getattr(got, "array", got), expected, 1e-5, 1e-6)
