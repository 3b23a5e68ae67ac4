"""Writes small models as nnabla's text, for the tests to load."""

import io
import json

import numpy as np

from chainerlite import nnp
from chainerlite.nnp import _schema
from chainerlite.nnp._files import nntxt


def function(kind, inputs, outputs, name=None, repeat=(), **fields):
    """Returns the text of a function. Names are separated by spaces, or come in a list."""
    inputs, outputs = (
        each.split() if isinstance(each, str) else each for each in (inputs, outputs)
    )
    network = _schema.new_message().network.add()
    message = network.function.add(
        name=name or outputs[0], type=kind, input=inputs, output=outputs, repeat_id=repeat
    )
    for field, value in fields.items():
        _schema.assign(getattr(message, _schema.parameter_fields()[kind]), field, value)
    return nntxt.written(network)


def variable(name, shape, kind="Buffer", more=""):
    dims = " ".join(f"dim: {n}" for n in shape)
    return f'variable {{ name: {quoted(name)} type: "{kind}" shape {{ {dims} }} {more} }}\n'


def quoted(name):
    return json.dumps(name, ensure_ascii=False)


def network(name, buffers, parameters, *functions, batch_size=2):
    """``buffers`` maps names to shapes, and ``parameters`` maps names to arrays."""
    variables = [variable(each, shape) for each, shape in buffers.items()]
    variables += [variable(each, np.shape(a), "Parameter") for each, a in parameters.items()]
    body = "".join([*variables, *functions])
    return f"network {{ name: {quoted(name)} batch_size: {batch_size}\n{body}}}\n"


def executor(name, network_name, inputs, outputs, more=""):
    lines = [f'data_variable {{ variable_name: {quoted(x)} data_name: "x" }}' for x in inputs]
    lines += [f"output_variable {{ variable_name: {quoted(y)} }}" for y in outputs]
    head = f"name: {quoted(name)} network_name: {quoted(network_name)}"
    return f"executor {{ {head} {' '.join(lines)} {more} }}\n"


def load(text, parameters=None, **options):
    archive = nnp.Nnp(text.encode(), options=nnp.Options(**options))
    if parameters:
        archive.add(parameter_bytes(parameters))
    return archive


def parameter_bytes(parameters):
    nnp.save_parameters(buffer := io.BytesIO(), parameters, ".protobuf")
    return buffer.getvalue()
