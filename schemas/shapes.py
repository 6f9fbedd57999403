"""The two kinds of stored or sent value. The Avro schema of each is derived from its fields."""

import dataclasses
from functools import cache
from typing import Any, NamedTuple, dataclass_transform

from pydantic import BaseModel, ConfigDict

_BYTES_AS_TEXT = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Shape(BaseModel):
    """Checked when it is made."""

    model_config = _BYTES_AS_TEXT | ConfigDict(frozen=True)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(dataclasses.field,))
class PlainShape:
    """For what every call makes several of: a dataclass, whose types and frozenness only mypy checks."""

    __pydantic_config__ = _BYTES_AS_TEXT

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(kw_only=True)(cls)


AnyShape = Shape | PlainShape


class Member(NamedTuple):
    name: str
    annotation: Any
    default: Any
    """`dataclasses.MISSING` where there is none."""


@cache
def members_of(shape: Any) -> list[Member]:
    if issubclass(shape, Shape):
        return [
            Member(
                name,
                field.annotation,
                dataclasses.MISSING if field.is_required() else field.get_default(call_default_factory=True),
            )
            for name, field in shape.model_fields.items()
        ]
    return [
        Member(
            field.name,
            field.type,
            field.default_factory() if callable(field.default_factory) else field.default,
        )
        for field in dataclasses.fields(shape)
    ]
