"""Tells from the name of a reported value whether it is better high or low."""

from __future__ import annotations

import re

from chainerlite._errors import expect_choice

# These make an error of whatever they stand beside, as in dice_loss and recall_error.
_LOSSES = r"\w*loss(es)?|loss\w+|\w*errors?|err|cost|penalty"
_ERRORS = (
    r"r?ms[el]e?|mae|s?mape|nll|perplexity|ppl|perp|[wcpe]er|kl|kld|divergence|distance|"
    r"(cross)?entropy|xent|b?ce|fid|brier|regret|lpips|ece|bp[cd]|hausdorff|fpr|fnr|residual"
)
_SCORES = (
    r"\w*acc|\w*accurac(y|ies)|f\d+|f\d?(score|measure)|fbeta|\w*auc|auroc|auprc?|m?a[pr]\d*|"
    r"\w*iou|dice|jaccard|precision|recall|sensitivity|specificity|tpr|tnr|r2|rsquared|bleu\d?|"
    r"rouge\w?|meteor|cider|psnr|(ms)?ssim|snr|sdr|rewards?|returns?|mcc|kappa|corr|correlation|"
    r"pearsonr?|spearmanr?|ndcg|mrr|hits?|(log)?likelihood|elbo|similarity|match"
)


def is_better_high(key: str) -> bool | None:
    """Returns None if the name does not say. Its last part that has a known word decides."""
    for part in reversed(re.split(r"/|\.(?!\d)", key)):
        # A capital starts a word in meanIoU and valAcc, and does not in IoU and mAP.
        words = {*_words(part), *_words(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", part))}
        is_negated = bool(words & {"neg", "negative", "minus"})
        if _has(_LOSSES, words):
            return None if is_negated else False
        is_error, is_score = _has(_ERRORS, words), _has(_SCORES, words)
        if is_error or is_score:
            return None if is_negated or is_error == is_score else is_score
        if "score" in words:  # which says less than brier and fid do
            return None if is_negated else True
    return None


def should_rise(call: str, key: str, mode: str) -> bool:
    """Takes a ``mode`` of "min", "max" or "auto", which goes by the name."""
    expect_choice(call, "mode", mode, "auto", "min", "max")
    if (rising := is_better_high(key) if mode == "auto" else mode == "max") is None:
        raise ValueError(
            f"{call}: cannot tell from its name whether {key!r} should rise or fall; "
            "give mode='max' or mode='min'"
        )
    return rising


def _words(text: str) -> list[str]:
    found = re.findall(r"[a-z\d]+", text.lower())
    return found + [word.rstrip("0123456789") for word in found]  # as in acc5


def _has(pattern: str, words: set[str]) -> bool:
    return any(re.fullmatch(pattern, word) for word in words)
