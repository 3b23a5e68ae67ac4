"""Choosing the kernels, and the checks that keep bad arguments from the C code."""

import ctypes
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite._kernels import interface, native

library = native.built()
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


@needs_c
def test_a_build_with_no_interface_number_is_refused(monkeypatch):
    monkeypatch.delattr(library, "INTERFACE")
    with pytest.raises(ImportError, match="build_ext --inplace"):
        native.built.__wrapped__()


@needs_c
def test_a_build_is_refused_once_a_source_has_changed(monkeypatch, tmp_path):
    sources = shutil.copytree(Path(interface.__file__).with_name("csrc"), tmp_path / "csrc")
    monkeypatch.setattr(interface, "__file__", str(tmp_path / "interface.py"))
    assert native.built.__wrapped__() is library
    with open(sources / "elementwise.h", "a") as file:
        file.write("\n")
    with pytest.raises(ImportError, match="built from other sources"):
        native.built.__wrapped__()


@needs_c
def test_turning_the_kernels_off_gets_round_a_build_that_will_not_load():
    code = (
        "import sys; sys.modules['chainerlite._kernels._c'] = sys; import chainerlite, numpy; "
        "chainerlite.set_num_threads(2); print(chainerlite.functions.relu(numpy.ones(2000)).size)"
    )
    env = {**os.environ, "CHAINERLITE_KERNELS": "numpy"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env).split() == [b"2000"]


def picks(size):
    return np.zeros(size, np.int32)


def good_calls():
    """Every array is just large enough, and every count is as large as they allow."""
    panel = library.select(native.selected if native.library else "baseline")
    # Two images of 2 by 2 pixels and 2 channels, in a border of 3 by 3.
    windows = [floats(16), 2, 2, False, table(0, 1, 2), 1, 2, 3, table(0, 4), table(0, 4)]
    tiles = [*windows[:-1], table(*[0, 4] * 8), 2, 2, table(1, 0, 0, 0, 2, 0, 0, 1)]
    planes, result = floats(16 * (2 * panel + 16)), [3, floats(3), floats(12), 0.0, 6.0, floats(12)]
    overlaps = [floats(8), 2, 2, table(0), table(0, 1)]
    rows, gates = [3, floats(6), floats(6)], [floats(24), floats(24)]
    return {
        "matmul": [floats((2, 3)), floats((3, 2)), floats(2), floats(4), True],
        "transpose": [floats(6), floats(6), 2, 3],
        "pack": [floats(8), table(0, 1), table(1, 0), 2, 2, 2, 4, floats(4 * panel)],
        "convolve": [*windows, floats(4 * panel), 1, *result, table(1, 0)],
        "weight_gradient": [*windows, floats(12), 1, floats(12)],
        "tile_filters": [floats(18 * panel), 2, 2, 1, 2, planes],
        "convolve_tiles": [*tiles, planes, True, *result],
        "tiled_weight_gradient": [*tiles, floats(12), floats(54)],
        "max_pool": [*windows, floats(8), picks(8)],
        "sum_pool": [*windows, floats(8), 2.0],
        "put_picks": [*overlaps, floats(4), picks(4)],
        "overlap_add": [*overlaps, floats(8), np.int8(1)],
        "column_sums": [1, floats(6), floats(2), floats(6), floats(2), floats(4)],
        "affine": [1, floats(6), floats(2), floats(2), floats(2), floats(6), floats(2), floats(6)],
        "evaluate": [table(library.WHERE, 0, 1, 2, 3), floats(3), floats(3), floats(3), 0.1],
        "sgd": [floats(3), floats(3), 0.1],
        "momentum_sgd": [floats(3), floats(3), floats(3), 0.1, 0.1],
        "adam": [floats(3), floats(3), floats(3), floats(3), *[0.1] * 6],
        "softmax": [*rows, True],
        "softmax_gradient": [*rows, floats(6), True],
        "cross_entropy": [*rows, table(0, 2), floats(2)],
        "row_sums": [3, floats(6), floats(2)],
        "running_sums": [*rows, True],
        "add_rows": [3, floats(6), table(0, 1), floats(6)],
        "normalize_rows": [*rows, floats(3), floats(3), 0.1],
        "normalized_rows_gradient": [
            floats(6),
            floats(6),
            floats(6),
            floats(3),
            0.1,
            np.int8(2),
            floats(9),
        ],
        "blend": [*rows, 2, 2, table(0, 1), floats(2)],
        "lstm": [*rows, floats(6), *gates],
        "lstm_gradient": [*rows, floats(6), floats(6), floats(6), *gates],
    }


GOOD = good_calls() if library else {}


