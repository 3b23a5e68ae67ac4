"""Freed memory is kept for the next step, within its limit, and never serves two arrays."""

import io
import platform

import numpy as np
import pytest

from chainerlite._kernels import native
from tests.memory import growth

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only there is any kept")
needs_c = pytest.mark.skipif(native.library is None, reason="needs the C kernels")

# An object that stays, between each two that go, is what stops a heap from shrinking.
CHURN = """
pairs = [({make}, bytearray(70_000)) for _ in range({count})]
pairs = [each[1] for each in pairs]
"""
ARRAY, OTHER = "np.ones(5 << 20, 'f')", "b'x' * (20 << 20)"


@pytest.mark.slow
@needs_c
def test_no_more_than_512_mib_is_kept():
    kept, _ = growth(CHURN.format(make=ARRAY, count=35) * 2, "VmRSS")
    assert 400 < kept <= 512 + 8


@pytest.mark.slow
@pytest.mark.parametrize(("make", "kernels"), [(OTHER, native.selected), (ARRAY, "numpy")])
def test_the_rest_of_the_process_is_left_to_the_system(make, kernels):
    kept, _ = growth(CHURN.format(make=make, count=5), "VmRSS", CHAINERLITE_KERNELS=kernels)
    assert kept < 8


@needs_c
def test_a_repeated_step_faults_no_pages():
    code = """
import resource
faults = []
for _ in range(4):
    [np.ones(size << 16, "f") for size in range(1, 20)]
    faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
print(faults[3] - faults[2])"""
    assert int(growth(code)[1]) < 50


def test_arrays_keep_their_values_while_others_come_and_go():
    chance, alive = np.random.RandomState(0), {}
    for mark in range(1, 3000):
        array = np.zeros(int(2 ** chance.uniform(8, 17)), np.int32)
        assert not array.any()
        if mark % 5 == 0:
            array[0] = 7
            array.resize(int(2 ** chance.uniform(8, 17)), refcheck=False)
            assert (array[0], array.sum()) == (7, 7)
        array[:] = mark
        old_mark, old = alive.get(place := chance.randint(200), (mark, array))
        assert (old == old_mark).all()
        alive[place] = mark, array


def test_more_holes_than_the_table_takes_do_no_harm():
    arrays = [np.full(10_000, i, np.int32) for i in range(2500)]
    del arrays[::2]
    assert all((array == 2 * i + 1).all() for i, array in enumerate(arrays))


def test_arrays_grow_while_text_is_read():
    assert np.loadtxt(io.StringIO("1 2\n" * 50_000)).sum() == 150_000
