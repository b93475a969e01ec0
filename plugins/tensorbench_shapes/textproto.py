"""This module parses protobuf's text format, with message types that are built without protoc."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

__all__ = ["Message", "Schema", "enum_name"]

Message: TypeAlias = Any

MAX_BACKSLASHES = 10**6
"""protobuf's tokenizer takes hundreds of bytes for each escape in a string, so they are limited."""

MAX_CAUSE_CHARACTERS = 200
"""An error from protobuf may quote a whole token, so it is cut to about two lines."""


@dataclass
class Schema:
    """A schema holds message types and enums, as a `.proto` file does."""

    messages: Mapping[str, str]
    """These are each message's fields, written as `name:type` with spaces between them.

    After a type, `[]` marks a list, `?` a field whose presence matters even at zero, and `|` one of
    the alternatives of a oneof that is called `choice`.
    """

    enums: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """These are each enum's values, in the order of their numbers."""

    def parse(self, message_type: str, text: str) -> Message:
        """Return the message that the text spells, or raise ValueError with the line and cause."""
        from google.protobuf import message_factory, text_format

        if text.count("\\") > MAX_BACKSLASHES:
            raise ValueError(f"it has more than {MAX_BACKSLASHES} backslashes")
        message = message_factory.GetMessageClass(self._pool.FindMessageTypeByName(message_type))()
        try:
            return text_format.Parse(text, message)
        except text_format.ParseError as error:
            # The library starts with the place, and may quote the whole line before the cause.
            cause = re.sub(r"^\d+:\d+ : ('.*': )?", "", str(error), flags=re.DOTALL)
            place = f"line {error.GetLine()}: " if error.GetLine() else ""
            raise ValueError(place + " ".join(cause.split())[:MAX_CAUSE_CHARACTERS]) from None

    @cached_property
    def _pool(self) -> Any:
        from google.protobuf import descriptor_pb2, descriptor_pool

        file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto3")
        for name, values in self.enums.items():
            enum = file.enum_type.add(name=name)
            for number, value in enumerate(values):
                enum.value.add(name=value, number=number)
        for name, fields in self.messages.items():
            self._add_fields(file.message_type.add(name=name), fields)
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        return pool

    def _add_fields(self, message: Message, fields: str) -> None:
        if "|" in fields:
            message.oneof_decl.add(name="choice")
        for number, (name, kind, mark) in enumerate(re.findall(r"(\w+):(\w+)(\S*)", fields), 1):
            added = message.field.add(name=name, number=number)
            added.label = added.LABEL_REPEATED if mark == "[]" else added.LABEL_OPTIONAL
            if kind in self.enums or kind in self.messages:
                added.type = added.TYPE_ENUM if kind in self.enums else added.TYPE_MESSAGE
                added.type_name = f".{kind}"
            else:
                added.type = getattr(added, f"TYPE_{kind.upper()}")
            if mark == "|":
                added.oneof_index = 0
            elif mark == "?":  # proto3 keeps a field's presence if it is alone in a oneof.
                added.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"has_{name}")


def enum_name(message: Message, field_name: str) -> str:
    """Return the name of an enum field's value, or raise ValueError if the enum lacks it."""
    values = message.DESCRIPTOR.fields_by_name[field_name].enum_type.values_by_number
    number = getattr(message, field_name)
    if number not in values:
        raise ValueError(f"{field_name} cannot be {number}")
    return str(values[number].name)
