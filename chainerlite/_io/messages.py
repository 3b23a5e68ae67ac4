r"""Builds protobuf's classes from a short description of a file format.

An entry is a message's name and then its fields, each ``name:type``. A ``*`` means repeated. A
field's number follows ``=``, or else is one more than the last. A default stands in parentheses.

>>> message_classes("Pool size:int32 stride:int32=3(1)", "proto2")["Pool"]().stride
1
"""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_FIELD = re.compile(r"(\w+):(\w+)(\*?)(?:=(\d+))?(?:\((\S+)\))?")


def message_classes(description: str, syntax: str) -> dict[str, Any]:
    """Returns them by name, in a pool of their own that can sit beside the format's own library.

    Keep them all, since protobuf before 4.25 crashes once an inner one is collected.
    """
    file = descriptor_pb2.FileDescriptorProto(name="format.proto", syntax=syntax)
    kinds: Any = descriptor_pb2.FieldDescriptorProto
    for title, fields in re.findall(r"^(\w+)(.*(?:\n .*)*)", description, re.MULTILINE):
        message, number = file.message_type.add(name=title), 0
        for name, kind, repeated, given, default in _FIELD.findall(fields):
            number = int(given or number + 1)
            label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if default:
                field.default_value = default
            if kind.islower():
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    messages = pool.FindFileByName(file.name).message_types_by_name
    return {name: message_factory.GetMessageClass(each) for name, each in messages.items()}
