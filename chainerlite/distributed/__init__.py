"""Data-parallel training on several processes, over MPI, with ChainerMN's names.

Each process is called a rank, and has the whole model and a shard of the data. It needs mpi4py and
an MPI.

.. rubric:: When a rank fails

Under ``mpiexec``, importing this package or ``chainermn`` starts MPI, so every rank has to import
it. From then on, no rank waits for one that has gone:

- A rank that raises prints the traceback and ends the job at once, with a status other than 0.
- If a rank is killed or calls ``os._exit``, ``mpiexec`` ends the job.
- If a rank calls ``sys.exit`` with a failure, the job ends with that status. The others have two
  seconds to exit by themselves.
- If a rank exits in any other way, or reaches the end of the script, the others may finish their
  work. One that needs that rank, to create a communicator, for a collective call or for a message,
  raises.

Outside ``mpiexec``, and in a process that a rank has started, the import changes nothing.
"""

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
