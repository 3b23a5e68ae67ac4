"""Layers: functions together with their parameters."""

from chainerlite.links._batch_normalization import BatchNormalization
from chainerlite.links._classifier import Classifier
from chainerlite.links._convolution import Convolution2D
from chainerlite.links._linear import Linear

__all__ = ["BatchNormalization", "Classifier", "Convolution2D", "Linear"]