def spoiled(argument):
    """Yields versions of an argument that would read or write out of bounds."""
    yield "text"
    if type(argument) is int:
        yield from (-1, 2**47, 2**62)
    elif isinstance(argument, np.ndarray):
        yield argument.astype(np.int16)
        yield np.repeat(argument, 4)[::2]
        unaligned = np.frombuffer(bytearray(1) + argument.tobytes(), argument.dtype, offset=1)
        yield unaligned.reshape(argument.shape)
        yield argument.astype(argument.dtype.newbyteorder())
        if argument.dtype == np.int64:
            yield from (argument - 1, argument + 1, argument + 2**62)
        else:
            yield from (argument[:-1], argument[:0])


@needs_c
def test_every_c_function_is_in_the_table():
    names = {name for name in dir(library) if name.islower() and not name.startswith("_")}
    others = "select instruction_sets set_threads keep_freed_memory to_cache_line".split()
    others += ["all_finite", "make_plan", "run_plan"]  # which have tests of their own
    assert names == {*GOOD, *others}


@needs_c
@pytest.mark.parametrize("name", GOOD)
def test_c_functions_refuse_whatever_does_not_fit(name):
    function, good = getattr(library, name), good_calls()[name]  # which selects what they fit
    function(*good)
    nearly = [] if name == "evaluate" else [good[:-1], good[1:], [*good, 1]]  # it takes any number
    for too_few_or_many in [], good * 20, *nearly:
        with pytest.raises(TypeError, match="arguments"):
            function(*too_few_or_many)
    arrays = [each for each in good if isinstance(each, np.ndarray)]
    references = list(map(sys.getrefcount, arrays))
    for position in range(len(good)):
        for bad in spoiled(good[position]):
            with pytest.raises((TypeError, ValueError)):
                function(*good[:position], bad, *good[position + 1 :])
    del bad  # which may be a view
    assert list(map(sys.getrefcount, arrays)) == references


@needs_c
@pytest.mark.parametrize("name", GOOD)
def test_c_functions_never_write_to_a_read_only_array(name):
    refused = 0
    for position in range(len(GOOD[name])):
        arguments = good_calls()[name]
        for each in arguments:
            if isinstance(each, np.ndarray) and each.dtype != np.int64:
                each[...] = np.random.uniform(3, 4, each.shape)
        if isinstance(array := arguments[position], np.ndarray):
            before, array.flags.writeable = array.copy(), False
            try:
                getattr(library, name)(*arguments)
            except ValueError:
                refused += 1
            np.testing.assert_array_equal(array, before)
    assert refused


@needs_c
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("max_pool", {8: table(4, 0)}),  # the corners fall
        ("max_pool", {5: 2}),  # a line sticks out of its border
        ("overlap_add", {5: floats(16), 6: 2}),  # the last run sticks out of the image
        ("convolve_tiles", {10: 4}),  # there are no tiles of 4 by 2
        ("convolve_tiles", {9: table(*[4, 0] * 8)}),  # the last tap is not the greatest
        ("evaluate", {0: table(63, 0, 1, 1, 1)}),  # no such operation
        ("evaluate", {0: table(0, 0, 4, 1, 1)}),  # a register that has no value
        ("evaluate", {0: table(0, 1, 2, 2, 2, 0, 0, 1, 1, 1)}),  # it writes into an input
        ("evaluate", {0: table(0, 4, 1, 1, 1)}),  # it never writes the result
        ("evaluate", {1: np.zeros(3, bool)}),
        ("evaluate", {1: 0.5}),
        ("evaluate", {2: floats((2, 3))}),
    ],
)
def test_c_functions_refuse_arguments_that_are_only_wrong_together(name, changes):
    arguments = [changes.get(i, each) for i, each in enumerate(good_calls()[name])]
    with pytest.raises(ValueError, match="do not fit"):
        getattr(library, name)(*arguments)


@needs_c
@pytest.mark.parametrize("name", [name for name, good in GOOD.items() if len(good) > 10])
def test_a_band_that_no_memory_can_hold_is_a_memory_error(name):
    arguments = good_calls()[name]
    arguments[7], arguments[9] = 2**44, arguments[9] * 2**43  # the padded length, and the taps
    with pytest.raises(MemoryError):
        getattr(library, name)(*arguments)


