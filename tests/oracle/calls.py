"""Calls that either library can make, and their inputs."""

import numpy as np
import pytest

from tests.oracle.comparing import same, same_error

each = pytest.mark.parametrize
DTYPES = ["float16", "float32", "float64"]


def values(shape, dtype="float32", low=-0.9, high=0.9, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(low, high, shape), dtype)


def inputs(shapes, dtype="float32", **limits):
    return [values(shape, dtype, seed=i, **limits) for i, shape in enumerate(shapes)]


def calling(name, *args, **kwargs):
    return lambda library, *xs: getattr(library.functions, name)(*xs, *args, **kwargs)


def ints(*values):
    return np.array(values, np.int32)


def on_list(name, *arguments):
    return lambda library, *xs: getattr(library.functions, name)(xs, *arguments)


def agree(call, *arrays, **options):
    """Both libraries give the same result, or the same kind of error."""
    try:
        same(call, *arrays, **options)
    except AssertionError:
        raise
    except Exception:
        same_error(call, *arrays)


def in_debug_mode(call):
    def debugged(library, *xs):
        with library.using_config("debug", True):
            return call(library, *xs)

    return debugged


def with_link(make, use):
    """Returns a call that also gives the link's parameters and their gradients."""

    def call(library, *xs):
        link = make(library.links)
        initial = {name: param.array.copy() for name, param in link.namedparams(False)}
        result = use(link, *xs)
        first = result[0] if isinstance(result, tuple) else result
        params = dict(link.namedparams())
        gradients = library.grad(
            [library.functions.sin(first)], list(params.values()), [first * 0 + 1]
        )
        return result, initial, dict(zip(params, gradients, strict=True))

    return call
