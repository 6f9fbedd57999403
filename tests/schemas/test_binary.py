"""The fast reader and writer against fastavro, on every stored shape."""

from io import BytesIO
from types import UnionType
from typing import get_args, get_origin

import pytest
from fastavro import schemaless_writer
from hypothesis import given, settings
from hypothesis import strategies as st

from holdgate.schemas.codec import UndecodableError
from holdgate.schemas.commands import COMMANDS, REPLIES, Reply
from holdgate.schemas.control import CONTROL, KEYS
from holdgate.schemas.events import EVENTS
from holdgate.schemas.shapes import AnyShape, members_of


def values_of(annotation):
    if get_origin(annotation) is list:
        return st.lists(values_of(get_args(annotation)[0]), max_size=2)
    if get_origin(annotation) is UnionType:
        return st.one_of(*map(values_of, get_args(annotation)))
    if isinstance(annotation, type) and issubclass(annotation, AnyShape):
        fields = {each.name: values_of(each.annotation) for each in members_of(annotation)}
        return st.builds(annotation, **fields)
    special = {
        int: st.integers(-(2**63), 2**63 - 1),
        float: st.floats(allow_nan=False),
        str: st.text(max_size=8) | st.sampled_from(["x" * 63, "é" * 32]),
    }
    return special[annotation] if annotation in special else st.from_type(annotation)


def as_plain(value):
    if isinstance(value, AnyShape):
        return {name: as_plain(each) for name, each in vars(value).items()}
    return list(map(as_plain, value)) if isinstance(value, list) else value


@pytest.mark.parametrize(
    "wrong", [{"status": "fine"}, {"deadline": 2**63}, {"detail": "\ud800"}, {"note": "text"}]
)
def test_a_value_that_could_not_be_read_back_is_not_written(wrong):
    with pytest.raises((KeyError, ValueError, TypeError)):
        REPLIES.encode_item(Reply(**{"id": "a", "status": "done"} | wrong))


@pytest.mark.parametrize("codec", [EVENTS, COMMANDS, REPLIES, CONTROL, KEYS], ids=lambda codec: codec.name)
@settings(max_examples=40)
@given(st.data())
def test_it_reads_and_writes_as_fastavro_does_and_refuses_a_cut_payload(codec, data):
    header = data.draw(values_of(codec._header))
    items = data.draw(st.lists(st.one_of(*map(values_of, codec._items.values())), min_size=1, max_size=3))
    payload = codec.encode(header, items)
    assert codec.decode(payload) == codec.resolve(payload) == (header, items)
    written = BytesIO()
    plain = {"header": as_plain(header), "items": [(type(items[0]).__name__, as_plain(items[0]))]}
    schemaless_writer(written, codec.schema, plain)
    assert codec.encode(header, items[:1])[1:] == written.getvalue()
    for length in range(0, len(payload), 3):
        with pytest.raises(UndecodableError):
            codec.decode(payload[:length])
