"""A change to what is public is noticed, and a break is told from an addition."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.api.comparing import breaks, parsed

PIN = Path(__file__).with_name("pin.txt")


def rewrite(text):
    """Runs the command on a copy, in a process whose modules no other test has touched."""
    copy = Path("pin.txt").absolute()
    copy.write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "tests.api", "--pin", copy]
    done = subprocess.run(command, cwd=PIN.parents[2], capture_output=True, text=True)
    return done, copy.read_text(encoding="utf-8")


def test_the_public_names_and_signatures_are_the_pinned_ones():
    pinned = PIN.read_text(encoding="utf-8")
    done, now = rewrite(pinned)
    assert done.returncode == 0, done.stderr
    if changed := sorted({*now.splitlines()} ^ {*pinned.splitlines()}):
        pytest.fail("\n".join(["Nothing broke. To pin these, run python -m tests.api", *changed]))


@pytest.mark.slow
def test_the_command_does_not_write_over_a_break():
    pinned = "chainerlite.functions.relu: function(x, slope=0)\n"
    done, now = rewrite(pinned)
    assert (done.returncode, now) == (1, pinned)
    assert "relu was function(x, slope=0), and is function(x)" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        ("(x)", "(x, axis=1)", False),
        ("(x)", "(x, *, axis=1, **rest)", False),
        ("(x, axis)", "(x, axis=1)", False),
        ("(x, *, axis=1)", "(x, axis=1)", False),
        ("(*xs)", "(*inputs)", False),
        ("(x)", "(x, axis)", True),
        ("(x)", "(x, *, axis)", True),
        ("(x)", "(y)", True),
        ("(x)", "(x, /)", True),
        ("(x, axis=1)", "(x, axis=0)", True),
        ("(x, axis=1)", "(x, axis)", True),
        ("(x, axis=1)", "(x, *, axis=1)", True),
        ("(x, axis=1)", "(x, keep=0, axis=1)", True),
        ("(x, *, axis=1)", "(x)", True),
        ("(*xs)", "(x=1, *xs)", True),
        ("(*xs)", "()", True),
        ("(**options)", "()", True),
    ],
)
def test_a_signature_may_only_take_more(old, new, is_break):
    assert bool(breaks({"f": f"function{old}"}, {"f": f"function{new}"})) == is_break


FAMILY = """m.Base: class()
m.Base.size: attribute
m.Sub: class()
m.Sub < m.Base
m.Sub.run: method(x)
m.Alias: see m.Sub
$ m plot --out: takes 1, default 'a.png'
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("m.Sub.run", "m.Base.run", None),
        ("m.Sub < m.Base", "m.Sub.size: attribute", "m.Sub < Base is gone"),
        ("m.Sub.run: method(x)", "m.Sub.walk: method(x)", "m.Alias.run is gone"),
        ("m.Alias:", "m.Sub.size: read-only\nm.Alias:", "m.Sub.size was attribute"),
        ("a.png", "b.png", "$ m plot --out was"),
    ],
)
def test_members_may_move_up_but_not_away(old, new, expected):
    found = breaks(parsed(FAMILY), parsed(FAMILY.replace(old, new)))
    assert any(line.startswith(expected) for line in found) if expected else not found
