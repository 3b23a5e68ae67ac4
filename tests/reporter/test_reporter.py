"""Reported values land in the right observation, under the right name, as they were."""

import asyncio
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from chainerlite import (
    Link,
    Reporter,
    Variable,
    get_current_reporter,
    report,
    report_scope,
    using_config,
)


def observed(*reports):
    with Reporter().scope(observation := {}):
        for values in reports:
            report(values)
    return observation


def test_an_observers_name_goes_in_front():
    reporter, first, second = Reporter(), Link(), Link()
    reporter.add_observer("main", first)
    reporter.add_observers("main", [("/block", second)])
    with reporter:
        report({"a": 1}, first)
        report({"a": 2}, second)
    assert reporter.observation == {"main/a": 1, "main/block/a": 2}


def test_with_no_reporter_a_report_is_dropped():
    report({"a": 1}, object())
    with pytest.raises(IndexError, match="no current reporter"):
        get_current_reporter()


def test_reporters_nest_and_each_keeps_its_own_observation():
    outer, inner = Reporter(), Reporter()
    with outer.scope(first := {}), inner.scope(second := {}):
        report({"inner": 1})
        outer.report({"direct": 2})
        with outer:
            assert get_current_reporter() is outer
            report({"again": 3})
    assert (first, second, outer.observation) == ({"direct": 2, "again": 3}, {"inner": 1}, {})


def test_an_exception_ends_the_scope():
    with Reporter().scope(outer := {}):
        with pytest.raises(ZeroDivisionError), report_scope(inner := {}):
            raise ZeroDivisionError
        report({"a": 1})
    assert (outer, inner) == ({"a": 1}, {})


def test_tasks_do_not_mix():
    async def task(value):
        with Reporter().scope(observation := {}):
            await asyncio.sleep(0)
            report({value: 1})
        return observation

    async def both():
        return await asyncio.gather(task("a"), task("b"))

    assert asyncio.run(both()) == [{"a": 1}, {"b": 1}]


def test_threads_that_share_a_reporter_do_not_mix():
    reporter, barrier = Reporter(), threading.Barrier(2, timeout=10)

    def work(value):
        with reporter.scope(observation := {}):
            barrier.wait()
            report({value: 1})
            barrier.wait()
        return observation

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, "ab")) == [{"a": 1}, {"b": 1}]


@pytest.mark.skipif(getattr(sys.flags, "thread_inherit_context", 0), reason="it gets its maker's")
def test_a_new_thread_has_no_current_reporter():
    with Reporter().scope(observation := {}), ThreadPoolExecutor(1) as pool:
        pool.submit(report, {"a": 1}).result()
    assert observation == {}


@pytest.mark.parametrize("kind", [Link, object])
def test_a_dead_observers_name_does_not_pass_to_the_heir_of_its_id(kind):
    reporter = Reporter()
    for _ in range(100):
        reporter.add_observer("dead", kind())
        with pytest.raises(KeyError, match="not registered"):
            reporter.report({"a": 1}, kind())


def test_scalars_are_copied():
    value = np.array(1.0)
    observation = observed({"array": value, "variable": Variable(value), "pair": (value, value)})
    value += 5
    assert (observation["array"], observation["variable"].array) == (1, 1)
    assert observation["pair"] == (1, 1)


def test_the_last_report_of_a_key_wins():
    assert observed({"a": 1}, {"a": 3}) == {"a": 3}


def test_a_report_does_not_keep_the_graph_alive_unless_asked():
    y = Variable(np.ones(2)) * 2
    with using_config("keep_graph_on_report", True):
        assert observed({"y": y})["y"] is y
    observation, creator = observed({"y": y, "pair": (y, 2)}), weakref.ref(y.creator)
    del y
    assert creator() is None
    assert observation["y"].array.tolist() == [2, 2]


def test_an_observation_that_is_assigned_lasts_as_long_as_the_scope():
    reporter = Reporter()
    reporter.observation = lasting = {}
    with reporter.scope(first := {}), Reporter():
        reporter.observation = second = {}
        reporter.report({"a": 1})
    reporter.report({"b": 2})
    assert (first, second, lasting) == ({}, {"a": 1}, {"b": 2})


def test_keys_that_never_come_again_do_not_pile_up():
    reporter, link = Reporter(), Link()
    reporter.add_observer("main", link)
    for i in range(10_000):
        reporter.observation = {}
        reporter.report({str(i): 1.0}, link)
    assert reporter.observation == {"main/9999": 1.0}
    assert len(reporter._observers[id(link)].full) < 5000


def test_a_generator_that_is_closed_late_does_not_reopen_an_old_scope():
    reporter, first, second = Reporter(), {}, {}

    def batches():
        with reporter.scope({}):
            yield

    with reporter.scope(first):
        next(left_open := batches())
    with reporter.scope(second):
        left_open.close()
        report({"x": 1})
    report({"y": 1})
    assert (first, second) == ({}, {"x": 1})
