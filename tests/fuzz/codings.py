"""`decode_body` gives what the library's own one-shot function gives, within the cap, or refuses."""

import gzip
import zlib

import brotli

from holdgate.proxy.wire import Unreadable, decode_body
from holdgate.proxy.wire.codings import zstd
from tests.fuzz import samples

WORDS = ["\x1f", "\0\0\0\0"]
CAP = 2000


def inflate(data):
    try:
        return zlib.decompress(data)
    except zlib.error:
        return zlib.decompress(data, -zlib.MAX_WBITS)


CODINGS = [
    ("gzip", lambda plain: gzip.compress(plain, mtime=0), gzip.decompress),
    ("deflate", zlib.compress, inflate),
    ("deflate", lambda plain: zlib.compress(plain, wbits=-zlib.MAX_WBITS), inflate),
    ("br", brotli.compress, brotli.decompress),
    ("zstd", zstd.compress, zstd.decompress),
]


def seeds():
    return [
        bytes([number]) + compress(plain) * members
        for number, (_, compress, _) in enumerate(CODINGS)
        for plain in (samples.ARGUMENTS.encode(), b"", bytes(CAP), bytes(CAP + 1))
        for members in (1, 2)
    ]


def check(data):
    if len(data) < 2:
        return
    name, _, decompress = CODINGS[data[0] % len(CODINGS)]
    try:
        plain = decode_body(data[1:], name, CAP)
    except Unreadable:
        return
    assert len(plain) <= CAP
    assert plain == decompress(data[1:])
