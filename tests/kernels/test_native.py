"""Choosing the kernels, and the checks that keep bad arguments from the C code."""

import io
import os
import subprocess
import sys

import numpy as np
import pytest

import chainerlite
from chainerlite._kernels import native

library = native._built()
needs_c = pytest.mark.skipif(library is None, reason="the C kernels were not built")


def floats(size):
    return np.zeros(size, np.float32)


def table(*offsets):
    return np.array(offsets, np.int64)


def runtime_info(kernels):
    command = [sys.executable, "-c", "import chainerlite; chainerlite.print_runtime_info()"]
    env = {**os.environ, "CHAINERLITE_KERNELS": kernels}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_runtime_info_names_the_kernels_in_use():
    chainerlite.print_runtime_info(out := io.StringIO())
    expected = "NumPy (" if native.library is None else f"C ({native.selected})"
    assert f"Kernels: {expected}" in out.getvalue()


def test_the_environment_chooses_the_kernels():
    assert "Kernels: NumPy" in runtime_info(" NumPy").stdout
    assert "'fast' is unknown; choose from numpy" in runtime_info("fast").stderr


GOOD = {
    "gemm": [floats(6), table(0, 3), table(0, 1, 2), floats(6), 2, floats(4), table(0, 2), 2, None],
    "max_pool": [floats(8), 2, table(0), table(0, 2), 2, floats(4), np.zeros(4, np.int32)],
    "put_picks": [floats(8), 2, table(0), table(0, 2), 2, floats(4), np.zeros(4, np.int32)],
    "centered_sums": [floats(6), floats(2), floats(6), floats(2), np.zeros(4)],
    "affine": [floats(6), floats(2), floats(2), floats(2), floats(6), floats(2), floats(6)],
    "relu": [floats(3), floats(3)],
    "relu_gradient": [floats(3), floats(3), floats(3)],
    "cross_entropy": [floats(6), table(0, 2), floats(2), floats(6)],
    "sgd": [floats(3), floats(3), 0.1],
    "momentum_sgd": [floats(3), floats(3), floats(3), 0.1, 0.1],
    "adam": [floats(3), floats(3), floats(3), floats(3), *[0.1] * 6],
    "lstm": [floats(24), floats(24), *map(floats, [6] * 3), 3],
    "lstm_gradient": [floats(24), *map(floats, [6] * 5), floats(24), 3],
}


def spoiled(argument):
    """Yields versions of an argument that would read or write out of bounds."""
    yield "text"
    if isinstance(argument, int):
        yield from (-1, 0, 2**62)
    elif isinstance(argument, np.ndarray):
        yield argument.astype(np.int16)
        yield np.repeat(argument, 4)[::2]
        if argument.dtype == np.int64:
            yield from (argument - 1, argument + 1, argument + 2**62)
        else:
            yield from (argument[:-1], argument[:0])


@needs_c
def test_every_c_function_is_in_the_table():
    names = {name for name in dir(library) if not name.startswith("_")}
    assert names == {*GOOD, "select", "instruction_sets"}


@needs_c
@pytest.mark.parametrize("name", GOOD)
def test_c_functions_refuse_whatever_does_not_fit(name):
    function, good = getattr(library, name), GOOD[name]
    function(*good)
    with pytest.raises(TypeError, match="arguments"):
        function(*good[:-1])
    for position, argument in enumerate(good):
        for bad in spoiled(argument):
            with pytest.raises((TypeError, ValueError)):
                function(*good[:position], bad, *good[position + 1 :])


@needs_c
def test_picks_out_of_range_are_not_followed():
    gx, picks = floats(4), np.array([-1, 7], np.int32)
    library.put_picks(gx, 1, table(0), table(0, 2), 2, floats(2) + 1, picks)
    assert not gx.any()
