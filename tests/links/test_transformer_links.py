"""Attention, and the normalizations of the last axis."""

import numpy as np
import onnxruntime
import pytest

import chainerlite as C
from chainerlite import links as L
from chainerlite.utils.type_check import InvalidType

X = np.random.default_rng(0).normal(size=(2, 5, 6)).astype("f")
REAL = np.arange(5) < [[5], [3]]


def test_padding_and_the_future_change_nothing():
    link = L.MultiHeadAttention(6, 2)
    short = link(X[1:, :3]).array
    by_example = np.broadcast_to(REAL[:, None], (2, 5, 5))  # as many examples as heads
    for y in (
        link(X, key_mask=REAL),
        link(X, attn_mask=by_example),
        link(X, X.copy(), key_mask=REAL),
    ):
        np.testing.assert_allclose(y.array[1:, :3], short, atol=1e-6)
    whole, start = (link(x, is_causal=True).array for x in (X, X[:, :2]))
    np.testing.assert_allclose(whole[:, :2], start, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda link: link(X[0]), r"needs query \(batch, L, 6\)"),
        (lambda link: link(X, X[:1]), r"key float32 \(1, 5, 6\)"),
        (lambda link: link(X, key_mask=REAL * 1.0), r"a boolean key_mask \(2, 5\)"),
        (lambda link: link(X, attn_mask=REAL), r"attn_mask to broadcast"),
        (lambda link: L.MultiHeadAttention(6, 4), "n_heads that divide the size 6, got 4"),
        (lambda link: L.Linear(6, 2)(X), "pass n_batch_axes=2"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises((InvalidType, ValueError), match=message):
        call(L.MultiHeadAttention(6, 2))


@pytest.mark.parametrize("kind", [L.LayerNormalization, L.RMSNormalization])
def test_the_last_axis_decides_the_size(kind):
    y = (link := kind())(X).array
    assert link.gamma.shape == (6,)
    np.testing.assert_allclose((y * y).mean(-1), 1, rtol=1e-4)


def test_a_block_exports_for_any_batch_and_length():
    class Block(C.ChainList):
        def forward(self, x, real):
            return self[2](x + self[1](self[0](x), key_mask=real, is_causal=True))

    model = Block(L.LayerNormalization(6), L.MultiHeadAttention(6, 2), L.RMSNormalization(6))
    C.onnx.export(model, (X, REAL), "a.onnx", free_axes={"x": {1: "time"}, "real": {1: "time"}})
    x, real = np.random.randn(3, 9, 6).astype("f"), np.arange(9) < [[9], [4], [0]]
    (y,) = onnxruntime.InferenceSession("a.onnx").run(None, {"x": x, "real": real})
    np.testing.assert_allclose(y, model(x, real).array, atol=1e-5)
