from ._adam import (
    AdaBound as AdaBound,
    Adam as Adam,
    AdamRule as AdamRule,
    AdamW as AdamW,
    AMSBound as AMSBound,
    AMSGrad as AMSGrad,
)
from ._adaptive import (
    MSVAG as MSVAG,
    SMORMS3 as SMORMS3,
    AdaDelta as AdaDelta,
    AdaDeltaRule as AdaDeltaRule,
    AdaGrad as AdaGrad,
    AdaGradRule as AdaGradRule,
    MSVAGRule as MSVAGRule,
    RMSprop as RMSprop,
    RMSpropGraves as RMSpropGraves,
    RMSpropGravesRule as RMSpropGravesRule,
    RMSpropRule as RMSpropRule,
    SMORMS3Rule as SMORMS3Rule,
)
from ._sgd import (
    SGD as SGD,
    CorrectedMomentumSGD as CorrectedMomentumSGD,
    CorrectedMomentumSGDRule as CorrectedMomentumSGDRule,
    MomentumSGD as MomentumSGD,
    MomentumSGDRule as MomentumSGDRule,
    NesterovAG as NesterovAG,
    NesterovAGRule as NesterovAGRule,
    SGDRule as SGDRule,
)
