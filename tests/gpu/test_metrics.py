"""Metrics of values that are on a GPU."""

import math
import sys
import types

import numpy as np
import pytest

import chainerlite
from chainerlite.metrics import Classification, Quantiles, Ranking, Regression, _batches
from tests.metrics.cutting import DETOURS, close

RANDOM = np.random.RandomState(0)
Y, T = RANDOM.randn(6, 3, 5000).astype("f"), RANDOM.randint(-1, 3, (6, 5000)).astype("i")
CASES = {
    "pixels": (Classification, (Y, T), {"top_k": 2}),
    "answers": (Classification, (Y.argmax(1), T), {"classes": 3, "task": "multiclass"}),
    "binary": (Classification, (Y[:, :1], T.clip(-1, 1)), {}),
    "multilabel": (Classification, (Y, Y[::-1] > 0), {"task": "multilabel", "threshold": 0.5}),
    "ranking": (Ranking, (Y, T), {"from_logits": True}),
    "regression": (Regression, (Y[:, 0], T), {}),
    "quantiles": (Quantiles, (Y,), {}),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("width", "times"), [(5000, 4), (2, 260)])
def test_adding_and_merging_never_wait_and_give_the_hosts_numbers(
    gpu, no_waiting, name, width, times
):
    kind, arrays, settings = CASES[name]
    arrays = [np.ascontiguousarray(x[..., :width]) for x in arrays]
    there, summary = gpu.send(arrays), chainerlite.DictSummary()
    with no_waiting():
        for batch in [arrays] + [there] * times:
            summary.add({"a": kind(*batch, **settings)})
    expected = sum((kind(*arrays, **settings) for _ in range(times + 1)), kind())
    for metric in summary.metrics["a"], *(detour(summary.metrics["a"]) for detour in DETOURS[::3]):
        assert metric.make_statistics() == close(expected.make_statistics(), rel=1e-9)


@pytest.mark.parametrize("kind", [Classification, Ranking])
@pytest.mark.parametrize("y", [np.eye(2), np.ones(2)])
def test_a_bad_label_gives_nan_and_in_debug_mode_an_error(gpu, kind, y):
    y, t = gpu.send((y, np.array([1, 2])))
    metric = kind(y, t) << (y, [0, 1])
    assert all(map(math.isnan, metric.make_statistics().values()))
    with chainerlite.using_config("debug", True), pytest.raises(ValueError, match="got 2"):
        kind(y, t)


@pytest.mark.cuda
def test_a_tensor_on_a_gpu_is_handed_to_cupy_and_not_downloaded(stand_in, monkeypatch):
    tensor = types.SimpleNamespace(is_cuda=True, dtype="float32", there=stand_in.arange(3.0))
    tensor.detach = lambda: tensor
    monkeypatch.setitem(vars(sys.modules["cupy"]), "from_dlpack", lambda tensor: tensor.there)
    monkeypatch.setattr(_batches, "is_installed", lambda name: True)
    metric = Quantiles(tensor)
    assert (stand_in.counts["waits"], metric.quantile(0.5)) == (0, 1)
