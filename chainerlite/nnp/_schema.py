"""The protobuf classes of nnabla's files, built from ``schema.txt``."""

from __future__ import annotations

import functools
import importlib.resources
import re
from typing import Any, TypeAlias

from chainerlite._io.messages import message_classes

Message: TypeAlias = Any

# Our own field of Function. It carries the text of a `*_param` block that the schema lacks.
FOREIGN = "foreign_block"


@functools.cache
def _classes() -> dict[str, Any]:
    text = importlib.resources.files(__package__).joinpath("schema.txt").read_text("ascii")
    text = re.sub(r"(?m)^Function .*(\n .*)*", rf"\g<0> {FOREIGN}:string=536870911", text)
    return message_classes(text, "proto3")


def _root() -> Any:
    return _classes()["NNablaProtoBuf"]


def new_message() -> Message:
    """Returns an empty ``NNablaProtoBuf``, the message that a whole file is."""
    return _root()()


@functools.cache
def parameter_fields() -> dict[str, str]:
    """Maps each function type that has settings to the field of ``Function`` that holds them."""
    function = _root().DESCRIPTOR.file.message_types_by_name["Function"]
    blocks = [field for field in function.fields if field.name.endswith("_param")]
    return {field.message_type.name.removesuffix("Parameter"): field.name for field in blocks}


@functools.cache
def field_names() -> frozenset[str]:
    """Returns the names of all the fields of all the messages."""
    messages = _root().DESCRIPTOR.file.message_types_by_name.values()
    return frozenset(field.name for message in messages for field in message.fields)


def as_dict(message: Message) -> dict[str, Any]:
    """Returns every field of a block of settings. Shapes and lists become tuples."""
    return {field.name: _plain(getattr(message, field.name)) for field in message.DESCRIPTOR.fields}


def _plain(value: Any) -> Any:
    if isinstance(value, int | float | str):
        return value
    return tuple(getattr(value, "dim", ()) if hasattr(value, "DESCRIPTOR") else value)


def assign(message: Message, name: str, value: Any) -> None:
    """Sets a field to a value of the form that `as_dict` gives."""
    if isinstance(value, tuple):
        field = getattr(message, name)
        getattr(field, "dim", field)[:] = value
    else:
        setattr(message, name, value)
