"""Bytes to shapes. Equal agents and rulings may come out as one object.

Every type is fixed by the encoding, so only a Literal's value is left to check.
Damaged input raises ValueError, LookupError or struct.error.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from holdgate.schemas.binary.layout import (
    LONGEST_REMEMBERED,
    MOST_REMEMBERED,
    RECURRING,
    optional_of,
    unrolled,
)
from holdgate.schemas.binary.writing import writer_of
from holdgate.schemas.shapes import Shape, members_of

Reader = Callable[[bytes, int], tuple[Any, int]]
"""From a payload and an offset to a value and the offset after it."""

_HEAD_BYTES = 28
_MOST_A_HEAD = 8
_TIME_BYTES = 6
_TIMES: dict[bytes, int] = {}
"""Recent numbers of that length. They are times, which the events of a batch share."""

# Most fields are short, and need no call: their first byte is their whole length, or their value.
_SHORT: dict[Any, tuple[str, ...]] = {
    str: (
        "if not first: {0} = ''; at += 1",
        "elif not first & 0x81: start = at + 1; at = start + (first >> 1); {0} = data[start:at].decode()",
    ),
    bytes: (
        "if not first & 0x81: start = at + 1; at = start + (first >> 1); {0} = data[start:at]",
        "elif not first & 1 and (second := data[at + 1]) < 0x80:"
        " start = at + 2; at = start + (second << 6 | first >> 1 & 0x3F); {0} = data[start:at]",
    ),
    Literal: ("if ({0} := words{0}.get(data[at : (end := at + 1 + (first >> 1))])) is not None: at = end",),
    int: (
        "if not first & 0x81: {0} = first >> 1; at += 1",
        f"elif {{0}} := times.get(data[at : at + {_TIME_BYTES}]): at += {_TIME_BYTES}",
    ),
    bool: ("if not first: {0} = False; at += 1",),
    list: ("if not first: {0} = []; at += 1",),
}


def reader_of(annotation: Any) -> Reader:
    origin = get_origin(annotation)
    if origin is Literal:
        return _literal(get_args(annotation))
    if origin is list:
        return array_of(reader_of(get_args(annotation)[0]))
    if origin in (Union, UnionType):
        return union_of((NoneType, optional_of(annotation)))
    return _PRIMITIVES.get(annotation) or _shape(annotation)


def array_of(read_item: Reader) -> Reader:
    def read(data: bytes, at: int) -> tuple[list[Any], int]:
        items = []
        while data[at]:
            if data[at] == 2:  # a block of one
                item, at = read_item(data, at + 1)
                items.append(item)
                continue
            count, at = _long(data, at)
            if count < 0:
                raise ValueError("a sized block, which is never written")
            for _ in range(count):
                item, at = read_item(data, at)
                items.append(item)
        return items, at + 1

    return read


def union_of(branches: Sequence[Any]) -> Reader:
    """Of at most 64, so that the branch is one byte."""
    readers = {2 * number: reader_of(branch) for number, branch in enumerate(branches)}
    return lambda data, at: readers[data[at]](data, at + 1)


@cache
def _shape(shape: type) -> Reader:
    names: dict[str, Any] = {"shape": shape, "times": _TIMES}
    lines, given = [], []
    for name, annotation, _ in members_of(shape):
        names[f"read_{name}"] = reader_of(annotation)
        if get_origin(annotation) is Literal:
            names[f"words_{name}"] = {writer_of(str)(word): word for word in get_args(annotation)}
        read = f"_{name}, at = read_{name}(data, at)"
        if short := _SHORT.get(get_origin(annotation) or annotation):
            lines += ["first = data[at]", *(line.format(f"_{name}") for line in short), f"else: {read}"]
        else:
            lines.append(read)
        given.append(name)
    if issubclass(shape, Shape):
        lines.append(f"made = shape({', '.join(f'{name}=_{name}' for name in given)})")
    else:
        names["new"] = object.__new__
        lines += ["made = new(shape)", *(f"made.{name} = _{name}" for name in given)]
    reader: Reader = unrolled("data, at", [*lines, "return made, at"], names)
    return _remembering(reader) if shape in RECURRING else reader


def _remembering(read_anew: Reader) -> Reader:
    """An encoding says where it ends, so data that starts with a known one holds that very value."""
    by_head: dict[bytes, tuple[tuple[bytes, Any], ...]] = {}

    def read(data: bytes, at: int) -> tuple[Any, int]:
        head = data[at : at + _HEAD_BYTES]
        known = by_head.get(head, ())
        for encoded, value in known:
            if data.startswith(encoded, at):
                return value, at + len(encoded)
        value, end = read_anew(data, at)
        if end - at <= LONGEST_REMEMBERED and end <= len(data):
            if len(by_head) >= MOST_REMEMBERED:
                by_head.clear()
            by_head[head] = ((data[at:end], value), *known[: _MOST_A_HEAD - 1])
        return value, end

    return read


def _literal(words: Sequence[str]) -> Reader:
    known = {word.encode(): word for word in words}

    def read(data: bytes, at: int) -> tuple[str, int]:
        word, at = _bytes(data, at)
        return known[word], at

    return read


def _long(data: bytes, at: int) -> tuple[int, int]:
    start, value, shift = at, 0, 0
    while (byte := data[at]) > 0x7F:
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if shift > 63:
            raise ValueError("a number of over 64 bits")
    value |= byte << shift
    number = (value >> 1) ^ -(value & 1)
    if at + 1 - start == _TIME_BYTES:
        if len(_TIMES) >= MOST_REMEMBERED:
            _TIMES.clear()
        _TIMES[data[start : at + 1]] = number
    return number, at + 1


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
