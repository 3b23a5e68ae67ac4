from chainerlite.links._crf import CRF1d
from chainerlite.links._group_normalization import GroupNormalization
from chainerlite.links._negative_sampling import NegativeSampling

__all__ = ["CRF1d", "GroupNormalization", "NegativeSampling"]
