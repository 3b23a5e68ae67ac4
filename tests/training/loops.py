"""The data of a hand-written loop, its interruption, and the numbers in its log."""

import numpy as np

from chainerlite import training

X = np.random.RandomState(0).randn(22, 4).astype("f")


class Killed(BaseException):
    pass


def numbers(out):
    return repr([entry | {"elapsed_time": 0} for entry in training.load_log(out)])
