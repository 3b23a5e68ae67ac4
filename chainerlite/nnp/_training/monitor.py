"""Monitor, which measures a network over a dataset."""

from __future__ import annotations

from chainerlite._autograd import no_backprop_mode
from chainerlite.nnp._errors import blaming
from chainerlite.nnp._graph.records import MonitorVariable, records
from chainerlite.nnp._training.role import Role
from chainerlite.reporter import Summary


class Monitor(Role):
    """One of a file's monitors. `Nnp.get_monitor` gives it."""

    def get_monitor_variables(self) -> list[MonitorVariable]:
        return records(MonitorVariable, self._message.monitor_variable)

    def monitor_epoch(self) -> float:
        """Returns the sum of the monitor variables' means, averaged over the dataset's batches.

        It goes from the first row, in order, and leaves out the rows that do not fill a batch. A
        dataset that is smaller than a batch is one batch. The config has no say in it.
        """
        summary = Summary()
        with blaming(str(self)), no_backprop_mode():
            feeds = self._feeds()
            rows = max((len(feed.dataset) for feed in feeds), default=1)
            sizes = [min(feed.batch_size, rows) for feed in feeds]
            for index in range(rows // max(sizes, default=1)):
                batches = [feed.batch(index, n) for feed, n in zip(feeds, sizes, strict=True)]
                summary.add(self._measure(batches))
        return float(summary.compute_mean())
