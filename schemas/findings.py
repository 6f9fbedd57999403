"""What gets sealed about a request: all that replay needs and an auditor may not see."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.json import Decoder, encode

from holdgate.schemas.calls import Call

FORMAT = 1
_START = b"[%d," % FORMAT


class Findings(NamedTuple):
    calls: Sequence[Call]
    cwd: str = ""


def pack_findings(findings: Findings) -> bytes:
    return encode((FORMAT, findings.calls, findings.cwd))


_read = Decoder(tuple[int, list[Call], str]).decode


def unpack_findings(packed: bytes) -> Findings:
    if not packed.startswith(_START):
        raise ValueError(f"the findings are in a newer format than this release reads ({FORMAT})")
    _, calls, cwd = _read(packed)
    return Findings(calls, cwd)
