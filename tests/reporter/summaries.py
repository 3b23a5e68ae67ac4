"""Makes and reloads summaries, and computes their statistics in the plain way."""

import io
import math

import numpy as np

from chainerlite import Summary, serializers


def summary_of(values, weights=None, **options):
    summary = Summary(**options)
    for i, value in enumerate(values):
        summary.add(value, 1 if weights is None else weights[i])
    return summary


def two_pass(values, weights=None):
    x = np.array(values, np.float64)
    mean = np.average(x, weights=weights)
    mean += np.average(x - mean, weights=weights)  # at 1e9 the first sum is itself ulps off
    centered = x - mean
    centered -= np.average(centered, weights=weights)
    return mean, math.sqrt(np.average(centered**2, weights=weights))


def reloaded(source, target):
    serializers.save_npz(file := io.BytesIO(), source)
    serializers.load_npz(file, target)
    return target
