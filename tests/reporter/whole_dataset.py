"""Every loss and score that knows its count, and its value on a whole dataset."""

import numpy as np

import chainerlite
from chainerlite import DictSummary, functions as F
from chainerlite.training import extensions


def examples(size, seed):
    """Returns scores, labels with padding, and the like. The first three cover every class."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, size, 3)).astype("f")
    t, grid = rng.integers(-1, 3, size), rng.integers(-1, 3, (size, 4))
    a[:3], t[:3], grid[0] = np.eye(3), range(3), 0
    bits = rng.integers(-1, 2, (size, 3))
    bits[0] = 1
    return {"a": a, "b": b, "c": c, "t": t, "grid": grid, "bits": bits}


def pixels(a, b):
    return a[:, :, None] * b[:, None, [0, 1, 2, 0]]


def crf(a, b, t):
    xp = chainerlite.backend.get_array_module(a)
    return F.crf1d(xp.eye(3, dtype=a.dtype), [a, b], [abs(t), t * 0])


def black_out(a, t):
    xp = chainerlite.backend.get_array_module(a)
    return F.black_out(a, t, xp.eye(3, dtype=a.dtype), (t[:, None] + 1) % 3)


def weighed(a, t):
    xp = chainerlite.backend.get_array_module(a)
    return F.softmax_cross_entropy(a, t, class_weight=xp.arange(1, 4).astype(a.dtype))


# The first word is the function's name.
MEASURES = {
    "softmax_cross_entropy": lambda a, t, **_: F.softmax_cross_entropy(a, t),
    "softmax_cross_entropy by pixel": lambda a, b, grid, **_: F.softmax_cross_entropy(
        pixels(a, b), grid
    ),
    "softmax_cross_entropy by example": lambda a, b, grid, **_: F.softmax_cross_entropy(
        pixels(a, b), grid, normalize=False
    ),
    "softmax_cross_entropy weighed": lambda a, t, **_: weighed(a, t),
    "softmax_cross_entropy soft": lambda a, b, **_: F.softmax_cross_entropy(a, F.softmax(b)),
    "sigmoid_cross_entropy": lambda a, bits, **_: F.sigmoid_cross_entropy(a, bits),
    "sigmoid_cross_entropy by example": lambda a, bits, **_: F.sigmoid_cross_entropy(
        a, bits, False
    ),
    "mean_squared_error": lambda a, b, **_: F.mean_squared_error(a, b),
    "mean_absolute_error": lambda a, b, **_: F.mean_absolute_error(a, b),
    "hinge": lambda a, t, **_: F.hinge(a, abs(t)),
    "contrastive": lambda a, b, t, **_: F.contrastive(a, b, t % 2),
    "triplet": lambda a, b, c, **_: F.triplet(a, b, c),
    "crf1d": lambda a, b, t, **_: crf(a, b, t),
    "connectionist_temporal_classification": lambda a, b, t, **_: (
        F.connectionist_temporal_classification([a, b], abs(t)[:, None] % 2, 2)
    ),
    "black_out": lambda a, t, **_: black_out(a, abs(t)),
    "bernoulli_nll": lambda a, b, **_: F.bernoulli_nll(F.sigmoid(a), b, "mean"),
    "gaussian_nll": lambda a, b, c, **_: F.gaussian_nll(a, b, c, "mean"),
    "gaussian_kl_divergence": lambda a, b, **_: F.gaussian_kl_divergence(a, b, "mean"),
    "accuracy": lambda a, t, **_: F.accuracy(a, t),
    "accuracy by pixel": lambda a, b, grid, **_: F.accuracy(pixels(a, b), grid, -1),
    "binary_accuracy": lambda a, bits, **_: F.binary_accuracy(a, bits),
    "r2_score": lambda a, b, **_: F.r2_score(a, a + b),
    "r2_score by output": lambda a, b, **_: F.r2_score(a, a + b, multioutput="raw_values"),
    "precision": lambda a, t, **_: F.precision(a, t, 3)[0],
    "recall of one class": lambda a, t, **_: F.recall(a, t, 3)[0][1],
    "f1_score": lambda a, t, **_: F.f1_score(a, t, 3)[0],
    "f1_score macro": lambda a, t, **_: F.mean(F.f1_score(a, t, 3)[0]),
    "classification_summary": lambda a, t, **_: F.classification_summary(a, t, 3, 2)[2],
}


def measured(batch):
    return {name: measure(**batch) for name, measure in MEASURES.items()}


def report_all(**batch):
    chainerlite.report(measured(batch))


def assert_of_the_whole(result, data):
    whole = measured({k: x.astype("d") if x.dtype.kind == "f" else x for k, x in data.items()})
    assert result.keys() == whole.keys()
    for name, expected in whole.items():
        np.testing.assert_allclose(result[name], expected.array, 1e-5, 1e-6, err_msg=name)


class OwnEvaluator(extensions.Evaluator):
    def evaluate(self):
        summary = DictSummary()
        for batch in self.get_iterator("main"):
            with chainerlite.report_scope(observation := {}):
                report_all(**self.converter(batch))
            summary.add(observation)
        return summary.compute_mean()
