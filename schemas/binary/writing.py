"""Shapes to bytes. A value that its field cannot hold raises, so that nothing unreadable is ever stored."""

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from holdgate.schemas.binary.layout import (
    LONGEST_REMEMBERED,
    MOST_REMEMBERED,
    RECURRING,
    optional_of,
    unrolled,
)
from holdgate.schemas.shapes import members_of

Writer = Callable[[Any], bytes]


def writer_of(annotation: Any) -> Writer:
    origin = get_origin(annotation)
    if origin is Literal:
        return {word: _string(word) for word in get_args(annotation)}.__getitem__
    if origin is list:
        return _array(writer_of(get_args(annotation)[0]))
    if origin in (Union, UnionType):
        write = writer_of(optional_of(annotation))
        return lambda value: b"\x00" if value is None else b"\x02" + write(value)
    return _PRIMITIVES.get(annotation) or _shape(annotation)


@cache
def _shape(shape: type) -> Writer:
    names: dict[str, Any] = {"long": long}
    lines, parts = [], []
    for name, annotation, _ in members_of(shape):
        if annotation in (str, bytes):
            lines.append(f"_{name} = shape.{name}{'.encode()' if annotation is str else ''}")
            parts.append(f"long(len(_{name})), _{name}")
        else:
            names[f"write_{name}"] = writer_of(annotation)
            if_empty = f" if shape.{name} else b'\\0'" if get_origin(annotation) is list else ""
            parts.append(f"write_{name}(shape.{name}){if_empty}")
    write: Writer = unrolled("shape", [*lines, f"return b''.join([{', '.join(parts)}])"], names)
    return _remembering(write) if shape in RECURRING else write


def _remembering(write_anew: Writer) -> Writer:
    by_id: dict[int, tuple[bytes, Any]] = {}  # each value is kept, so that no other can get its id

    def write(value: Any) -> bytes:
        if known := by_id.get(id(value)):
            return known[0]
        encoded = write_anew(value)
        if len(encoded) <= LONGEST_REMEMBERED:
            if len(by_id) >= MOST_REMEMBERED:
                by_id.clear()
            by_id[id(value)] = (encoded, value)
        return encoded

    return write


def _array(write_item: Writer) -> Writer:
    return lambda items: b"".join([long(len(items)), *map(write_item, items), b"\x00"]) if items else b"\x00"


@lru_cache(MOST_REMEMBERED)
def long(number: int) -> bytes:
    if not -(2**63) <= number < 2**63:
        raise ValueError("a number of over 64 bits")
    rest, encoded = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def _bytes(data: bytes) -> bytes:
    return long(len(data)) + data


def _string(text: str) -> bytes:
    return _bytes(text.encode())


_PRIMITIVES: dict[Any, Writer] = {
    str: _string,
    bytes: _bytes,
    int: long,
    bool: (b"\x00", b"\x01").__getitem__,
    float: struct.Struct("<d").pack,
}
