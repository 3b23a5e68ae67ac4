import importlib

import pytest


@pytest.fixture
def torch():
    return importlib.import_module("torch")
