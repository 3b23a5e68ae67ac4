"""How a helper process starts, and how it ends with its parent."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from typing import Any


def start_context() -> Any:
    """Linux forks unless told otherwise, as before Python 3.14, and so needs no guard of main."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    if chosen == "forkserver" and sys.version_info >= (3, 14):
        from multiprocessing import forkserver

        # Making a lock, as tqdm does, fixes the default as if it had been chosen.
        if vars(forkserver._forkserver).get("_forkserver_pid") is None:
            chosen = None
    return multiprocessing.get_context(chosen or ("fork" if sys.platform == "linux" else None))


def follow_parent() -> None:
    """Makes this process outlast Ctrl-C and SIGTERM, but not its parent, even if it is stuck.

    Those signals reach every process of a job, and the parent may still want a batch or a snapshot.
    """

    def follow(parent: Any) -> None:
        parent.join()
        os._exit(0)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the programs that it runs
    threading.Thread(target=follow, args=[multiprocessing.parent_process()], daemon=True).start()
