"""Makes one call in both libraries, and compares all that comes of it."""

import warnings

import chainer
import numpy as np

import chainerlite

TOLERANCE = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-9}


def _leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _plain(library, value):
    """Returns a result in a form that does not depend on the library."""
    if isinstance(value, library.Variable):
        return {"variable": value.array}
    if isinstance(value, dict):
        return {key: _plain(library, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_plain(library, v) for v in value)
    return value


def _is_float(library, value):
    return (
        isinstance(value, library.Variable) and value.array is not None and value.dtype.kind == "f"
    )


def outcome(library, call, arrays, gradients):
    np.random.seed(0)
    xs = [library.Variable(x.copy()) if x.dtype.kind == "f" else x.copy() for x in arrays]
    result = call(library, *xs)
    found = {"result": _plain(library, result)}
    ys = [y for y in _leaves(result) if _is_float(library, y)]
    leaves = [x for x in xs if _is_float(library, x)]
    if gradients and ys and leaves:
        rng = np.random.default_rng(1)
        gys = [library.Variable(np.asarray(rng.uniform(-1, 1, y.shape), y.dtype)) for y in ys]
        gxs = zip(leaves, library.grad(ys, leaves, gys), strict=True)
        found["gradients"] = [np.zeros_like(x.array) if gx is None else gx.array for x, gx in gxs]
    found["the next random number"] = np.random.rand()
    return found


def assert_same(ours, theirs, where="", looseness=1):
    if isinstance(theirs, dict | list | tuple):
        assert (type(ours), len(ours)) == (type(theirs), len(theirs)), f"{where}: {ours}, {theirs}"
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_same(ours[key], theirs[key], f"{where}/{key}", looseness)
    elif isinstance(theirs, np.ndarray | np.generic):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
        if theirs.dtype.kind == "f":
            scale = max(1, float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0)))
            most = TOLERANCE[theirs.dtype.name] * scale * looseness
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=most, err_msg=where)
        else:
            np.testing.assert_array_equal(ours, theirs, where)
    else:
        assert ours == theirs, f"{where}: {ours!r}, {theirs!r}"


def _attempt(library, call, arrays, gradients):
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return outcome(library, call, arrays, gradients)
    except Exception as error:
        return error


def same(call, *arrays, gradients=True, looseness=1):
    """Checks that ``call(library, *inputs)`` succeeds in both, with the same result.

    Float arrays go in as Variables. The result is any nesting of Variables, arrays and plain
    values. Its values and dtypes are compared, then the inputs' gradients and the random state.
    """
    ours, theirs = (_attempt(each, call, arrays, gradients) for each in (chainerlite, chainer))
    for result in theirs, ours:
        if isinstance(result, Exception):
            raise result
    assert_same(ours, theirs, looseness=looseness)


def same_or_refused(call, *arrays, gradients=True, looseness=1):
    """`same`, for generated calls. One that Chainer refuses is passed over."""
    if not isinstance(_attempt(chainer, call, arrays, gradients), Exception):
        same(call, *arrays, gradients=gradients, looseness=looseness)


def same_error(call, *arrays):
    """Checks that both refuse a call, and that code which catches Chainer's error catches ours."""
    ours, theirs = (_attempt(each, call, arrays, False) for each in (chainerlite, chainer))
    assert isinstance(theirs, Exception), "Chainer accepts it"
    assert isinstance(ours, Exception), f"only Chainer refuses it: {theirs!r}"
    assert type(theirs).__name__ in [kind.__name__ for kind in type(ours).__mro__], (ours, theirs)
