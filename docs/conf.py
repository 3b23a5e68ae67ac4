"""Sphinx's settings. ``tox -e docs`` builds the site.

Its root is the repository's, so that one link serves both the site and a git host.
"""

import re
import shutil
from importlib.metadata import version as installed
from pathlib import Path

from sphinx.application import Sphinx

project = "chainerlite"
release = installed(project)

extensions = ["myst_parser"]
myst_heading_anchors = 3
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md"]
exclude_patterns = [".*", "build"]
smartquotes = False  # it would turn the -- of a flag into a dash

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False


def add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    """Makes the sidebar from the README's table. A page that the table lacks gets a warning."""
    if name == root_doc:
        rows = re.findall(r"(?m)^\| \[(.+?)\]\((\S+)\.md\) \|", source[0])
        entries = "".join(f"{title} <{page}>\n" for title, page in rows)
        source[0] += f"\n```{{toctree}}\n:hidden:\n{entries}```\n"


def add_front_page(app: Sphinx, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
