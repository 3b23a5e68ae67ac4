"""Runs Python in a folder of scripts, as a user of the command would."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import chainerlite


def write(name, code):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(code).lstrip("\n"))


def python(*arguments):
    """A real Chainer seems to be installed, and must never be imported."""
    write("site/chainer/__init__.py", "raise SystemExit('the real Chainer')")
    write("site/chainer/exporters.py", "")
    paths = [os.path.abspath("site"), str(Path(chainerlite.__file__).parents[1])]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=env)
    return done.returncode, done.stdout, done.stderr
