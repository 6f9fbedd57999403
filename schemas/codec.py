"""Avro encoding of shapes, with the schema derived from their fields.

A payload is one version byte, then one Avro record: a header and an array of items. Every released
schema is frozen in `avro/`, and older payloads are read through Avro's schema resolution.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING
from functools import cache
from importlib import resources
from io import BytesIO
from types import UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from fastavro import parse_schema, schemaless_reader
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from holdgate.schemas.binary.layout import optional_of
from holdgate.schemas.binary.reading import array_of, reader_of, union_of
from holdgate.schemas.binary.writing import long, writer_of
from holdgate.schemas.shapes import AnyShape, Shape, members_of

Header = TypeVar("Header", bound=Shape)
Item = TypeVar("Item", bound=AnyShape)

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_PRIMITIVES = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes"}


class UndecodableError(Exception):
    """A payload is damaged, or was written by a newer release."""


class NoHeader(Shape):
    pass


class Codec(Generic[Header, Item]):
    def __init__(self, name: str, version: int, header: type[Header], items: Sequence[type[Item]]) -> None:
        """The order of `items` is part of the format: add new ones at the end."""
        self.name = name
        self.version = version
        self._header = header
        self._items = {item.__name__: item for item in items}
        defined: set[str] = set()
        header_schema = _derive(header, defined)
        item_schema = {"type": "array", "items": [_derive(item, defined) for item in items]}
        self.schema = _record(name, {"header": header_schema, "items": item_schema})
        self._schemas = {version: parse_schema(self.schema)}
        self._write_header = writer_of(header)
        self._write_item = {
            item: (long(1) + long(branch), writer_of(item)) for branch, item in enumerate(items)
        }
        self._read_header, self._read_items = reader_of(header), array_of(union_of(items))

    def encode_item(self, item: Item) -> bytes:
        """One item as an array block of its own, so that a batch can be closed by size."""
        count_and_branch, write = self._write_item[type(item)]
        return count_and_branch + write(item)

    def join(self, header: Header, encoded_items: Iterable[bytes]) -> bytes:
        return b"".join([bytes([self.version]), self._write_header(header), *encoded_items, b"\x00"])

    def encode(self, header: Header, items: Iterable[Item]) -> bytes:
        return self.join(header, map(self.encode_item, items))

    def decode(self, payload: bytes) -> tuple[Header, list[Item]]:
        version = int.from_bytes(payload[:1])
        if version > self.version:
            raise UndecodableError(
                f"{self.name} format {version} is newer than this release reads ({self.version}): upgrade"
            )
        try:
            if version < self.version:
                return self.resolve(payload)
            header, at = self._read_header(payload, 1)
            return header, self._read_items(payload, at)[0]
        except Exception as error:  # fastavro raises many kinds on damaged input
            raise UndecodableError(f"damaged {self.name} payload ({type(error).__name__})") from None

    def resolve(self, payload: bytes) -> tuple[Header, list[Item]]:
        """Decodes a payload of any released version, more slowly."""
        record: Any = schemaless_reader(
            BytesIO(payload[1:]),
            self._writer_schema(payload[0]),
            None if payload[0] == self.version else self._schemas[self.version],
            return_record_name=True,
            return_record_name_override=True,
        )
        header, types = self._header.model_validate(record["header"]), self._items
        if len(types) == 1:  # fastavro names the branch only where there is a choice
            (only,) = types.values()
            return header, [_adapter(only).validate_python(value) for value in record["items"]]
        return header, [_adapter(types[name]).validate_python(value) for name, value in record["items"]]

    def _writer_schema(self, version: int) -> Any:
        if version not in self._schemas:
            self._schemas[version] = parse_schema(self.frozen_schema(version))
        return self._schemas[version]

    def frozen_schema(self, version: int) -> Any:
        file = resources.files("holdgate.schemas") / "avro" / f"{self.name}.v{version}.avsc"
        return json.loads(file.read_bytes())


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def _derive(annotation: Any, defined: set[str]) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return "string"  # not an enum, so that adding a value changes no schema
    if origin is list:
        return {"type": "array", "items": _derive(arguments[0], defined)}
    if origin in (Union, UnionType):
        return ["null", _derive(optional_of(annotation), defined)]
    if annotation in _PRIMITIVES:
        return _PRIMITIVES[annotation]
    if annotation.__name__ in defined:
        return annotation.__name__
    defined.add(annotation.__name__)
    members = members_of(annotation)
    schema = _record(annotation.__name__, {each.name: _derive(each.annotation, defined) for each in members})
    for field, member in zip(schema["fields"], members, strict=True):
        if member.default is not MISSING:
            field["default"] = to_jsonable_python(member.default)
    return schema
