"""Brings examples that were read from files into the shape of a Predictor's input."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from chainerlite.backend._arrays import Shape
from chainerlite.nnp._data.array_files import read_image, resizing_cure
from chainerlite.nnp._data.feeding import fits
from chainerlite.nnp._errors import NnpError, blaming
from chainerlite.nnp._limits import expect_room
from chainerlite.nnp._options.options import Options
from chainerlite.nnp._predicting.ports import Port


def image_shape(port: Port, options: Options) -> Shape:
    """Returns the shape to resize an input's images to, or () to leave them as they are."""
    return expect_room(port.example_shape if options.resize_images else (), options.size_limit)


def fitted(port: Port, x: np.ndarray) -> np.ndarray:
    """Returns an example in the shape that the file declares, with no axes mixed up."""
    needed = port.example_shape
    if not port.declared or x.shape == needed:
        return x
    if fits(x.shape, needed):
        return x.reshape(needed)
    if x.ndim == 3 and (*x.shape[1:], len(x)) == needed:
        return x.transpose(1, 2, 0)  # for a channels-last network
    cure = resizing_cure(x.shape, needed)
    raise NnpError(f"{port} needs examples of shape {needed}, got {x.shape}{cure}")


def with_images_read(port: Port, value: Any, options: Options, scales: bool) -> Any:
    """Turns a list of paths into a batch of their images, and returns anything else as it is.

    Text is not taken for a path, since it may come from a request to a server.
    """
    if not (isinstance(value, list | tuple) and value):
        return value
    if not all(isinstance(each, os.PathLike) for each in value):
        return value
    shape, images = image_shape(port, options), []
    for path in value:
        image = read_image(path, scales, shape)
        with blaming(str(path)):
            images.append(fitted(port, image))
    with blaming(f"{port} needs examples of one shape", ValueError):
        return np.stack(images, port.axis or 0)
