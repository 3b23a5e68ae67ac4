"""Inputs and settings for nnabla's random functions."""

import numpy as np

IMAGES = np.arange(1.0, 241).reshape(4, 2, 5, 6)
ERASE = {
    "prob": 1,
    "area_ratios": (0.25, 0.25),
    "aspect_ratios": (1, 1),
    "replacements": (-2, -1),
    "n": 1,
    "base_axis": 1,
}
DRAWING = [
    ("Rand", [], {"high": 1, "shape": (50,)}),
    ("Randint", [], {"high": 9, "shape": (50,)}),
    ("Randn", [], {"sigma": 1, "shape": (50,)}),
    ("RandBinomial", [], {"n": 9, "p": 0.5, "shape": (50,)}),
    ("RandBeta", [], {"alpha": 1, "beta": 2, "shape": (50,)}),
    ("RandGamma", [], {"k": 1, "theta": 2, "shape": (50,)}),
    ("RandomChoice", [IMAGES, IMAGES], {"shape": (3,), "replace": True}),
    ("RandomChoice", [IMAGES, IMAGES], {"shape": (3,)}),
]
ALTERING = [
    ("Dropout", [IMAGES], {"p": 0.5}),
    ("RandomCrop", [IMAGES], {"shape": (2, 3), "base_axis": 2}),
    ("RandomFlip", [IMAGES], {"axes": (2, -1), "base_axis": 2}),
    ("RandomShift", [IMAGES], {"shifts": (2, 2), "base_axis": 2, "border_mode": "constant"}),
    ("RandomErase", [IMAGES], ERASE | {"channel_last": True}),
]
PLACES = np.indices((21, 21), np.float32)
EVERYTHING = {
    "shape": (2, 5, 7),
    "pad": (2, 3),
    "min_scale": 0.8,
    "max_scale": 1.5,
    "angle": 0.3,
    "aspect_ratio": 1.3,
    "distortion": 0.2,
    "flip_lr": True,
    "flip_ud": True,
    "brightness": 0.2,
    "brightness_each": True,
    "contrast": 1.2,
    "contrast_center": 0.5,
    "contrast_each": True,
    "noise": 0.1,
}
