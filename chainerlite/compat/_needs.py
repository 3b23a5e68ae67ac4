"""Finds what parsed code needs beyond chainerlite's names: a GPU, Chainer 1, or Python 2."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

from chainerlite.backend import _cupy
from chainerlite.compat import _advice

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
_GPU_CALLS = r"\bto_gpu$|\bcuda\.(check_cuda_available|init)$|\bcupy\.\w+(\.\w+)*$"
_GPU_BY_NUMBER = r"\b(get_device|get_device_from_id|to_device|Device)$"


def find_needs(trees: Mapping[str, ast.AST]) -> Iterator[tuple[str, int, str]]:
    """Takes the parts of one file by name. Yields a part's name, a line and a message."""
    bound = {name for tree in trees.values() for node in ast.walk(tree) for name in _bound(node)}
    for part, tree in trees.items():
        found = set()
        for node, is_certain in _walk(tree):
            if isinstance(node, ast.Attribute) and _is_an_old_method(node, bound):
                found.add((node.lineno, f"{node.attr} is Chainer 1's; {_advice.CHAINER_1}"))
            if is_certain and (name := _of_python_2(node, bound)):
                found.add((node.lineno, f"{name}: {_advice.PYTHON_2}"))
            if is_certain and (name := _on_a_gpu(node)) and _cupy.missing():
                found.add((node.lineno, f"{name} needs a GPU; {_advice.CPU}"))
        yield from ((part, *each) for each in sorted(found))


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, _FUNCTIONS | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id


def _walk(tree: ast.AST) -> Iterator[tuple[Any, bool]]:
    """Yields the nodes, each with whether no test of a GPU or of Python's version guards it."""
    stack = [(tree, True)]
    while stack:
        node, is_certain = stack.pop()
        yield node, is_certain
        stack += [
            (child, is_certain and not _is_a_guard(node)) for child in ast.iter_child_nodes(node)
        ]


def _is_a_guard(node: ast.AST) -> bool:
    if isinstance(node, ast.If | ast.IfExp):
        words = (getattr(x, "id", None) or getattr(x, "attr", "") for x in ast.walk(node.test))
        return bool(
            re.search(r"(?i)gpu|cpu|cuda|cupy|device|\bxp\b|version|PY[23]", " ".join(words))
        )
    if isinstance(node, _FUNCTIONS):
        return bool(re.search("(?i)gpu|cuda|cupy", node.name))
    return (
        isinstance(node, ast.Try)
        and bool(node.handlers)
        and any(
            isinstance(each, ast.Import | ast.ImportFrom | ast.Assign) for each in node.body[:1]
        )
    )


def _is_an_old_method(node: ast.Attribute, bound: set[str]) -> bool:
    is_decay = node.attr == "weight_decay" and "optimizer" in _dotted(node.value)
    return (node.attr in _advice.OLD_METHODS or is_decay) and node.attr not in bound


def _dotted(node: ast.AST) -> str:
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return ".".join([getattr(node, "id", ""), *names[::-1]])


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    is_absolute = isinstance(node, ast.ImportFrom) and not node.level
    return [str(getattr(node, "module", "")).partition(".")[0]] if is_absolute else []


def _of_python_2(node: ast.AST, bound: set[str]) -> str | None:
    if isinstance(node, ast.Name) and node.id in _advice.PYTHON_2_NAMES:
        return None if bound & {node.id, "*"} else node.id
    if isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
        is_old = method.attr in _advice.PYTHON_2_METHODS and _dotted(method.value) != "six"
        return method.attr if is_old and method.attr not in bound else None
    return next((name for name in _imported(node) if name in _advice.PYTHON_2_MODULES), None)


def _is_a_gpus_number(node: ast.AST | None) -> bool:
    return bool(re.fullmatch(r"(@cupy:)?\d+", str(getattr(node, "value", ""))))


def _on_a_gpu(node: ast.AST) -> str | None:
    if isinstance(node, ast.Assign) and _dotted(node.value).endswith("cuda.cupy"):
        return "cuda.cupy"
    if not isinstance(node, ast.Call):
        return next(
            (f"import {name}" for name in _imported(node) if name in ("cupy", "cupyx")), None
        )
    name, first = _dotted(node.func), next(iter(node.args), None)
    if name.endswith("add_argument"):
        flags = [str(getattr(each, "value", "")) for each in node.args]
        default = next((each.value for each in node.keywords if each.arg == "default"), None)
        flag = next(
            (each for each in flags if re.fullmatch(r"(?i)-*(gpu|device)(.?id)?", each)), None
        )
        return f"the default of {flag}" if flag and _is_a_gpus_number(default) else None
    is_numbered = re.search(_GPU_BY_NUMBER, name) and _is_a_gpus_number(first)
    return name.lstrip(".") if is_numbered or re.search(_GPU_CALLS, name) else None
