"""Finds what parsed code asks of Chainer, nnabla and NumPy, and looks each thing up here."""

from __future__ import annotations

import ast
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from chainerlite._errors import refusal
from chainerlite._io.optional import is_installed
from chainerlite.compat import _modules, _old_numpy
from chainerlite.compat._absent import NO_TRAINING, ForTraining
from chainerlite.compat._advice import CHAINER_1
from chainerlite.link import Link


def _late(top: str) -> types.ModuleType:
    return _modules.LATE[top]()[top]


_OLD_KEYWORDS = {
    **dict.fromkeys(["snapshot", "snapshot_object"], ("trigger",)),
    **dict.fromkeys(
        ["Convolution2D", "Deconvolution2D", "DilatedConvolution2D", "Linear"], ("bias",)
    ),
    "make_extension": ("invoke_before_training",),
}
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_ROOTS: dict[str, Callable[[], types.ModuleType]] = {
    "chainer": lambda: _modules.module_at(""),
    "chainerx": _modules.chainerx,
    **{top: functools.partial(_late, top) for top in _modules.LATE},
}


def find_problems(trees: Mapping[str, ast.AST]) -> Iterator[tuple[str, int, str]]:
    """Takes the parts of one file by name. Yields a part's name, a line and a message."""
    names = _Names()
    for tree in trees.values():
        names.learn(tree)
    for part, tree in trees.items():
        for line, message in sorted(set(names.problems(tree))):
            yield part, line, message


def find_uninstalled(trees: Mapping[str, ast.Module]) -> Iterator[tuple[str, int, str]]:
    """Yields the modules that one of nnabla's scripts imports outright, and Python cannot find."""
    found = [
        (part, node.lineno, path.partition(".")[0])
        for part, tree in trees.items()
        for node in tree.body
        for path, _, _ in _imports(node)
    ]
    if any(top == "nnabla" for *_, top in found):
        yield from (
            x for x in dict.fromkeys(found) if x[2] not in ("", *_ROOTS) and not is_installed(x[2])
        )


