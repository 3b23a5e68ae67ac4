"""Sphinx's settings. ``tox -e docs`` builds the site.

Its root is the repository's, so that one link serves both the site and a git host.
"""

import inspect
import re
import runpy
import shutil
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from chainerlite import __version__

project = "chainerlite"
release = __version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs/*.md",
    "docs/reference/*.rst",
]
exclude_patterns = [".*", "build"]

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_use_type_comments = False  # they would be looked for in the package that exports a class
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # which would repeat an entry for each name that shares it
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False


public = runpy.run_path(str(Path(__file__).with_name("public.py")))
MODULES = public["modules"]()
CLASSES = {each for names in MODULES.values() for each in names.values() if inspect.isclass(each)}


def entry(name: str, value: Any) -> str:
    if value not in CLASSES:
        return f".. autofunction:: {name}\n"
    lines = [f".. autoclass:: {name}"]
    if CLASSES.issuperset(value.__bases__):
        lines.append("   :show-inheritance:")
    for member in public["members"](value, CLASSES):
        is_property = isinstance(inspect.getattr_static(value, member), public["PROPERTIES"])
        lines.append(f"\n   .. auto{'property' if is_property else 'method'}:: {member}")
    return "\n".join([*lines, ""])


def write_reference(app: Sphinx) -> None:
    shutil.rmtree(folder := Path(app.srcdir, "docs/reference"), ignore_errors=True)
    folder.mkdir()
    for module, names in MODULES.items():
        head = f"{module}\n{'=' * len(module)}\n\n.. automodule:: {module}\n"
        text = "\n".join([head, *(entry(name, value) for name, value in names.items())])
        (folder / f"{module}.rst").write_text(text, encoding="utf-8")


def shown(default: Any) -> str:
    text = default.__name__ if inspect.isroutine(default) or inspect.isclass(default) else None
    return text.strip("<>") if text else "..." if repr(default)[0] == "<" else repr(default)


def signature(app: Sphinx, what: str, name: str, value: Any, _: Any, found: str, *rest: Any) -> Any:
    """Leaves out the types, since an array's says less than its shape, which the text gives."""
    if not found:
        return None
    words: list[str] = []
    for each in public["arguments"](value):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        if each.kind is each.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        default = "" if each.default is each.empty else f"={shown(each.default)}"
        words.append(stars + each.name + default)
    return f"({', '.join(words)})", None


def link_by_last_name(app: Sphinx, env: Any, node: Any, text: Any) -> Any:
    """A docstring names an object of another module without its path."""
    name = re.sub(r"^(F|L|chainer)\.", "", node["reftarget"])
    objects = env.domains["py"].objects
    found = [path for path in objects if path.endswith(f".{name}") and not objects[path].aliased]
    found = [path for path in found if path.removesuffix(f".{name}") in MODULES] or found
    if node["refdomain"] != "py" or len(found) != 1:
        return None
    page = node.get("refdoc", root_doc)
    return env.domains["py"].resolve_xref(env, page, app.builder, "obj", found[0], node, text)


def toctree(entries: list[str], option: str) -> str:
    return "\n".join(["\n```{toctree}", option, *entries, "```\n"])


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """Makes the sidebar from the README's table. A page that the table lacks gets a warning."""
    if name == root_doc:
        for group, row in re.findall(r"(?m)^\| \*\*(.+?)\*\* \|(.+)", source[0]):
            pages = [f"{title} <{to}>" for title, to in re.findall(r"\[(.+?)\]\((\S+)\.md\)", row)]
            source[0] += toctree(pages, f":hidden:\n:caption: {group}")
    modules = toctree(
        [f"{each.removeprefix('chainerlite.')} <reference/{each}>" for each in MODULES],
        ":titlesonly:",
    )
    source[0] = source[0].replace("<!-- modules -->", modules)


def add_front_page(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-signature", signature)
    app.connect("missing-reference", link_by_last_name)
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
