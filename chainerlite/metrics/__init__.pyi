from ._classification import Classification as Classification
from ._quantiles import Quantiles as Quantiles
from ._ranking import Ranking as Ranking
from ._regression import Regression as Regression
