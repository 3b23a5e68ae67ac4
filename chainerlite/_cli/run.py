"""``chainerlite run``, which is ``python`` with ``import chainer`` giving chainerlite."""

from __future__ import annotations

import builtins
import importlib.machinery
import multiprocessing
import os
import runpy
import sys
import types

from chainerlite import compat
from chainerlite.compat import _old_numpy


def main(script: str, arguments: list[str], is_module: bool, old_numpy: bool) -> int:
    if not is_module and not os.path.exists(script):
        print(f"chainerlite run: can't open file {script!r}: no such file", file=sys.stderr)
        return 2
    compat.install(old_numpy=old_numpy)
    if "forkserver" in multiprocessing.get_all_start_methods():
        # In place of the script, which the server would import before there is a chainer.
        multiprocessing.set_forkserver_preload(["chainerlite"])
    sys.argv[:] = [script, *arguments]
    try:
        _run(script, is_module)
    except Exception as error:
        if advice := _old_numpy.advice_for(error):
            error.add_note(advice)
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def _run(script: str, is_module: bool) -> None:
    is_folder = not is_module and os.path.isdir(script)
    if not sys.flags.safe_path:  # in place of the entry that Python made for this command
        home = os.getcwd() if is_module else os.path.dirname(os.path.realpath(script))
        sys.path[:1] = [] if is_folder else [home]
    if is_module:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    elif is_folder:
        runpy.run_path(script, run_name="__main__")
    else:  # not runpy, whose __main__ would be gone while threads and atexit still need it
        module = sys.modules["__main__"] = types.ModuleType("__main__")
        module.__file__ = path = os.path.abspath(script)
        module.__loader__ = loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(module).update(__builtins__=builtins, __cached__=None)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))
