"""What gets sealed about a request: all that replay needs and an auditor may not see."""

from collections.abc import Sequence
from typing import NamedTuple

import jiter
from pydantic_core import to_json

from holdgate.schemas.calls import Call, Reading

FORMAT = 1


class Findings(NamedTuple):
    calls: Sequence[Call]
    cwd: str = ""


def pack_findings(findings: Findings) -> bytes:
    return to_json((FORMAT, findings.calls, findings.cwd))


def unpack_findings(packed: bytes) -> Findings:
    version, calls, cwd = jiter.from_json(packed)
    if version != FORMAT:
        raise ValueError(f"findings format {version} is newer than this release reads")
    return Findings(
        [Call(tuple([Reading(*r) for r in readings]), by, namespace) for readings, by, namespace in calls],
        cwd,
    )
