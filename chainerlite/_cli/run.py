"""``chainerlite run``, which is ``python`` with chainerlite in place of Chainer and nnabla."""

from __future__ import annotations

import argparse
import builtins
import importlib.machinery
import os
import runpy
import sys
import types


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "run",
        help="run a script, with `import chainer` and `import nnabla` giving chainerlite",
        usage="chainerlite run [--old-numpy] [--cpu] [--chainer1] (SCRIPT | -m MODULE) [ARGS ...]",
        description="Runs a script as python does. Everything after its name goes to the script.",
    )
    parser.add_argument(
        "--old-numpy", action="store_true", help="bring back removed names such as np.float"
    )
    parser.add_argument("--cpu", action="store_true", help="let the CPU play the GPU")
    parser.add_argument("--chainer1", action="store_true", help="accept Chainer 1's spellings")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module")
    parser.add_argument("script", metavar="SCRIPT")
    parser.set_defaults(work=work)


def split_at_script(words: list[str]) -> tuple[list[str], list[str]]:
    """What follows the script is not for argparse, which would eat ``--``."""
    if words[:1] != ["run"]:
        return words, []
    end = next((i for i, word in enumerate(words) if i and not word.startswith("-")), len(words))
    return words[: end + 1], words[end + 1 :]


def work(args: argparse.Namespace) -> int:
    import multiprocessing

    from chainerlite import compat

    script, is_module = args.script, args.is_module
    if not is_module and not os.path.exists(script):
        raise ValueError(f"can't open file {script!r}: no such file")
    compat.install(old_numpy=args.old_numpy, cpu=args.cpu, chainer1=args.chainer1)
    if "forkserver" in multiprocessing.get_all_start_methods():
        # In place of the script, which the server would import before there is a chainer.
        multiprocessing.set_forkserver_preload(["chainerlite"])
    sys.argv[:] = [script, *args.script_arguments]
    try:
        _run(script, is_module, args.old_numpy)
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        return 1
    return 0


def _run(script: str, is_module: bool, is_old: bool) -> None:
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
        path = os.path.abspath(script)
        module.__file__ = script if is_old else path  # as it was before Python 3.9
        module.__loader__ = loader = importlib.machinery.SourceFileLoader("__main__", path)
        vars(module).update(__builtins__=builtins, __cached__=None)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(module))
