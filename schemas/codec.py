"""Avro encoding of shapes, with the schema derived from their pydantic fields.

A payload is one version byte, then one Avro record: a header and an array of items. Every released
schema is frozen in `avro/`, and older payloads are read through Avro's schema resolution.
"""

import json
from collections.abc import Iterable, Sequence
from importlib import resources
from io import BytesIO
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from fastavro import parse_schema, schemaless_reader
from fastavro._write import write_data  # type: ignore[attr-defined]  # `schemaless_writer` adds 14 µs a call
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from holdgate.schemas.binary import array_of, branches_of, reader_of, union_of
from holdgate.schemas.verdicts import Shape

Header = TypeVar("Header", bound=Shape)
Item = TypeVar("Item", bound=Shape)

_PRIMITIVES = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes", NoneType: "null"}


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
        self._header_schema = parse_schema(_derive(header, set()))
        # Each starts with a count of one and its branch of the union, which are both zigzag numbers.
        self._item_schemas: dict[type[Item], tuple[bytes, Any]] = {
            item: (bytes([2, 2 * branch]), parse_schema(_derive(item, set())))
            for branch, item in enumerate(items)
        }
        self._read_header, self._read_items = reader_of(header), array_of(union_of(items))

    def encode_item(self, item: Item) -> bytes:
        """One item as an array block of its own, so that a batch can be closed by size."""
        return _written(item, *self._item_schemas[type(item)])

    def join(self, header: Header, encoded_items: Iterable[bytes]) -> bytes:
        return b"".join(
            [_written(header, bytes([self.version]), self._header_schema), *encoded_items, b"\x00"]
        )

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
            return header, [only.model_validate(value) for value in record["items"]]
        return header, [types[name].model_validate(value) for name, value in record["items"]]

    def _writer_schema(self, version: int) -> Any:
        if version not in self._schemas:
            self._schemas[version] = parse_schema(self.frozen_schema(version))
        return self._schemas[version]

    def frozen_schema(self, version: int) -> Any:
        file = resources.files("holdgate.schemas") / "avro" / f"{self.name}.v{version}.avsc"
        return json.loads(file.read_bytes())


def _written(shape: Shape, prefix: bytes, schema: Any) -> bytes:
    out = bytearray(prefix)
    write_data(out, shape.__pydantic_serializer__.to_python(shape), schema, schema["__named_schemas"], "", {})
    return bytes(out)


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def _derive(annotation: Any, defined: set[str]) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return "string"  # not an enum, so that adding a value changes no schema
    if origin is list:
        return {"type": "array", "items": _derive(arguments[0], defined)}
    if origin in (Union, UnionType):
        return [_derive(member, defined) for member in branches_of(annotation)]
    if annotation in _PRIMITIVES:
        return _PRIMITIVES[annotation]
    model: type[BaseModel] = annotation
    if model.__name__ in defined:
        return model.__name__
    defined.add(model.__name__)
    fields = model.model_fields
    schema = _record(model.__name__, {name: _derive(f.annotation, defined) for name, f in fields.items()})
    for avro_field, field in zip(schema["fields"], fields.values(), strict=True):
        if not field.is_required():
            avro_field["default"] = to_jsonable_python(field.get_default(call_default_factory=True))
    return schema
