"""Pictures, and stand-ins for the large models that take them."""

import numpy as np

import chainerlite
from chainerlite.links._vision import layers


def picture(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def hollow(monkeypatch, library=chainerlite):
    """Makes parameters note their shapes in the returned list, and allocate nothing."""
    made = []
    monkeypatch.setattr(library.Parameter, "initialize", lambda *args: made.append(args))
    return made


class Tiny(layers.NamedLayers):
    _mean_pixel, _feature_layer = (0, 0, 0), "corner"

    @property
    def functions(self):
        return {"corner": [lambda x: x[:, :, 0, 0]], "prob": [lambda x: x + 1, lambda x: x * 2]}
