"""The functions of lower layers, which are those behind Variable's methods and packed sequences."""

from chainerlite._autograd.arithmetic import matmul as matmul
from chainerlite._autograd.indexing import get_item as get_item, separate as separate
from chainerlite._autograd.shaping import cast as cast, reshape as reshape, transpose as transpose
from chainerlite._autograd.summation import (
    average as average,
    broadcast_to as broadcast_to,
    sum as sum,
    sum_to as sum_to,
)
from chainerlite.utils.rnn import PackedSequence as PackedSequence

mean = average
