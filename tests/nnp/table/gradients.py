"""The functions that change only the backward pass. Sink is in ``test_gradients.py``."""

from tests.nnp.table.row import Row, uniform

X = (2, 3, 4)

ROWS = [
    Row("Unlink", X),
    Row("ClipGradByValue", X, uniform(-1, 0, *X), uniform(0, 1, *X)),
    Row("ClipGradByValue", X, X, X),
    Row("ClipGradByNorm", X, clip_norm=2.5, axes=(1, 2)),
    Row("ClipGradByNorm", X, clip_norm=0.5, axes=(-3,)),
    Row("ClipGradByNorm", (), clip_norm=3),
    Row("TopKGrad", X, k=3, base_axis=1),
    Row("TopKGrad", X, k=2, abs=True, base_axis=-1),
    Row("TopKGrad", X, k=5),
    Row("VATNoise", X, X, stored=(1,), grads=[0], base_axis=1, eps=1.5),
    Row("VATNoise", X, X, stored=(1,), grads=[0], base_axis=-1, eps=0.5),
]
