"""Compares a Predictor that rewrites its network with one that does not."""

import numpy as np

from tests.nnp.building import function
from tests.nnp.small_models import assert_close, model, normal, predictor, spans, statistics


def compared(archive, *calls, **options):
    """Returns the ops of the last batch. The first call, which is recorded, must leave no mark."""
    tuned = predictor(archive, trace_level="ml_library", **options)
    plain = predictor(archive, disable_framework_auto_tuning=True, **options | {"devices": "cpu"})
    for inputs in calls:
        got, expected = tuned(inputs), plain(inputs)
        for name in expected:
            assert_close(got[name], expected[name])
    start = spans(tuned, "model")[-1]["ts"]
    return [event["name"] for event in spans(tuned, "ml_library") if event["ts"] > start]


class Drawing:
    """Draws a network of images, or of vectors, in which every variable has one shape."""

    def __init__(self):
        self.steps, self.parameters, self.names = [], {}, ["x"]
        self.ndim, self.channels = self.one(0, 1, 2), self.one(1, 2, 4, 20)
        if not self.ndim and self.one(False, True):
            self.channels = 130  # enough to be packed
        self.is_last = bool(self.ndim) and self.one(False, True)
        self.shape = self.laid_out(-1, self.channels, 4)
        followers = [self.normalization, self.scaling, self.joining, self.unary]
        for _ in range(3):
            self.one(self.layer, self.layer, self.normalization)()
            for _ in range(self.one(0, 1, 2, 3)):
                self.one(*followers)()
        self.outputs = {self.names[-1], self.one(*self.names[1:], *self.names[-1:] * 9)}

    def one(self, *choices):
        return choices[np.random.randint(len(choices))]

    def laid_out(self, first, channels, size):
        space = (size,) * self.ndim
        return (first, *space, channels) if self.is_last else (first, channels, *space)

    def add(self, kind, *others, flipped=False, **fields):
        inputs = [self.one(*self.names[-1:] * 30, *self.names), *others]
        self.names.append(f"v{len(self.names)}")
        self.steps.append(function(kind, inputs[:: -1 if flipped else 1], self.names[-1], **fields))

    def stored(self, array):
        self.parameters[name := f"p{len(self.parameters)}"] = array
        return name

    def layer(self):
        n, ndim = self.channels, self.ndim
        bias = [self.stored(normal(n))] if self.one(False, True) else []
        if not ndim:
            self.add("Affine", self.stored(normal(n, n) / n**0.5), *bias, base_axis=1)
            return
        k, group = self.one(1, 3), self.one(1, n)
        W = self.stored(normal(*self.laid_out(n, n // group, k)) / (n // group * k**ndim) ** 0.5)
        sizes = {"pad": (k // 2,) * ndim, "stride": (1,) * ndim, "dilation": (1,) * ndim}
        self.add(
            "Convolution", W, *bias, base_axis=1, group=group, channel_last=self.is_last, **sizes
        )

    def normalization(self):
        axis = self.one(*[self.ndim + 1 if self.is_last else 1] * 3, self.ndim + 1)
        shape = [n if i == axis else 1 for i, n in enumerate(self.shape)]
        names = map(self.stored, statistics("", *shape).values())
        self.add("BatchNormalization", *names, axes=(axis,), eps=0.1)

    def scaling(self):
        sizes = self.one(1, self.channels), self.one(1, 1, 4)
        other = self.stored(normal(*self.laid_out(1, *sizes)))
        self.add(self.one("Add2", "Sub2", "Mul2"), other, flipped=self.one(False, True))

    def joining(self):
        self.add(
            self.one("Add2", "Add2", "Sub2"), self.one(*self.names), flipped=self.one(False, True)
        )

    def unary(self):
        kind = self.one("ReLU", "ReLU", "ReLU6", "Identity", "MulScalar", "AddScalar", "RSubScalar")
        self.add(kind, **({"val": self.one(-2, 0, 3)} if "Scalar" in kind else {}))

    def archive(self):
        buffers = dict.fromkeys(self.names, self.shape)
        return model(buffers, self.parameters, *self.steps, outputs=" ".join(sorted(self.outputs)))


def check_a_drawn_network(seed, **options):
    np.random.seed(seed)
    drawn = Drawing()
    calls = [{"x": 3 * normal(count, *drawn.shape[1:])} for count in (3, 4)]
    compared(drawn.archive(), *calls, batch_size=3, **options)
