"""Builds a metric from some arrays by a roundabout way, which must make no difference."""

import copy
import io
import itertools
import json
import pickle

import numpy as np
import pytest
from hypothesis import strategies as st

from chainerlite import serializers as S


def _through(save, load):
    def reloaded(metric):
        save(file := io.BytesIO(), metric)
        load(io.BytesIO(file.getvalue()), twin := type(metric)())
        return twin

    return reloaded


def through_json(metric):
    (twin := type(metric)()).load_state_dict(json.loads(json.dumps(metric.state_dict())))
    return twin


DETOURS = [
    _through(S.save_npz, S.load_npz),
    _through(S.save_hdf5, S.load_hdf5),
    through_json,
    lambda metric: pickle.loads(pickle.dumps(metric)),
    copy.copy,
    copy.deepcopy,
]
seeds = st.integers(0, 2**32 - 1)


def roundabout(random, kind, *arrays, **settings):
    """Cuts the arrays anywhere, and adds, merges, saves and loads the parts in any order."""
    cuts = [0, *np.sort(random.randint(0, len(arrays[0]) + 1, 5)), len(arrays[0])]
    batches = [[x[start:stop] for x in arrays] for start, stop in itertools.pairwise(cuts)]
    parts = [kind(**settings) for _ in range(3)]
    for index in random.permutation(len(batches)):
        part = parts.pop(random.randint(3))
        part.add(*batches[index])
        parts.append(DETOURS[random.randint(len(DETOURS))](part))
    return DETOURS[random.randint(len(DETOURS))](parts[0] + (parts[1] + parts[2]))


def close(expected, rel=1e-12):
    return pytest.approx(expected, rel=rel, abs=1e-12, nan_ok=True)


class Longest:
    """A user's own metric."""

    def __init__(self, values=(), scale=1.0):
        self.scale, self.most, self.seen = scale, np.full(2, -np.inf), 0
        self.add(values)

    def add(self, values, _=None):
        self.most = np.maximum(self.most, [np.max(values, initial=-np.inf), len(values)])
        self.seen += len(values)

    def __add__(self, other):
        both = Longest(scale=self.scale)
        both.most, both.seen = np.maximum(self.most, other.most), self.seen + other.seen
        return both

    def make_statistics(self):
        return {"max": self.most[0] * self.scale, "seen": self.seen, "note": "no number"}

    def serialize(self, serializer):
        serializer("most", self.most)
        self.seen = serializer("seen", self.seen)
