"""The fast reader against fastavro, on every stored shape."""

from types import UnionType
from typing import get_args, get_origin

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdgate.schemas.codec import UndecodableError
from holdgate.schemas.commands import COMMANDS, REPLIES
from holdgate.schemas.control import CONTROL, KEYS
from holdgate.schemas.events import EVENTS
from holdgate.schemas.verdicts import Shape


def values_of(annotation):
    if get_origin(annotation) is list:
        return st.lists(values_of(get_args(annotation)[0]), max_size=2)
    if get_origin(annotation) is UnionType:
        return st.one_of(*map(values_of, get_args(annotation)))
    if isinstance(annotation, type) and issubclass(annotation, Shape):
        fields = {name: values_of(field.annotation) for name, field in annotation.model_fields.items()}
        return st.builds(annotation, **fields)
    special = {
        int: st.integers(-(2**63), 2**63 - 1),
        float: st.floats(allow_nan=False),
        str: st.text(max_size=8) | st.sampled_from(["x" * 63, "é" * 32]),
    }
    return special[annotation] if annotation in special else st.from_type(annotation)


@pytest.mark.parametrize("codec", [EVENTS, COMMANDS, REPLIES, CONTROL, KEYS], ids=lambda codec: codec.name)
@settings(max_examples=40)
@given(st.data())
def test_it_reads_what_fastavro_reads_and_refuses_a_cut_payload(codec, data):
    header = data.draw(values_of(codec._header))
    items = data.draw(st.lists(st.one_of(*map(values_of, codec._items.values())), min_size=1, max_size=3))
    payload = codec.encode(header, items)
    assert codec.decode(payload) == codec.resolve(payload) == (header, items)
    for length in range(0, len(payload), 3):
        with pytest.raises(UndecodableError):
            codec.decode(payload[:length])
