"""An Evaluator for several ranks, whose model reports its input."""

import numpy as np

import chainerlite
from chainerlite import functions as F, iterators
from chainerlite.distributed import create_multi_node_evaluator
from chainerlite.training import extensions

VALUES = 1e6 + np.random.RandomState(0).randn(20)


class Echo(chainerlite.Link):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.w = chainerlite.Parameter(np.zeros(()))

    def forward(self, x):
        loss = F.mean(x) + self.w * 0
        chainerlite.report({"x": loss} | ({"top": 1} if VALUES.max() in x else {}), self)
        return loss


def evaluator(comm, shard, batch_size, kind=extensions.Evaluator, **options):
    batches = iterators.SerialIterator(shard, batch_size, repeat=False)
    return create_multi_node_evaluator(kind(batches, Echo()), comm, **options)
