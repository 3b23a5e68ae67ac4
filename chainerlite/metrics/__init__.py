"""Scores of a whole dataset, such as F1, AUC, R² and quantiles, gathered batch by batch.

A metric keeps what its scores are computed from, so the result does not depend on the batch size or
the order. It is made empty or from one batch. ``add`` or ``<<`` adds a batch, ``a + b`` is a new
metric of the examples of both, and ``make_statistics`` computes the scores. One that is undefined
is NaN. Report a new metric for each batch, and a log or an `Evaluator` merges them and gives each
score as ``key.f1`` and so on.

Metrics take NumPy and CuPy arrays, Variables, PyTorch tensors and lists. On a GPU, adding and
merging do not wait for the device, so a bad label there makes the statistics NaN and raises only
under ``config.debug``. `Classification` does wait, once in 65,536 labels, if it has over 2,047
classes or gets integer answers without ``classes``. PyTorch's GPU tensors are counted by CuPy if
that is installed, and are otherwise downloaded.
"""

from chainerlite import _lazy

__getattr__, __dir__, __all__ = _lazy.attach(__name__, __file__)
