"""The HTML that a notebook shows. Whatever is passed in is escaped, and so stays text."""

from __future__ import annotations

from collections.abc import Iterable

_LEFT = ' style="text-align: left; white-space: pre"'


def _element(tag: str, text: object, attributes: str = "") -> str:
    from html import escape

    return f"<{tag}{attributes}>{escape(str(text))}</{tag}>"


def _block(html: str) -> str:
    # The classes keep MathJax 2 and 3 from typesetting what stands between two $.
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def preformatted(text: str, title: str = "") -> str:
    return _block((title and _element("b", title)) + _element("pre", text))


def progress(done: int, total: int, text: str) -> str:
    """A ``total`` of 0 is unknown, and gives the text alone."""
    bar = f'<progress value="{done:d}" max="{total:d}"></progress> ' if total else ""
    return _block(bar + _element("code", text))


def table(
    header: Iterable[str], rows: Iterable[Iterable[object]], text_columns: int = 0, title: str = ""
) -> str:
    """The first ``text_columns`` are aligned on the left, and the rest as numbers."""

    def row(tag: str, cells: Iterable[object]) -> str:
        parts = (_element(tag, cell, _LEFT * (i < text_columns)) for i, cell in enumerate(cells))
        return f"<tr>{''.join(parts)}</tr>"

    head, body = row("th", header), "".join(row("td", cells) for cells in rows)
    heading = title and _element("b", title)
    return _block(f"{heading}<table><thead>{head}</thead><tbody>{body}</tbody></table>")
