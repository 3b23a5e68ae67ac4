"""The tables that describe windows to the C kernels are kept, but only up to a size."""

import tracemalloc

import pytest

from chainerlite._kernels import convolution_c, windows_c
from tests.kernels.cases import window_of


@pytest.mark.parametrize(
    "tables",
    [
        windows_c.tables,
        lambda window: convolution_c._tile_tables(window, (2, 2)),
        lambda window: convolution_c._backward_plan(window, (1, 1, 3, 3), 1),
    ],
)
def test_images_of_many_sizes_leave_little_memory_behind(monkeypatch, tables):
    monkeypatch.setattr(windows_c, "_CACHED_BYTES", 1 << 20)
    windows = [window_of((100, 200 + i), (3, 3), (1, 1), (1, 1), (1, 1)) for i in range(50)]
    tracemalloc.start()
    try:
        assert all(tables(window) is tables(window) for window in windows)
        assert tracemalloc.get_traced_memory()[0] < 3 << 20
    finally:
        tracemalloc.stop()
