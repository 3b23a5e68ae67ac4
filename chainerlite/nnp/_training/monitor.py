"""Monitor, which measures a network over a dataset."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from chainerlite._autograd import no_backprop_mode
from chainerlite.nnp._data.feeding import Feed
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._graph.records import MonitorVariable, records
from chainerlite.nnp._training.fed_network import FedNetwork
from chainerlite.reporter import Summary


class Monitor(FedNetwork):
    """A file's recipe for measuring a network over a dataset, such as its validation error.

    `Nnp.get_monitor` returns it. Its ``name`` is the file's, and ``network_name`` names its
    network.
    """

    def get_monitor_variables(self) -> list[MonitorVariable]:
        """Returns a `MonitorVariable` for each term of the value that it measures."""
        return records(MonitorVariable, self._message.monitor_variable)

    def monitor_epoch(self) -> float:
        """Returns the sum of the monitor variables' means over every row of its dataset.

        Dropout and batch statistics apply where the file asks for them, whatever ``config.train``
        is.
        """
        summary = Summary()
        with blaming(self), no_backprop_mode():
            feeds = self._feeds()
            longest = max(feeds, key=lambda feed: len(feed.dataset), default=None)
            rows, size = (len(longest.dataset), longest.batch_size) if longest else (1, 1)
            for index in range(rows // size):
                spans = [range(index * f.batch_size, (index + 1) * f.batch_size) for f in feeds]
                summary.add(self._measure(list(map(Feed.batch, feeds, spans))), size)
            if rest := rows % size:
                summary.add(self._measure_last(feeds, range(rows - rest, rows), size), rest)
        return float(summary.compute_mean())

    def _measure_last(self, feeds: list[Feed], rows: range, size: int) -> float:
        """Measures rows that do not fill a batch, in a network that may take no other size."""

        def measure(indexes: Iterable[int], first: int = 0) -> float:
            batch = list(indexes)
            return float(self._measure([feed.batch(batch) for feed in feeds], 0, first).array)

        graph = self._runner.graph
        if all(graph.variables[name].shape[:1] == (-1,) for name in self._network.outputs):
            return measure(range(rows.start, rows.start + size), len(rows))
        with contextlib.suppress(NnpError):
            return measure(rows)
        # The outputs are means of a whole batch. What the filling adds to them is measured alone.
        filling = size - len(rows)
        filled, alone = measure([*rows, *[0] * filling]), measure([0] * size)
        return (size * filled - filling * alone) / len(rows)
