"""The hooks that Chainer has in ``optimizer`` too."""

from chainerlite.optimizer_hooks import (
    GradientClipping as GradientClipping,
    GradientHardClipping as GradientHardClipping,
    GradientNoise as GradientNoise,
    Lasso as Lasso,
    WeightDecay as WeightDecay,
)
