"""Calls of nnabla's functions, a module for each family. Each has a list ``ROWS``.

The real nnabla's results for them are stored in ``tests/data/nnp``. After changing a family, run
``python -m tests.nnp.record PYTHON FAMILY`` with a Python that has nnabla 1.39.
"""

import importlib
import pkgutil

FAMILIES = {
    each.name: importlib.import_module(f"{__name__}.{each.name}").ROWS
    for each in pkgutil.iter_modules(__path__)
    if each.name != "row"
}
