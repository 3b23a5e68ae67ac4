"""A small model to save, and all that it holds."""

import numpy as np

from chainerlite import Chain, links as L
from chainerlite.serializers import DictionarySerializer

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def make_model():
    return Chain(a=L.Linear(None, 2), b=L.BatchNormalization(2), c=L.Linear(3, 4))


def used(model):
    model.b(model.a(X), finetune=True)
    return model


def contents(obj):
    serializer = DictionarySerializer()
    serializer.save(obj)
    return {key: value.tolist() for key, value in serializer.target.items()}
