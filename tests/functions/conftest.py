"""Every test of this folder runs again without the C kernels."""


def pytest_itemcollected(item):
    item.add_marker("kernels")
