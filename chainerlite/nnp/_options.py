"""Options, the settings for opening and running a file."""

from __future__ import annotations

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Settings for `Nnp`.

    Args:
        size_limit: The most bytes that one source may expand to. Text may take an eighth of it.
        function_limit: The most functions that a file's networks may have, with loops expanded.
        initialize_missing: Draw the parameters that the files lack, in place of raising.
        encoding: That of dataset CSVs and of protobuf text.
    """

    graph: Any = None
    weights: Any = None
    size_limit: int = 2**31
    function_limit: int = 250_000
    initialize_missing: bool = False
    encoding: str = "utf-8-sig"

    @property
    def _chosen_batch_size(self) -> int | None:
        """``batch_size`` if it was given, so that a default does not replace the file's."""
        return None

    @property
    def _chosen_device(self) -> Any:
        """The first of ``devices`` as a backend device, if any was given."""
        return None
