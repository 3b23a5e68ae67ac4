"""Brings examples that were read from files into the shape of a Predictor's input."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from chainerlite.inference._ports import Port
from chainerlite.nnp._data.example_files import Files, fitted
from chainerlite.nnp._data.forms import Form
from chainerlite.nnp._errors import blaming


def fitted_to(port: Port, x: np.ndarray) -> np.ndarray:
    with blaming(f"an example of {port}"):
        return fitted(x, port.example_shape) if port.declared else x


def with_files_read(port: Port, value: Any, files: Files, form: Form) -> Any:
    """Turns a list of paths into a batch of what they hold, and returns anything else as it is.

    Text is not taken for a path, since it may come from a request to a server.
    """
    if not (isinstance(value, list | tuple) and value):
        return value
    if not all(isinstance(each, os.PathLike) for each in value):
        return value
    examples = []
    for path in value:
        x = files.read(path, form)
        with blaming(path):
            examples.append(fitted_to(port, x))
    with blaming(f"{port} needs examples of one shape", ValueError):
        return np.stack(examples, port.axis or 0)
