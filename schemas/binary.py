"""Reads Avro's binary encoding straight into shapes, for payloads of the current version.

Decoding is the largest cost of reading history, and most of an event is an agent and rulings that were
seen before. Unlike fastavro, this can recognise them by their bytes, so equal ones may be one object.
Every type is fixed by the encoding, so only a Literal's value is left to check.
Damaged input raises ValueError, LookupError or struct.error.
"""

import struct
from collections.abc import Callable, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from holdgate.schemas.verdicts import Agent, Ruling

Reader = Callable[[bytes, int], tuple[Any, int]]
"""From a payload and an offset to a value and the offset after it."""

_RECURRING = (Agent, Ruling)
_HEAD_BYTES = 28
_MOST_HEADS = 1024
_MOST_A_HEAD = 8
_LONGEST_REMEMBERED = 512
_TIME_BYTES = 6
_TIMES: dict[bytes, int] = {}
"""Recent numbers of that length. They are times, which the events of a batch share."""

_SET_VALUES, _SET_GIVEN, _SET_EXTRA, _SET_PRIVATE = (
    vars(BaseModel)[slot].__set__
    for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


def branches_of(union: Any) -> list[Any]:
    """Null first, as Avro wants of a null default."""
    return sorted(get_args(union), key=lambda member: member is not NoneType)


def reader_of(annotation: Any) -> Reader:
    origin = get_origin(annotation)
    if origin is Literal:
        return _literal(get_args(annotation))
    if origin is list:
        return array_of(reader_of(get_args(annotation)[0]))
    if origin in (Union, UnionType):
        return union_of(branches_of(annotation))
    if annotation in _RECURRING:
        return _remembering(_shape(annotation))
    return _PRIMITIVES.get(annotation) or _shape(annotation)


def array_of(read_item: Reader) -> Reader:
    def read(data: bytes, at: int) -> tuple[list[Any], int]:
        items = []
        while data[at]:
            count, at = _long(data, at)
            if count < 0:
                raise ValueError("a sized block, which is never written")
            for _ in range(count):
                item, at = read_item(data, at)
                items.append(item)
        return items, at + 1

    return read


def union_of(branches: Sequence[Any]) -> Reader:
    readers = dict(enumerate(map(reader_of, branches)))

    def read(data: bytes, at: int) -> tuple[Any, int]:
        branch, at = _long(data, at)
        return readers[branch](data, at)

    return read


def _shape(model: type[BaseModel]) -> Reader:
    fields = [
        (name, reader_of(field.annotation), get_origin(field.annotation) is list)
        for name, field in model.model_fields.items()
    ]
    given = set(model.model_fields)

    def read(data: bytes, at: int) -> tuple[BaseModel, int]:
        values: dict[str, Any] = {}
        for name, read_field, is_list in fields:
            if read_field is _string and not (length := data[at]) & 0x81:  # most fields: short text
                start = at + 1
                at = start + (length >> 1)
                values[name] = data[start:at].decode() if length else ""
            elif is_list and not data[at]:
                values[name], at = [], at + 1
            else:
                values[name], at = read_field(data, at)
        shape = object.__new__(model)  # as `model_construct` does, without its search for defaults
        _SET_VALUES(shape, values)
        _SET_GIVEN(shape, given)
        _SET_EXTRA(shape, None)
        _SET_PRIVATE(shape, None)
        return shape, at

    return read


def _remembering(read_anew: Reader) -> Reader:
    """An encoding says where it ends, so data that starts with a known one holds that very value."""
    by_head: dict[bytes, list[tuple[bytes, Any]]] = {}

    def read(data: bytes, at: int) -> tuple[Any, int]:
        head = data[at : at + _HEAD_BYTES]
        known = by_head.get(head, [])
        for encoded, value in known:
            if data.startswith(encoded, at):
                return value, at + len(encoded)
        value, end = read_anew(data, at)
        if end - at <= _LONGEST_REMEMBERED and end <= len(data):
            if len(by_head) >= _MOST_HEADS:
                by_head.clear()
            by_head[head] = [(data[at:end], value), *known[: _MOST_A_HEAD - 1]]
        return value, end

    return read


def _literal(words: Sequence[str]) -> Reader:
    known = {word.encode(): word for word in words}

    def read(data: bytes, at: int) -> tuple[str, int]:
        word, at = _bytes(data, at)
        return known[word], at

    return read


def _long(data: bytes, at: int) -> tuple[int, int]:
    value = data[at]
    if value > 0x7F:
        if (time := _TIMES.get(head := data[at : at + _TIME_BYTES])) is not None:
            return time, at + _TIME_BYTES
        value &= 0x7F
        for shift in (7, 14, 21, 28, 35, 42, 49, 56, 63):
            at += 1
            byte = data[at]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        else:
            raise ValueError("a number of over 64 bits")
        if shift == 7 * (_TIME_BYTES - 1):
            if len(_TIMES) >= _MOST_HEADS:
                _TIMES.clear()
            _TIMES[head] = (value >> 1) ^ -(value & 1)
    return (value >> 1) ^ -(value & 1), at + 1


def _bytes(data: bytes, at: int) -> tuple[bytes, int]:
    """A length past the payload's end shows at the next read, since a payload ends with an array."""
    if (length := data[at]) & 0x81:
        length, at = _long(data, at)
        if length < 0:
            raise ValueError("a negative length")
    else:
        length, at = length >> 1, at + 1
    return data[at : at + length], at + length


def _string(data: bytes, at: int) -> tuple[str, int]:
    text, at = _bytes(data, at)
    return text.decode(), at


_PRIMITIVES: dict[Any, Reader] = {
    str: _string,
    bytes: _bytes,
    int: _long,
    bool: lambda data, at: (data[at] != 0, at + 1),
    float: lambda data, at: (struct.unpack_from("<d", data, at)[0], at + 8),
    NoneType: lambda _, at: (None, at),
}
