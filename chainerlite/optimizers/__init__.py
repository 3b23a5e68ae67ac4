"""Optimizers, which turn gradients into updates of the parameters, and their rules."""

from typing import TYPE_CHECKING

from chainerlite import _lazy

if TYPE_CHECKING:
    from chainerlite.optimizers._adam import AdaBound, Adam, AdamRule, AdamW, AMSBound, AMSGrad
    from chainerlite.optimizers._adaptive import (
        MSVAG,
        SMORMS3,
        AdaDelta,
        AdaDeltaRule,
        AdaGrad,
        AdaGradRule,
        MSVAGRule,
        RMSprop,
        RMSpropGraves,
        RMSpropGravesRule,
        RMSpropRule,
        SMORMS3Rule,
    )
    from chainerlite.optimizers._sgd import (
        SGD,
        CorrectedMomentumSGD,
        CorrectedMomentumSGDRule,
        MomentumSGD,
        MomentumSGDRule,
        NesterovAG,
        NesterovAGRule,
        SGDRule,
    )
else:
    _lazy.defer_imports()

__all__ = [
    "MSVAG",
    "SGD",
    "SMORMS3",
    "AMSBound",
    "AMSGrad",
    "AdaBound",
    "AdaDelta",
    "AdaDeltaRule",
    "AdaGrad",
    "AdaGradRule",
    "Adam",
    "AdamRule",
    "AdamW",
    "CorrectedMomentumSGD",
    "CorrectedMomentumSGDRule",
    "MSVAGRule",
    "MomentumSGD",
    "MomentumSGDRule",
    "NesterovAG",
    "NesterovAGRule",
    "RMSprop",
    "RMSpropGraves",
    "RMSpropGravesRule",
    "RMSpropRule",
    "SGDRule",
    "SMORMS3Rule",
]
