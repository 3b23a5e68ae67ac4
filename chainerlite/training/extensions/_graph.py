"""Extensions that need the graph behind a reported Variable, which is usually cut off."""

from __future__ import annotations

import os
import shutil
import subprocess
import warnings
from typing import Any

from chainerlite._autograd import Variable
from chainerlite._io.files import replacing
from chainerlite._io.state import State, Stored
from chainerlite.computational_graph import build_computational_graph
from chainerlite.configuration import config
from chainerlite.training._file_names import literally
from chainerlite.training._resuming import fresh_resumption
from chainerlite.training._trainer import Trainer
from chainerlite.training.extension import Extension

_DRAWING_SECONDS = 60  # Graphviz can take hours over a long sequence's graph


class DumpGraph(Extension):
    """Writes the computational graph behind a reported Variable to a DOT file, once.

    It runs after the first iteration, and has ``config.keep_graph_on_report`` set until then. If
    Graphviz is installed, it also draws a PNG beside the file. ``dump_graph`` is another name for
    this class.

    Args:
        root_name: The key of the Variable, such as ``main/loss``.
        filename: A name inside ``trainer.out``. ``out_name`` is its older name.
        variable_style, function_style: Dictionaries of DOT attributes for the two kinds of node.
            None gives the styles of `build_computational_graph`.
    """

    default_name = "dump_graph"

    def __init__(
        self,
        root_name: str,
        filename: str | None = "cg.dot",
        variable_style: Any = None,
        function_style: Any = None,
        *,
        out_name: str | None = None,
    ) -> None:
        self._root_name = root_name
        self._filename = out_name or filename or "cg.dot"
        styles = {"variable_style": variable_style, "function_style": function_style}
        self._styles = {name: style for name, style in styles.items() if style is not None}
        self._flag_called = False
        self._original_flag: Any = None
        self._holders: list[DumpGraph] = []  # those of this trainer that still need the graph

    def initialize(self, trainer: Trainer) -> None:
        if self._flag_called:
            return
        self._holders = vars(trainer).setdefault("_graph_holders", [])
        others = [holder._original_flag for holder in self._holders]
        self._original_flag = others[0] if others else config.keep_graph_on_report
        self._holders.append(self)
        config.keep_graph_on_report = True

    def finalize(self) -> None:
        if self in self._holders:
            self._holders.remove(self)
            if not self._holders:
                config.keep_graph_on_report = self._original_flag

    def trigger(self, trainer: Trainer) -> bool:
        if self._flag_called:  # perhaps in a snapshot that was loaded after initialize
            self.finalize()
        return not self._flag_called

    def __call__(self, trainer: Trainer) -> None:
        if not isinstance(root := trainer.observation.get(self._root_name), Variable):
            self.finalize()
            if self._root_name in trainer.observation:
                got = type(root).__name__
                raise TypeError(f"DumpGraph: {self._root_name!r} must be a Variable, got {got}")
            keys = sorted(trainer.observation)
            raise KeyError(f"DumpGraph: needs {self._root_name!r} to be reported, got {keys}")
        # One that comes from a snapshot has lost its graph, which the next iteration will have.
        if root.creator is None and (self._flag_called or fresh_resumption(trainer)):
            return
        self._flag_called = True
        self.finalize()
        text = build_computational_graph(root, **self._styles).dump().encode()
        with replacing(path := os.path.join(trainer.out, self._filename)) as file:
            file.write(text)
        _draw(text, path)

    def _output_names(self) -> list[str] | None:
        return [literally(self._filename)]

    def _state_to_save(self) -> State:
        return {"_original_flag": self._original_flag, "_flag_called": self._flag_called}

    def _state_to_load(self, stored: Stored) -> State:
        stored.read("_original_flag", self._original_flag)  # Chainer's; ours is this process's
        return {"_flag_called": stored.read("_flag_called", self._flag_called)}


def _draw(text: bytes, path: str) -> None:
    picture = os.path.splitext(path)[0] + ".png"
    if (dot := shutil.which("dot")) is None or picture == path:
        return
    try:
        done = subprocess.run(
            [dot, "-Tpng"], input=text, capture_output=True, check=True, timeout=_DRAWING_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        warnings.warn(f"DumpGraph: Graphviz could not draw {path!r}: {error}", stacklevel=1)
    else:
        with replacing(picture) as file:
            file.write(done.stdout)


class unchain_variables(Extension):
    """Frees the graphs behind the Variables of the observation, to save memory.

    It runs after the extensions that read the observation, and only in an iteration that began with
    ``config.keep_graph_on_report`` set, as `DumpGraph` does for the first.
    """

    priority = 0
    _was_kept = False

    def initialize(self, trainer: Trainer) -> None:
        self._was_kept = config.keep_graph_on_report

    def trigger(self, trainer: Trainer) -> bool:
        was_kept, self._was_kept = self._was_kept, config.keep_graph_on_report
        return was_kept

    def __call__(self, trainer: Trainer) -> None:
        for value in trainer.observation.values():
            if isinstance(value, Variable):
                value.unchain_backward()


dump_graph = DumpGraph
