"""Data-parallel training on several processes, over MPI, with ChainerMN's names."""

from chainerlite.distributed import (
    _job,
    communicators,
    datasets,
    extensions,
    global_except_hook,
    iterators,
    links,
    optimizers,
)
from chainerlite.distributed.communicators import CommunicatorBase, create_communicator
from chainerlite.distributed.datasets import DataSizeError, scatter_dataset, scatter_index
from chainerlite.distributed.extensions import (
    create_multi_node_checkpointer,
    create_multi_node_evaluator,
)
from chainerlite.distributed.optimizers import create_multi_node_optimizer

__all__ = [
    "CommunicatorBase",
    "DataSizeError",
    "communicators",
    "create_communicator",
    "create_multi_node_checkpointer",
    "create_multi_node_evaluator",
    "create_multi_node_optimizer",
    "datasets",
    "extensions",
    "global_except_hook",
    "iterators",
    "links",
    "optimizers",
    "scatter_dataset",
    "scatter_index",
]

_job.join_if_launched()
