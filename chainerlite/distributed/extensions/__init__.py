"""Extensions that communicate, and that every rank therefore has to register."""

from chainerlite.distributed.extensions._checkpointer import create_multi_node_checkpointer
from chainerlite.distributed.extensions._evaluator import (
    GenericMultiNodeEvaluator,
    create_multi_node_evaluator,
)
from chainerlite.distributed.extensions._observing import (
    MultiNodeEarlyStoppingTrigger,
    ObservationAggregator,
)
from chainerlite.distributed.extensions._persistents import AllreducePersistent
from chainerlite.distributed.extensions._snapshot import multi_node_snapshot

__all__ = [
    "AllreducePersistent",
    "GenericMultiNodeEvaluator",
    "MultiNodeEarlyStoppingTrigger",
    "ObservationAggregator",
    "create_multi_node_checkpointer",
    "create_multi_node_evaluator",
    "multi_node_snapshot",
]
