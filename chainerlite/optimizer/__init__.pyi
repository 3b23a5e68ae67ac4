from ._hooks import Hooks as Hooks
from ._optimizer import GradientMethod as GradientMethod, Optimizer as Optimizer
from ._rule import (
    Hyperparameter as Hyperparameter,
    HyperparameterProxy as HyperparameterProxy,
    UpdateRule as UpdateRule,
)
from ._stock_hooks import (
    GradientClipping as GradientClipping,
    GradientHardClipping as GradientHardClipping,
    GradientNoise as GradientNoise,
    Lasso as Lasso,
    WeightDecay as WeightDecay,
)
