"""Amazon's event stream: binary frames, each with its length and checksums. botocore decodes them."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from zlib import crc32

from holdgate.proxy.wire.limits import Unreadable

CONTENT_TYPE = b"application/vnd.amazon.eventstream"
MAX_FRAMES = 500_000

_SHORTEST = 16
_TEXT_HEADER = 7


class Frame(NamedTuple):
    raw: bytes
    name: str
    """Its `:event-type`."""
    payload: bytes
    is_error: bool


def is_framed(stream: bytes) -> bool:
    """Whether it starts as a sound frame does, with two lengths and their checksum."""
    return may_be_framed(stream) and stream[8:12] == struct.pack(">I", crc32(stream[:8]))


def may_be_framed(stream: bytes) -> bool:
    """A frame's length is under 32 MiB, and no text starts so."""
    return stream[:1] in (b"\0", b"\1")


def end_of_frame(stream: bytes | bytearray, start: int) -> int:
    """Where the frame that starts there says that it ends, which may be past what has arrived."""
    return start + max(int.from_bytes(stream[start : start + 4]), _SHORTEST)


def frames_in(stream: bytes) -> Iterator[Frame]:
    """Raises Unreadable at one that is corrupt or cut off. boto3 would drop the latter in silence."""
    # It gets one frame at a time, since it copies all that it has after each.
    decoder, start = _decoder_class()(), 0
    for _ in range(MAX_FRAMES):
        if start == len(stream):
            return
        raw = stream[start : end_of_frame(stream, start)]
        decoder.add_data(raw)
        try:
            message = next(decoder)
        except StopIteration:
            raise Unreadable("the stream breaks off in the middle of a binary frame") from None
        except Exception:  # botocore raises many kinds on damaged input
            message = None
        if message is None or message.prelude.payload_length < 0:
            raise Unreadable("the stream has a corrupt binary frame")
        is_error = message.headers.get(":message-type") in ("exception", "error")
        yield Frame(raw, str(message.headers.get(":event-type", "")), message.payload, is_error)
        start += len(raw)
    raise Unreadable(f"the stream has more than {MAX_FRAMES} frames")


def frame(name: str, payload: bytes, kind: str = "event") -> bytes:
    """`kind` is `event` or `exception`. botocore writes no frames."""
    named = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), _TEXT_HEADER, len(value)) + value
        for key, value in zip(named, map(str.encode, named.values()), strict=True)
    )
    lengths = struct.pack(">II", _SHORTEST + len(headers) + len(payload), len(headers))
    checked = lengths + struct.pack(">I", crc32(lengths)) + headers + payload
    return checked + struct.pack(">I", crc32(checked))


@cache
def _decoder_class() -> Any:
    try:
        from botocore.eventstream import EventStreamBuffer
    except ImportError:
        raise Unreadable("reading Bedrock's streams needs botocore: install holdgate[aws]") from None
    return EventStreamBuffer
