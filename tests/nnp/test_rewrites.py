"""A rewritten graph computes what the plain one does."""

import numpy as np
import pytest

from chainerlite import Variable, nnp
from chainerlite._kernels import native
from chainerlite.link import _tracing
from tests.nnp.building import function
from tests.nnp.small_models import (
    ONE_BY_ONE,
    assert_close,
    classifier,
    model,
    normal,
    predictor,
    spans,
    statistics,
)
from tests.nnp.table import FAMILIES

pytestmark = pytest.mark.kernels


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


@pytest.mark.parametrize("seed", range(120))
def test_generated_networks(seed):
    check_a_drawn_network(seed)


WITH_ORDERED_INDEXES = "GatherNd PackPaddedSequence PadPackedSequence RoiAlign ScatterNd".split()
ROWS = [pytest.param(row, id=row.name) for rows in FAMILIES.values() for row in rows]


@pytest.mark.parametrize("row", ROWS)
def test_a_recorded_function_keeps_nothing_of_the_first_data(row):
    xs = {f"x{i}": x for i, x in enumerate(row.inputs)}
    stored = {f"x{i}": xs[f"x{i}"] for i in row.stored}
    ys = [f"y{i}" for i in range(row.outputs)]
    step = function(row.kind, list(xs), ys, **row.fields)
    fed = {name: x for name, x in xs.items() if name not in stored}
    buffers = {name: x.shape for name, x in fed.items()} | dict.fromkeys(ys, (99,))  # no batches
    archive = model(buffers, stored, step, inputs=" ".join(fed), outputs=" ".join(ys))
    changed = list(fed)[: 1 if row.kind in WITH_ORDERED_INDEXES else None]
    with np.errstate(all="ignore"):
        compared(archive, fed | {name: np.flip(fed[name]).copy() for name in changed}, fed)


def residual_block(activation, **layout):
    shape = (1, 1, 1, 3) if layout else (1, 3, 1, 1)
    own, W = statistics("bn", *shape), normal(3, *shape[1:])
    return model(
        {"x": (-1, 3, 3, 3)},
        {"W": W, "V": W + 1, "b": normal(3), **own},
        function("Convolution", "x W b", "c", **ONE_BY_ONE, **layout),
        function("BatchNormalization", ["c", *own], "n", axes=(shape.index(3),), eps=0.1),
        function("Convolution", "x V", "shortcut", **ONE_BY_ONE, **layout),
        function("Add2", "shortcut n", "s"),
        function(activation, "s", "y"),
    )


@pytest.mark.parametrize("layout", [{}, {"channel_last": True}])
@pytest.mark.parametrize(("activation", "op"), [("ReLU", "ReLU"), ("ReLU6", "ClippedReLU")])
def test_a_residual_block_becomes_two_calls(activation, op, layout):
    x = 5 * normal(2, 3, 3, 3)
    x[0, 0, 0, 0], x[0, 1, 1, 1] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        ops = compared(residual_block(activation, **layout), {"x": x})
    merged = ["Convolution", f"Convolution+FixedBatchNormalization+Add+{op}"]
    assert [name for name in ops if name != "Transpose"] == merged


def test_an_output_is_not_merged_away():
    ops = compared(residual_block("ReLU"), {"x": normal(2, 3, 3, 3)}, output_nodes=["c", "s", "y"])
    assert ops == ["Convolution", "FixedBatchNormalization", "Convolution+Add", "ReLU"]


def test_an_infinite_scale_is_not_folded():
    steps = function("Affine", "x W", "h", base_axis=1), function("Mul2", "h scale", "y")
    archive = model({"x": (-1, 2)}, {"W": np.eye(2), "scale": np.float32([[np.inf, 1]])}, *steps)
    assert compared(archive, {"x": normal(2, 2)}) == ["LinearFunction", "Mul"]


def test_what_depends_on_no_input_is_computed_once():
    archive = model(
        {"x": (-1, 3)},
        {"V": normal(3, 3)},
        function("Round", "V", "whole"),
        function("Transpose", "whole", "W", axes=(1, 0)),
        function("Affine", "x W", "h", base_axis=1),
        function("Constant", "", "ones", val=1, shape=(-1, 1)),
        function("Sum", "ones", "count", axes=(0,), keep_dims=True),
        function("Mul2", "h count", "y"),
    )
    ops = compared(archive, {"x": normal(3, 3)}, {"x": normal(2, 3)}, batch_size=3)
    assert ops == ["LinearFunction+Mul"]


def test_a_constant_that_the_executor_generates_follows_the_batch_size():
    archive = model(
        {"x": (-1, 3), "ones": (-1, 1), "y": (-1, 3)},
        {"W": normal(3, 3)},
        function("Affine", "x W", "h", base_axis=1),
        function("Sum", "ones", "count", axes=(0,), keep_dims=True),
        function("Mul2", "h count", "y"),
        more='generator_variable { variable_name: "ones" type: "Constant" multiplier: 1 }',
    )
    ops = compared(archive, {"x": normal(3, 3)}, {"x": normal(2, 3)}, batch_size=3)
    assert ops == ["LinearFunction+Mul"]


def test_noise_is_drawn_anew():
    steps = function("Randn", "", "e", sigma=1, shape=(-1, 2), seed=1), function("Add2", "x e", "y")
    compared(model({"x": (-1, 2)}, {}, *steps), {"x": np.zeros((3, 2))})


def test_a_shape_that_depends_on_the_data_goes_back_to_the_plain_graph():
    steps = function("NonZero", "x", "at"), function("Reshape", "at", "y", shape=(-1,))
    archive = model({"x": (3,), "y": (9,)}, {}, *steps)
    compared(archive, *({"x": np.float32(x)} for x in ([1, 0, 0], [0, 1, 0], [1, 0, 1])))


def test_an_error_in_a_later_batch_names_its_function():
    archive = model({"x": (-1,)}, {"W": normal(3, 2)}, function("Embed", "x W", "y", "words"))
    with pytest.raises(nnp.NnpError, match="network 'net': Embed 'words' of"):
        predictor(archive)([0, 1, 3])


def test_a_tuned_pass_makes_no_variable_and_packs_no_weight(monkeypatch):
    run, x = predictor(classifier(), batch_size=4), normal(4, 6)
    expected = run(x)
    if native.library:
        monkeypatch.delattr(native.library, "pack")
    for maker in "__init__", "_wrap", "_output":
        monkeypatch.setattr(Variable, maker, None)
    assert_close(run(x), expected)


def test_the_programs_are_few_and_share_their_weights(monkeypatch):
    monkeypatch.setattr(_tracing, "MOST_KEYS", 3)
    run = predictor(classifier(), batch_size=9)
    for count in range(1, 9):
        run(normal(count, 6))
    assert len(run._replicas[0].cache) <= 3
    assert len(run._replicas[0]._kernels) == 2