@needs_c
@pytest.mark.parametrize("name", GOOD)
def test_c_functions_run_or_refuse_any_mixture_of_small_arguments(name):
    """Under the sanitizers, this shows that whatever passes the checks stays in bounds."""

    def varied(argument):
        if isinstance(argument, int):
            return np.random.randint(5)
        if isinstance(argument, np.ndarray):
            size = np.random.choice([0, 1, 2, 3, argument.size // 2, argument.size * 2])
            values = np.random.randint(4, size=size).astype(argument.dtype)
            return None if np.random.rand() < 0.1 else values
        return argument

    good = good_calls()[name]
    outcomes, share = set(), 2 / len(good)
    for _ in range(400):
        arguments = [varied(each) if np.random.rand() < share else each for each in good]
        try:
            outcomes.add(getattr(library, name)(*arguments))
        except (TypeError, ValueError):
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


@needs_c
@pytest.mark.parametrize(
    ("name", "position", "bad", "message"),
    [
        ("sgd", 1, np.zeros(3), "sgd: grad must be an aligned array of float32, got format d"),
        ("matmul", 0, (ctypes.c_float * 3 * 2)(), "a must be an aligned"),  # with no strides
        ("matmul", 0, np.zeros((2, 3), "f4,u1")["f0"], "a must be an aligned"),  # strides of 5
        ("convolve", 12, -1, "convolve: outputs must be a count, got -1"),
    ],
)
def test_an_error_names_the_function_and_the_argument(name, position, bad, message):
    arguments = good_calls()[name]
    arguments[position] = bad
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(library, name)(*arguments)


@needs_c
def test_an_array_at_address_zero_does_not_pass_for_none():
    with pytest.raises(TypeError, match="grad"):
        library.sgd(floats(3), (ctypes.c_float * 0).from_address(0), 0.1)


@needs_c
def test_picks_out_of_range_are_not_followed():
    gx, picks = floats(4), np.array([-1, 7], np.int32)
    library.put_picks(gx, 1, 2, table(0), table(0, 1), floats(2) + 1, picks)
    assert not gx.any()


@needs_c
@pytest.mark.parametrize("odd", [0, 3e38, np.inf, -np.inf, np.nan])
def test_all_finite_looks_at_every_element(odd):
    for place in range(70):
        (x := floats(70))[place] = odd
        assert library.all_finite(x) == np.isfinite(odd)


def doubling_plan(source=(2, 0, (3,), (2,)), target=(3, 1, (3,), (1,))):
    middle = 1, 16, (3,), (1,)
    add, copy = table(library.ADD, 0, 1, 1, 1), table(library.POSITIVE, 0, 1, 1, 1)
    calls = (
        ("evaluate", add, middle, source),
        ("all_finite", middle),
        ("evaluate", copy, target, middle),
    )
    return library.make_plan(calls)


@needs_c
def test_a_plan_runs_its_calls_on_its_places_until_one_says_no():
    plan, y = doubling_plan(), floats(4)
    assert library.run_plan(plan, np.float32([1, 0, 2, 0, 3]), y)
    assert not library.run_plan(plan, np.float32([4, 0, 3e38, 0, 5]), y)
    assert y.tolist() == [0, 2, 4, 6]


@needs_c
@pytest.mark.parametrize(
    "arrays",
    [
        [floats(4), floats(4)],
        [floats(5), floats(3)],
        [floats(5)[::-1], floats(4)],
        [np.broadcast_to(floats(1), 9), floats(4)],
        [floats(5), np.frombuffer(bytes(16), np.float32)],
        [np.zeros(5), floats(4)],
        [floats(5), None],
        [floats(5)],
    ],
)
def test_a_plan_refuses_arrays_that_do_not_hold_its_places(arrays):
    with pytest.raises(ValueError, match="fit"):
        library.run_plan(doubling_plan(), *arrays)


@needs_c
@pytest.mark.parametrize(
    "place",
    [
        *[(buffer, 0, (3,), (1,)) for buffer in (-1, 0, 64)],
        *[(2, offset, (3,), (1,)) for offset in (-1, 2**48, "0")],
        *[(2, 0, shape, (1,)) for shape in [(0,), (-3,), (2**50,), (3, 1), [3], ("3",)]],
        *[(2, 0, (3,), steps) for steps in [(-1,), (2**47,), ()]],
        (2, 0, (1,) * 9, (1,) * 9),
        (),
    ],
)
def test_a_plan_refuses_what_is_no_place(place):
    with pytest.raises(ValueError, match="make_plan"):
        doubling_plan(source=place)


@needs_c
@pytest.mark.parametrize("calls", [None, (None,), ((),), (("nothing",),), ((3,),)])
def test_a_plan_refuses_what_is_no_call(calls):
    with pytest.raises(ValueError, match="make_plan"):
        library.make_plan(calls)
    with pytest.raises(TypeError, match="needs a plan"):
        library.run_plan(calls)
