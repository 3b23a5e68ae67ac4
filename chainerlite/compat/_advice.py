"""Tells from an old script's error what it needs: a flag, another NumPy, or Python 3's syntax."""

from __future__ import annotations

import os
import re
import shutil
import sys
from typing import Any

from chainerlite.backend._cupy import INSTEAD as CPU
from chainerlite.compat import _old_numpy

CHAINER_1 = "use `chainerlite run --chainer1`"
CONVERTER = "pip install fissix && python -m fissix --write"
PYTHON_2 = f"this is Python 2; convert it with `{CONVERTER} FOLDER`"

OLD_METHODS = """accumulate_grads add_uninitialized_param clip_grads collect_parameters
    compute_grads_norm copy_parameters_from has_uninitialized_params zero_grads""".split()
PYTHON_2_MODULES = """BaseHTTPServer ConfigParser HTMLParser Queue SimpleHTTPServer SocketServer
    StringIO Tkinter __builtin__ cPickle cStringIO commands copy_reg httplib thread urllib2
    urlparse""".split()
PYTHON_2_NAMES = "basestring execfile long raw_input reduce unichr unicode xrange".split()
PYTHON_2_METHODS = "has_key iteritems iterkeys itervalues".split()
_PYTHON_2_MESSAGES = "Missing parentheses in call|multiple exception types|leading zeros|tabs and"
_PYTHON_2_LINES = r"""\bprint\s+[\w"'>]|\bur["']|`|<>|\dL\b|\braise \w+,|(lambda|def \w+\(.*) ?\("""
_WAS_A_LIST = r"'(dict_(items|keys|values)|filter|map|zip)' (has no len|object is not subscr)"


def is_python_2(error: SyntaxError) -> bool:
    return bool(
        re.search(_PYTHON_2_MESSAGES, error.msg) or re.search(_PYTHON_2_LINES, error.text or "")
    )


def advice_for(error: BaseException) -> str | None:
    text, name = str(error), getattr(error, "name", None) or ""
    if isinstance(error, SyntaxError):
        return PYTHON_2 if is_python_2(error) else None
    if isinstance(error, TypeError) and text.startswith("only 0-dimensional arrays can be"):
        return (
            "NumPy 2.4 no longer takes an array of one element for a number; write x.item(), or "
            "pip install 'chainerlite[numpy1]'"
        )
    if isinstance(error, TypeError) and _is_about_an_old_keyword(text):
        return f"that is Chainer 1's; {CHAINER_1}"
    if isinstance(error, TypeError) and re.search(_WAS_A_LIST, text):
        return PYTHON_2
    if isinstance(error, ValueError) and _old_numpy.RAGGED in text:
        return (
            "for rows of different lengths add dtype=object, or use `chainerlite run --old-numpy`"
        )
    if isinstance(error, KeyError) and re.search(r"has no '[^']+/t'", text):
        return f"if Chainer 1 saved this file, {CHAINER_1}"
    if isinstance(error, shutil.SameFileError) and repr(os.path.abspath(sys.argv[0])) in text:
        return "__file__ was relative before Python 3.9; use `chainerlite run --old-numpy`"
    if not isinstance(error, AttributeError | ImportError | NameError):
        return None
    if name in ("cupy", "cupyx") and isinstance(error, ImportError):
        return CPU
    if isinstance(error, AttributeError) and name in (*OLD_METHODS, "weight_decay"):
        return f"{name} is Chainer 1's; {CHAINER_1}"
    if name in (*PYTHON_2_MODULES, *PYTHON_2_NAMES, *PYTHON_2_METHODS) and "numpy" not in text:
        return PYTHON_2
    if found := re.match(r"module '(\w+)' has no attribute '(\w+)'", text):
        return _old_numpy.advice(f"{found[1]}.{found[2]}")
    if found := re.match(r"cannot import name '(\w+)' from '([\w.]+)'", text):
        return _old_numpy.advice(f"{found[2]}.{found[1]}") or _lookup_error(found[2], found[1])
    if found := re.match(r"`np\.(\w+)` was removed", text):
        return _old_numpy.advice(f"numpy.{found[1]}")
    return None


def _is_about_an_old_keyword(text: str) -> bool:
    keywords = "use_cudnn|invoke_before_training|wscale|volatile"
    return bool(re.search(rf"keyword argument '({keywords})'|^snapshot.*argument 'trigger'", text))


def _lookup_error(path: str, name: str) -> str | None:
    """``from ... import`` drops the message of the AttributeError behind it."""
    try:
        getattr(sys.modules.get(path), name)
    except AttributeError as error:
        return str(error) if path.startswith("chainer") else None
    return None


def add_to_tracebacks() -> None:
    def hook(kind: Any, error: BaseException, trace: Any, show: Any = sys.excepthook) -> None:
        if advice := advice_for(error):
            error.add_note(advice)
        show(kind, error, trace)

    sys.excepthook = hook
