import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest

from holdgate.proxy.wire import Unreadable, decode_body
from holdgate.proxy.wire.codings import zstd

PLAIN = random.Random(1).randbytes(20_000) + b"a" * 300_000
CODINGS = [
    ("gzip", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=2, lgwin=18)),
    ("zstd", zstd.compress),
]
each_coding = pytest.mark.parametrize(("coding", "compress"), CODINGS)


@each_coding
def test_decodes_up_to_the_cap(coding, compress):
    assert decode_body(compress(PLAIN), coding, len(PLAIN)) == PLAIN
    with pytest.raises(Unreadable, match="larger than"):
        decode_body(compress(PLAIN), coding, len(PLAIN) - 1)


@each_coding
def test_refuses_damage(coding, compress):
    packed = compress(PLAIN)
    for damaged in (packed[:-1], packed[:100], packed + b"trailing", b"not compressed at all"):
        with pytest.raises(Unreadable, match=f"{coding} data"):
            decode_body(damaged, coding, 10**6)


@each_coding
def test_a_bomb_is_not_inflated(coding, compress):
    bomb = compress(bytes(20_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(Unreadable, match="larger than"):
            decode_body(bomb, coding, 100_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("coding", "compress"), [CODINGS[0], CODINGS[-1]])
def test_several_members(coding, compress):
    assert decode_body(compress(PLAIN) + compress(b"") + compress(b"end"), coding, 10**6) == PLAIN + b"end"


def test_header_values():
    assert decode_body(zstd.compress(gzip.compress(PLAIN)), "GZip, identity,zstd", 10**6) == PLAIN
    assert decode_body(PLAIN, "", 10**6) == PLAIN
    assert decode_body(b"", "gzip", 10) == b""
    for header, cause in (("compress", "other than"), ("gzip," * 5, "more than 4"), ("", "larger than")):
        with pytest.raises(Unreadable, match=cause):
            decode_body(PLAIN, header, 10 if not header else 10**6)
