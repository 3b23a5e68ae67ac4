"""The op table's rows again, with the arguments of their calls edited."""

import numpy as np
import pytest

from chainerlite import Variable, functions as F
from tests.functions.running import NAMED, SIGNATURES, as_tuple, is_float

# These change no result, or else `test_edges.py` has them: side effects and random draws.
NOT_IN_ROWS = {
    "batch_normalization": ["running_mean", "running_var", "decay"],
    "batch_renormalization": ["decay", "update_statistics"],
    "decorrelated_batch_normalization": ["running_mean", "running_projection", "decay"],
    "dropout": ["ratio"],
    "gelu": ["approximate"],  # whose rows differ by less than this test asks for
    "scaled_dot_product_attention": ["dropout_p"],
    "r2_score": ["sample_weight"],
    "softmax_cross_entropy": ["cache_score", "enable_double_backprop"],
}


class Edited:
    """Stands for ``F`` in a row's call, and hands the row's arguments to ``edit`` first."""

    def __init__(self, name, edit):
        def function(*args, **kwargs):
            bound = SIGNATURES[name].bind(*args, **kwargs)
            edit(bound.arguments)
            return getattr(F, name)(*bound.args, **bound.kwargs)

        setattr(self, name, function)

    def __getattr__(self, name):
        return getattr(F, name)


def results(row, edit=len, integers=None):
    xs = [Variable(x) if is_float(x) else x for x in row.arrays("float32")]
    xs = [x.astype(integers) if integers and x.dtype.kind == "i" else x for x in xs]
    return [y.array for y in as_tuple(row.call(Edited(row.name, edit), *xs))]


def assert_same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def depends_on(row, name):
    """Says whether leaving the argument out changes the row by far more than rounding does."""
    given = results(row)
    try:
        usual = results(row, lambda arguments: arguments.pop(name, None))
    except Exception:
        return True
    if [y.shape for y in given] != [y.shape for y in usual]:
        return True
    return not all(np.allclose(a, b, 1e-2, 1e-3) for a, b in zip(given, usual, strict=True))


@pytest.mark.parametrize("function", [name for name in SIGNATURES if name != "mean"])
def test_every_optional_argument_matters_to_some_row(function):
    rows = [row for row in NAMED if getattr(F, row.name) is getattr(F, function)]
    idle = [
        name
        for name, parameter in SIGNATURES[function].parameters.items()
        if parameter.default is not parameter.empty
        and not any(depends_on(row, name) for row in rows)
    ]
    assert idle == NOT_IN_ROWS.get(function, [])


def from_numpy(value):
    if type(value) in (tuple, list):
        return type(value)(map(from_numpy, value))
    return {int: np.int32, float: np.float64}.get(type(value), lambda value: value)(value)


def test_numpys_scalars_serve_as_numbers_and_widen_nothing():
    def edit(arguments):
        arguments.update({name: from_numpy(value) for name, value in arguments.items()})

    for row in NAMED:
        assert_same(results(row, edit), results(row))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_labels_and_indexes_may_be_any_integer_type(dtype):
    for row in NAMED:
        integers = [x for x in row.arrays("float32") if x.dtype.kind == "i"]
        if integers and all((x >= np.iinfo(dtype).min).all() for x in integers):
            assert_same(results(row, integers=dtype), results(row))


COUNTS = {
    f"{row.name}-{name}": (row, name)
    for row in NAMED
    for name, parameter in SIGNATURES[row.name].parameters.items()
    if parameter.annotation in ("int", "int | None") and name != "ignore_label"
}


@pytest.mark.parametrize(("row", "name"), COUNTS.values(), ids=COUNTS)
def test_a_fraction_for_an_integer_is_an_error_that_names_the_call(row, name):
    with pytest.raises((TypeError, ValueError), match=rf"^{row.name}: .*(1\.5|float)"):
        results(row, lambda arguments: arguments.update({name: 1.5}))
