"""CompleteLogger, the folder of one run."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import traceback
from typing import Any, Self

from chainerlite.loggers._text import TextLogger


class CompleteLogger:
    """Makes the folder of a run, and copies ``sys.stdout`` and ``sys.stderr`` to a log there.

    The copying starts at once, and lasts until `close` or the end of a ``with`` block. Each stream
    still gets its own text, and an exception that ends the block is logged too. `TextLogger` says
    what is copied. The folder holds::

        {phase}-{YYYY-mm-dd-HH_MM_SS}.txt    the log, named for the local time
        visualize/{tag}/                     for get_image_path
        checkpoints/                         for get_checkpoint_path

    In the phase "train" the tag is the epoch, which starts at 0 and changes with `set_epoch`. In
    any other phase it is the name of the phase. A run that starts in the same second as another
    appends to its log.

    Args:
        root: The folder, which is made if it is missing.
        phase: A name such as "train" or "test".
    """

    def __init__(self, root: Any, phase: str = "train") -> None:
        if not isinstance(phase, str) or os.path.basename(phase) != phase or not phase.strip("."):
            raise ValueError(f"CompleteLogger: phase must be a name such as 'test', got {phase!r}")
        self.root = root
        self.phase = phase
        self.visualize_directory = os.path.join(root, "visualize")
        self.checkpoint_directory = os.path.join(root, "checkpoints")
        os.makedirs(self.checkpoint_directory, exist_ok=True)
        self.set_epoch(0 if phase == "train" else phase)

        path = os.path.join(root, f"{phase}-{time.strftime('%Y-%m-%d-%H_%M_%S')}.txt")
        self.logger, self._errors = TextLogger(path, sys.stdout), TextLogger(path, sys.stderr)
        self.logger._install("stdout")
        self._errors._install("stderr")

    def set_epoch(self, epoch: Any) -> None:
        """Makes ``epoch`` the tag of the phase "train", and makes the folder for its pictures."""
        os.makedirs(os.path.join(self.visualize_directory, str(epoch)), exist_ok=True)
        self.epoch = epoch

    @property
    def _tag(self) -> str:
        return str(self.epoch) if self.phase == "train" else self.phase

    def get_image_path(self, filename: Any) -> str:
        """Returns the path for the picture ``filename``, in the folder ``root/visualize/{tag}``."""
        return os.path.join(self.visualize_directory, self._tag, filename)

    def get_checkpoint_path(self, name: Any = None, suffix: str = ".npz") -> str:
        """Returns ``root/checkpoints/{name}{suffix}``, the path at which to save a checkpoint.

        Args:
            name: Such as "best". With None it is the tag, so the epoch or the phase.
            suffix: The end of the file's name, with its dot.
        """
        name = self._tag if name is None else name
        return os.path.join(self.checkpoint_directory, f"{name}{suffix}")

    def close(self) -> None:
        """Closes the log and puts both streams back."""
        try:
            self._errors.close()
        finally:
            self.logger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        with contextlib.ExitStack() as loggers:
            loggers.push(self.logger)
            loggers.push(self._errors)
            # Python prints the traceback only once the log is closed.
            if isinstance(error, Exception) and not self._errors.closed:
                traceback.print_exception(error, file=self._errors._file)
