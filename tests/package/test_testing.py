"""What users' own test suites and functions call: `testing`, and the small names of `utils`."""

import collections.abc
import itertools
import os
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import pytest

import chainerlite
from chainerlite import functions, links, testing, utils
from chainerlite.utils import argument

SUITE = """
import unittest
import numpy
from chainerlite import testing

@testing.parameterize(*testing.product({"n": [1, 2], "dtype": [numpy.float32]}))
@testing.parameterize({"f": lambda n: 1.5 * n}, {"f": abs}, {"f": numpy.negative})
class TestSuite(unittest.TestCase):
    def setUp(self):
        self.y = self.f(self.n)

    def test_it(self):
        self.assertNotEqual(self.dtype(self.y), -2)

testing.run_module(__name__, __file__)
"""


@pytest.mark.parametrize(
    ("command", "counts"),
    [(["test_suite.py"], "1 failed, 5 passed"), (["-m", "unittest"], "Ran 6 tests")],
)
def test_a_parameterized_class_runs_once_for_each_combination(command, counts):
    Path("test_suite.py").write_text(SUITE)
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    env["PYTHONPATH"] = str(Path(chainerlite.__file__).parent.parent)
    run = subprocess.run([sys.executable, *command], env=env, capture_output=True, text=True)
    assert run.returncode == 1
    assert counts in run.stdout + run.stderr
    assert "TestSuite_param_2_{f=negative}_param_1_{dtype=float32, n=2}" in run.stdout + run.stderr


def test_products_run_over_sorted_names():
    expected = [{"a": 1, "b": 3}, {"a": 1, "b": 4}, {"a": 2, "b": 3}, {"a": 2, "b": 4}]
    assert testing.product({"b": [3, 4], "a": range(1, 3)}) == expected
    assert testing.product([[{"a": 1}, {"a": 2}], [{"b": 3}, {"b": 4}]]) == expected
    with pytest.raises(TypeError, match="list of values for 'a', got 'xy'"):
        testing.product({"a": "xy"})
    with pytest.raises(TypeError, match=r"unpack a list with \*"):
        testing.parameterize(expected)


def test_assert_allclose_has_chainers_tolerances():
    testing.assert_allclose(chainerlite.Variable(np.array([9e-6, 100.009])), [0, 100])
    for x, y in (2e-5, 0), (100.02, 100), (np.ones(2), np.ones(3)):
        with pytest.raises(AssertionError):
            testing.assert_allclose(x, y)


def test_keywords_are_parsed_and_the_caller_is_named():
    def layer(**kwargs):
        return argument.parse_kwargs(kwargs, ("eps", 1), ("axis", 2), train="train= is gone")

    def plain(**kwargs):
        argument.assert_kwargs_empty(kwargs)

    assert layer(axis=None) == (1, None)
    with pytest.raises(ValueError, match="train= is gone"):
        layer(train=False, other=1)
    for function in layer, plain:
        with pytest.raises(TypeError, match=rf"{function.__name__}\(\) got .* 'a', 'b'"):
            function(b=1, a=2)


def test_the_small_helpers():
    x = np.ones(2, np.float32)
    assert utils.force_array(x) is utils.force_array(x, "f") is x
    assert repr(utils.force_array(x.sum())) == "array(2., dtype=float32)"
    assert utils.force_array(variable := chainerlite.Variable(x)) is variable
    assert (utils.size_of_shape(()), utils.size_of_shape(np.int32([2**20] * 2))) == (1, 2**40)
    assert utils.collections_abc is collections.abc


def outcome(case):
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result := unittest.TestResult())
    return len(result.failures + result.errors), len(result.skipped)


@pytest.mark.parametrize(
    ("decorator", "expected"),
    [
        (testing.condition.retry(2), (0, 0)),
        (testing.condition.retry(1), (1, 0)),
        (testing.condition.repeat(2), (1, 0)),
        (testing.condition.repeat_with_success_at_least(3, 2), (0, 0)),
        (testing.with_requires("numpy>=1"), (1, 0)),
        (testing.with_requires("numpy<1"), (0, 1)),
        (testing.without_requires("numpy"), (0, 1)),
    ],
)
def test_a_decorator_decides_about_a_test_that_fails_only_at_first(decorator, expected):
    tries = itertools.count()

    class Case(unittest.TestCase):
        @decorator
        def test(self):
            assert next(tries) > 0

    assert outcome(Case) == expected


def test_a_mock_updater_counts_and_the_assertions_can_fail():
    seen = []
    trainer = testing.get_trainer_with_mock_updater((2, "epoch"), 3)
    trainer.extend(lambda t: seen.append(t.updater.iteration), trigger=(1, "epoch"))
    trainer.run()
    assert seen == [3, 6]
    testing.save_and_load_npz(links.Linear(1, 1, initialW=2), copy := links.Linear(1, 1))
    testing.assert_allclose(copy.W, [[2]])
    with pytest.raises(AssertionError):
        testing.assert_allclose(copy.W, [[2.001]])


@testing.unary_math_function_unittest(functions.tanh)
class TestTanh(unittest.TestCase):
    pass
