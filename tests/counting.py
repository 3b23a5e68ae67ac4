"""Measures work as a number of calls, which no other load on the machine changes."""

import gc
import sys


def calls(function, *args):
    count, before = 0, sys.getprofile()

    def note(*_):
        nonlocal count
        count += 1

    gc.collect()  # or the finalizers of other tests' objects would count
    sys.setprofile(note)
    try:
        function(*args)
    finally:
        sys.setprofile(before)
    return count
