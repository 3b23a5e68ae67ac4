from chainerlite.functions._crf import argmax_crf1d, crf1d
from chainerlite.functions._evaluation import (
    classification_summary,
    f1_score,
    precision,
    r2_score,
    recall,
)
from chainerlite.functions._likelihood import bernoulli_nll, gaussian_kl_divergence, gaussian_nll
from chainerlite.functions._margin import contrastive, hinge, triplet
from chainerlite.functions._negative_sampling import negative_sampling
from chainerlite.functions._rescaling import (
    group_normalization,
    local_response_normalization,
    normalize,
)

__all__ = [
    "argmax_crf1d",
    "bernoulli_nll",
    "classification_summary",
    "contrastive",
    "crf1d",
    "f1_score",
    "gaussian_kl_divergence",
    "gaussian_nll",
    "group_normalization",
    "hinge",
    "local_response_normalization",
    "negative_sampling",
    "normalize",
    "precision",
    "r2_score",
    "recall",
    "triplet",
]
