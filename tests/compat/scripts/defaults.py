"""Reports the signatures of some names, and makes calls that leave out all they can.

It runs under nnabla and under ``chainerlite run``, on the pickle that the test has written.
"""

import importlib
import inspect
import json
import pickle
import sys

import nnabla as nn
import nnabla.functions as F
import numpy as np

SIZED_BY_DATA = """bool_gather nonzero onnx_non_max_suppression pack_padded_sequence
    pad_packed_sequence unique""".split()


def signature(module, name):
    found = getattr(importlib.import_module(module), name)
    return [
        [each.name, "required" if each.default is each.empty else each.default]
        for each in inspect.signature(found).parameters.values()
    ]


def result(name, arrays, settings):
    try:
        with nn.auto_forward(name in SIZED_BY_DATA):
            ys = getattr(F, name)(*map(nn.Variable.from_numpy_array, arrays), **settings)
        ys = ys if isinstance(ys, tuple) else (ys,)
        nn.forward_all(ys)
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        return str(error)
    parent = ys[0].parent
    used = parent.arguments if hasattr(parent, "arguments") else parent.step.fields
    return {"settings": used, "outputs": [y.d.tolist() for y in ys]}


with open("asked.pickle", "rb") as file:
    names, calls = pickle.load(file)
calls = [(name, [np.float32(x) for x in xs], settings) for name, xs, settings in calls]
with open(sys.argv[1], "w") as file:
    signatures = {".".join(each): signature(*each) for each in names}
    json.dump([signatures, [result(*each) for each in calls]], file, default=repr)
