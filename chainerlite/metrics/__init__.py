"""Statistics of a whole dataset, which merge across batches, ranks and resumed runs."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.metrics._classification import Classification
    from chainerlite.metrics._quantiles import Quantiles
    from chainerlite.metrics._ranking import Ranking
    from chainerlite.metrics._regression import Regression
else:
    _lazy.defer_imports()

__all__ = ["Classification", "Quantiles", "Ranking", "Regression"]
