"""Where a setting is looked up: the scope, then the thread, then the process."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor

import pytest

from chainerlite import config, global_config, using_config


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_the_order_of_lookup(monkeypatch):
    monkeypatch.setattr(global_config, "mine", "process", raising=False)
    assert config.mine == "process"
    config.mine = "thread"
    with using_config("mine", "scope"):
        assert config.mine == "scope"
        assert in_a_thread(lambda: config.mine) == "process"
    assert config.mine == "thread"
    del config.mine
    assert config.mine == "process"


def test_an_unknown_setting_is_an_attribute_error():
    with pytest.raises(AttributeError, match="config has no setting 'trian'"):
        config.trian  # noqa: B018


def test_a_scope_ends_on_an_exception():
    with pytest.raises(ZeroDivisionError), using_config("train", False):
        raise ZeroDivisionError
    assert config.train


def test_an_assignment_inside_a_scope_lasts_until_that_scope_ends():
    with using_config("train", False):
        with using_config("debug", True):
            config.train = "assigned"
        assert config.train == "assigned"
    assert config.train is True


def test_a_scope_on_the_global_config_reaches_other_threads():
    with using_config("train", False, global_config):
        assert not in_a_thread(lambda: config.train)
    assert config.train


def test_a_scope_decorates_a_recursive_function():
    @using_config("train", False)
    def depth(n):
        return config.train if n == 0 else depth(n - 1)

    assert (depth(2), config.train) == (False, True)


def test_tasks_do_not_mix():
    async def task(value):
        with using_config("train", value):
            await asyncio.sleep(0)
            return config.train

    async def both():
        return await asyncio.gather(task("a"), task("b"))

    assert asyncio.run(both()) == ["a", "b"]


def test_show_lists_the_values_in_force():
    with using_config("train", False):
        config.show(out := io.StringIO())
    assert ["train", "False"] in [line.split() for line in out.getvalue().splitlines()]


def test_an_assignment_to_an_outer_scope_does_not_prolong_an_inner_one():
    with using_config("train", "outer"), using_config("debug", False):
        with using_config("train", "inner"):
            config.debug = "assigned"
        assert (config.train, config.debug) == ("outer", "assigned")


def test_a_generator_that_is_closed_late_does_not_bring_old_settings_back():
    def steps():
        with using_config("debug", True):
            yield

    with using_config("train", False):
        next(left_open := steps())
    left_open.close()
    assert (config.train, config.debug) == (True, False)