def _walk(tree: ast.AST) -> Iterator[tuple[ast.AST, frozenset[str]]]:
    """Yields the nodes in order, each with the names of the arguments that are in scope there."""
    stack: list[tuple[ast.AST, frozenset[str]]] = [(tree, frozenset())]
    while stack:
        node, hidden = stack.pop()
        yield node, hidden
        if isinstance(node, _FUNCTIONS):
            hidden |= {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        if isinstance(node, ast.Attribute):  # a dotted name is looked at once, whole
            stack.append((_split(node)[0], hidden))
        else:
            stack.extend((child, hidden) for child in reversed(list(ast.iter_child_nodes(node))))


def _split(node: ast.AST) -> tuple[ast.AST, list[str]]:
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return node, attributes[::-1]


def _imports(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """Yields what is imported, the name that this binds, and what that name then stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.name, alias.asname or top, alias.name if alias.asname else top
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            path = f"{'.' * node.level}{node.module}.{alias.name}".removesuffix(".*")
            yield path, alias.asname or alias.name, path


class _Names:
    def __init__(self) -> None:
        self._paths: dict[str, str] = {}  # such as F, for chainer.functions
        self._links: dict[str, Any] = {}  # such as bn, for BatchNormalization; None if unclear

    def learn(self, tree: ast.AST) -> None:
        for node, hidden in _walk(tree):
            for _, name, path in _imports(node):
                if name == "*":
                    self._paths |= {n: f"{path}.{n}" for n in getattr(_find(path), "__all__", ())}
                else:
                    self._paths[name] = path
            if isinstance(node, ast.keyword) and node.arg:
                self._learn_link(node.arg, node.value, hidden, is_certain=False)
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    if isinstance(target, ast.Name) and (alias := self._path(node.value, hidden)):
                        self._paths.setdefault(target.id, alias)
                    elif name := _last_name(target):
                        self._learn_link(name, node.value, hidden, is_certain=True)

    def _learn_link(
        self, name: str, value: ast.AST, hidden: frozenset[str], is_certain: bool
    ) -> None:
        if not isinstance(value, ast.Call):
            return
        kind = _find(self._path(value.func, hidden))
        kind = kind if isinstance(kind, type) and issubclass(kind, Link) else None
        if kind is not None or is_certain:
            self._links[name] = kind if self._links.get(name, kind) is kind else None

    def _path(self, node: ast.AST, hidden: frozenset[str]) -> str | None:
        root, attributes = _split(node)
        if isinstance(root, ast.Name) and root.id in self._paths and root.id not in hidden:
            return ".".join([self._paths[root.id], *attributes])
        return None

    def problems(self, tree: ast.AST) -> Iterator[tuple[int, str]]:
        optional: set[ast.AST] = set()  # imports whose failure the code expects
        tops = {path.partition(".")[0] for path in self._paths.values()}
        is_nnablas = "nnabla" in tops and tops.isdisjoint(("chainer", "chainerlite", "torch"))
        for node, hidden in _walk(tree):
            if isinstance(node, ast.Try) and any(map(_catches_imports, node.handlers)):
                optional.update(node.body)
            paths: list[str | None] = [
                path for path, _, _ in _imports(node) if node not in optional
            ]
            if isinstance(node, ast.Attribute) and node.attr not in ("setter", "deleter"):
                if _last_name(node.value) == "xp":
                    paths.append(f"numpy.{node.attr}")
                is_assigned = isinstance(node.ctx, ast.Store)
                paths.append(self._path(node.value if is_assigned else node, hidden))
                if node.attr == "volatile" and _last_name(node.value) not in ("self", "args"):
                    yield node.lineno, str(refusal("Variable", "volatile"))
            for path in paths:
                if path and (problem := _problem_with(path)):
                    yield node.lineno, problem  # type: ignore[attr-defined]
            if isinstance(node, ast.Call):
                yield from self._keyword_problems(node, hidden)
                if is_nnablas and getattr(node.func, "attr", "") == "backward":
                    yield node.lineno, f"Variable.backward: {NO_TRAINING}"
            if isinstance(node, ast.Attribute | ast.Name) and "nnabla" in tops:
                found = _find(self._path(node, hidden))
                if isinstance(found, ForTraining):
                    yield node.lineno, found.refusal

    def _keyword_problems(
        self, call: ast.Call, hidden: frozenset[str]
    ) -> Iterator[tuple[int, str]]:
        callee = _find(self._path(call.func, hidden))
        label = getattr(callee, "__name__", "")
        if callee is None and (link := self._links.get(_last_name(call.func))):
            callee, label = getattr(link, "forward", None), link.__name__
        if getattr(callee, "__module__", "").partition(".")[0] != "chainerlite":
            return
        try:
            parameters = inspect.signature(callee).parameters
        except (TypeError, ValueError):
            return
        # The only use of **removed is to refuse.
        if not any(p.kind is p.VAR_KEYWORD and p.name != "removed" for p in parameters.values()):
            for keyword in call.keywords:
                if keyword.arg and keyword.arg not in parameters:
                    is_old = keyword.arg in _OLD_KEYWORDS.get(label, ())
                    advice = f"; it is Chainer 1's, so {CHAINER_1}" * is_old
                    yield keyword.lineno, f"{refusal(label, keyword.arg)}{advice}"


def _catches_imports(handler: ast.ExceptHandler) -> bool:
    kinds = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
    return handler.type is None or not kinds.isdisjoint(map(_last_name, ast.walk(handler.type)))


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _look_up(path: str) -> Any:
    """Returns the object at a path below `_ROOTS`, None past one, or raises AttributeError."""
    top, *names = path.split(".")
    if top not in _ROOTS:
        return None
    found = _ROOTS[top]()
    for name in names:
        if isinstance(found, ForTraining):
            break
        is_ours = isinstance(found, types.ModuleType) and found.__name__.startswith((*_ROOTS,))
        # What cuda has of CuPy's depends on the machine, and asking would import it.
        if not is_ours or (found.__name__.endswith(".cuda") and name in ("cupy", "cupyx")):
            return None
        found = getattr(found, name)
    return found


def _find(path: str | None) -> Any:
    try:
        return path and _look_up(path)
    except AttributeError:
        return None


def _problem_with(path: str) -> str | None:
    try:
        _look_up(path)
    except AttributeError as error:
        return str(error)
    return _old_numpy.advice(".".join(path.split(".")[:2]))
