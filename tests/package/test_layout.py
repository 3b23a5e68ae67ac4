"""No module of the tests imports a test module: what they share is in helper modules."""

import ast
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]


def imported_tests(source):
    """Returns the lines that import a ``test_*`` module, or anything from one."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if ".test_" in f".{getattr(node, 'module', '')}.{alias.name}"
    ]


def test_no_test_module_is_imported():
    sources = {path: path.read_bytes() for path in TESTS.rglob("*.py")}
    found = [f"{path}:{line}" for path, text in sources.items() for line in imported_tests(text)]
    assert not found, "move what these import to a helper module or a conftest.py"


@pytest.mark.parametrize(
    "source",
    [
        "import tests.links.test_vision",
        "from tests.links import test_vision as vision",
        "from tests.links.test_vision import picture",
        "from .test_vision import picture",
        "def late(): from . import test_vision",
    ],
)
def test_each_way_to_import_one_is_seen(source):
    assert imported_tests(source) == [1]
