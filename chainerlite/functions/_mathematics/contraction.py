"""einsum and tensordot, both as matrix products between rearranged inputs."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from chainerlite._autograd import Operand, Variable
from chainerlite._autograd.arithmetic import MatMul, promoted
from chainerlite._autograd.shaping import Transpose, as_dtype, as_wide, reshape
from chainerlite._autograd.summation import Sum
from chainerlite._errors import describe, invalid
from chainerlite.functions._arrays.axes import diagonal

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order that NumPy numbers them
_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


class _Labelled(NamedTuple):
    """A Variable with a label for each axis: a letter, or a number."""

    x: Variable
    labels: list[Any]

    @property
    def sizes(self) -> dict[Any, int]:
        return dict(zip(self.labels, self.x.shape, strict=True))

    def grouped(self, *groups: list[Any]) -> Variable:
        """Returns the Variable with one axis for each group of labels."""
        order, sizes = [self.labels.index(each) for group in groups for each in group], self.sizes
        x = self.x if order == sorted(order) else Transpose(order)(self.x)
        return reshape(x, [math.prod([sizes[each] for each in group]) for group in groups])


def _diagonals(term: _Labelled) -> _Labelled:
    """Leaves one axis for each label."""
    x, labels = term
    for i, j in itertools.combinations(range(x.ndim), 2):
        if labels[i] == labels[j]:
            others = [each for k, each in enumerate(labels) if k not in (i, j)]
            return _diagonals(_Labelled(diagonal(x, 0, i, j), [*others, labels[i]]))
    return term


def _summed(term: _Labelled, needed: Collection[Any]) -> _Labelled:
    axes = tuple([i for i, each in enumerate(term.labels) if each not in needed])
    if not axes:
        return term
    return _Labelled(Sum(axes)(term.x), [each for each in term.labels if each in needed])


def _contracted(a: _Labelled, b: _Labelled, needed: Collection[Any]) -> _Labelled:
    """Multiplies two terms, and sums over the labels that they share and that are not needed."""
    batch = [each for each in a.labels if each in b.labels and each in needed]
    inner = [each for each in a.labels if each in b.labels and each not in needed]
    rows = [each for each in a.labels if each not in b.labels]
    columns = [each for each in b.labels if each not in a.labels]
    y = MatMul()(a.grouped(batch, rows, inner), b.grouped(batch, inner, columns))
    labels, sizes = batch + rows + columns, a.sizes | b.sizes
    return _Labelled(reshape(y, [sizes[each] for each in labels]), labels)


def _needed(terms: list[_Labelled], output: list[Any], *without: int) -> set[Any]:
    return set(output).union(*[term.labels for i, term in enumerate(terms) if i not in without])


def _cheapest_pair(terms: list[_Labelled], output: list[Any]) -> tuple[int, int]:
    """Returns the positions of the two terms whose product takes the least added memory."""

    def growth(pair: tuple[int, int]) -> int:
        a, b, needed = terms[pair[0]], terms[pair[1]], _needed(terms, output, *pair)
        size = math.prod([n for each, n in (a.sizes | b.sizes).items() if each in needed])
        return size - a.x.size - b.x.size

    return (
        (0, 1) if len(terms) == 2 else min(itertools.combinations(range(len(terms)), 2), key=growth)
    )


def _spelled(sublist: Sequence[Any]) -> str:
    for each in sublist:
        if each is not ... and not isinstance(each, int | np.integer):
            raise TypeError(f"einsum: a list of axes takes integers and ..., got {each!r}")
        if each is not ... and not 0 <= each < len(_LETTERS):
            raise ValueError(f"einsum: a list of axes takes numbers from 0 to 51, got {each}")
    return "".join(["..." if each is ... else _LETTERS[each] for each in sublist])


def _parsed(arguments: tuple[Any, ...]) -> tuple[list[str], str, tuple[Operand, ...]]:
    """Returns the subscripts of the inputs and of the output, and the inputs."""
    if len(arguments) < 2:
        raise ValueError(f"einsum: needs subscripts and an input, got {len(arguments)} arguments")
    if isinstance(arguments[0], str):
        text, xs = arguments[0].replace(" ", ""), arguments[1:]
    else:
        text, xs = ",".join(map(_spelled, arguments[1::2])), arguments[:-1:2]
        if len(arguments) % 2 and arguments[-1] is not None:
            text += "->" + _spelled(arguments[-1])
    given, arrow, output = text.partition("->")
    inputs = given.split(",")
    if not all(map(_TERM.fullmatch, [*inputs, output])):
        raise ValueError(f"einsum: needs subscripts such as '...ij,jk->...ik', got {text!r}")
    if len(inputs) != len(xs):
        raise ValueError(f"einsum: {text!r} needs {len(inputs)} inputs, got {len(xs)}")
    if not arrow:
        once = [letter for letter in _LETTERS if given.count(letter) == 1]
        output = "..." * ("..." in given) + "".join(once)
    if any(each not in given or (each != "." and output.count(each) > 1) for each in output):
        raise ValueError(
            f"einsum: the output needs distinct subscripts of the inputs, got {text!r}"
        )
    return inputs, output, xs


def _labels(subscripts: str, n_unnamed: int) -> list[Any]:
    before, dots, after = subscripts.partition("...")
    return [*before, *range(n_unnamed if dots else 0), *after]


def _terms(inputs: list[str], xs: list[Variable]) -> list[_Labelled]:
    """Labels the axes, and checks that those of one label have one size."""
    terms: list[_Labelled] = []
    sizes: dict[Any, Any] = {}
    for i, (subscripts, x) in enumerate(zip(inputs, xs, strict=True)):
        labels = _labels(subscripts, x.ndim - len(subscripts.replace(".", "")))
        if len(labels) != x.ndim:
            raise ValueError(f"einsum: {subscripts!r} does not fit {describe(**{f'x{i}': x})}")
        found: list[tuple[Any, Any]] = list(zip(labels, x.shape, strict=True))
        if "..." in subscripts:
            found.append(("...", [n for each, n in found if isinstance(each, int)]))
        if any(sizes.setdefault(each, n) != n for each, n in found):
            got = describe(**{f"x{j}": each for j, each in enumerate(xs)})
            raise invalid("einsum", f"one size for each subscript of {','.join(inputs)!r}", got)
        terms.append(_Labelled(x, labels))
    return terms


def einsum(*operands: Any) -> Variable:
    """Multiplies arrays and sums over axes that are named by letters, as ``numpy.einsum`` does.

    Axes with the same letter are matched, and those whose letter the output lacks are summed.
    Matched axes must have the same size, since nothing is broadcast. ``...`` stands for the axes
    that have no letter. Without ``->``, the output has the letters that occur once, in alphabetical
    order.

    Args:
        *operands: The subscripts and then the inputs, as in ``"ij,jk->ik", a, b``. Or each input
            followed by numbers for its axes, as in ``a, [0, 1], b, [1, 2], [0, 2]``.

    >>> F.einsum("nik,njk->nij", np.ones((8, 2, 5)), np.ones((8, 3, 5))).shape
    (8, 2, 3)
    """
    inputs, subscripts, xs = _parsed(operands)
    variables = promoted("einsum", **{f"x{i}": x for i, x in enumerate(xs)})
    terms = [term._replace(x=as_wide(term.x)) for term in _terms(inputs, variables)]
    n_unnamed = len({each for term in terms for each in term.labels if isinstance(each, int)})
    if n_unnamed and "..." not in subscripts:
        raise ValueError(f"einsum: the output needs '...' as the inputs have, got {subscripts!r}")
    output = _labels(subscripts, n_unnamed)
    terms = [_summed(_diagonals(term), _needed(terms, output, i)) for i, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = _cheapest_pair(terms, output)
        terms[i] = _contracted(terms[i], terms[j], _needed(terms, output, i, j))
        del terms[j]
    y = Transpose([terms[0].labels.index(each) for each in output])(terms[0].x)
    return as_dtype(y, variables[0].dtype)


def _paired_axes(axes: Any, a: Variable, b: Variable) -> list[list[int]]:
    if isinstance(axes, int | np.integer):
        sides = [list(range(-max(int(axes), 0), 0)), list(range(axes))]
    elif not isinstance(axes, Sequence):
        raise TypeError(f"tensordot: axes must be an integer or a pair, got {axes!r}")
    else:
        sides = [list(side) if np.iterable(side) else [side] for side in axes]
    if len(sides) == 2 and all(
        -x.ndim <= i < x.ndim for x, side in zip((a, b), sides, strict=True) for i in side
    ):
        left, right = [i % a.ndim for i in sides[0]], [i % b.ndim for i in sides[1]]
        distinct = len({*left}) + len({*right}) == len(left + right)
        if distinct and [a.shape[i] for i in left] == [b.shape[i] for i in right]:
            return [left, right]
    raise ValueError(
        f"tensordot: needs distinct axes of a and of b whose sizes match, "
        f"got axes {axes} for {describe(a=a, b=b)}"
    )


def tensordot(a: Operand, b: Operand, axes: Any = 2) -> Variable:
    """Multiplies two arrays and sums over pairs of their axes, as ``numpy.tensordot`` does.

    Args:
        a, b: The inputs. The result has the other axes of ``a``, and then those of ``b``.
        axes: A number n pairs the last n axes of ``a`` with the first n of ``b``. Two lists name
            the axes of ``a``, and those of ``b`` that go with them.

    >>> F.tensordot(np.ones((2, 3, 4)), np.ones((4, 5, 3)), ([1, 2], [2, 0])).shape
    (2, 5)
    """
    a, b = promoted("tensordot", a=a, b=b)
    left, right = _paired_axes(axes, a, b)
    partners = dict(zip(right, left, strict=True))
    labels = [partners.get(i, a.ndim + i) for i in range(b.ndim)]
    return _contracted(_Labelled(a, list(range(a.ndim))), _Labelled(b, labels), needed=()).x
