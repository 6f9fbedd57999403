"""The three detectors, and redaction of what they find."""

import json
from contextlib import suppress

from holdgate.engine.masking import MASK
from holdgate.proxy.wire import Unreadable, describe, find_calls, redact
from holdgate.schemas.findings import Findings, pack_findings, unpack_findings
from holdgate.schemas.verdicts import Redaction
from tests.fuzz import samples

WORDS = samples.WIRE_WORDS
seeds = samples.responses


def check(data):
    wire_format = samples.FORMATS[len(data) % 3]
    try:
        calls = find_calls(data, wire_format).calls
    except Unreadable as error:
        assert samples.MARKER.encode() not in str(error).encode()
        return
    assert all(call.readings and len(set(call.readings)) == len(call.readings) for call in calls)
    assert unpack_findings(pack_findings(Findings(calls))).calls == calls
    json.dumps(describe(calls), allow_nan=False, ensure_ascii=False).encode()
    for paths in (["amount", "payee.card"], []) if calls else ():
        with suppress(Unreadable):
            redacted = redact(
                data, wire_format, [Redaction(call=at, paths=paths) for at in range(len(calls))]
            )
            left = find_calls(redacted, wire_format).calls
            assert len(left) == (len(calls) if paths else 0)
            for call in left:
                assert_masked(call.readings[0].arguments)


def assert_masked(text):
    arguments = json.loads(text or "{}", parse_int=str)
    if isinstance(arguments, dict):
        payee = arguments.get("payee")
        assert arguments.get("amount", MASK) == MASK
        assert not isinstance(payee, dict) or payee.get("card", MASK) == MASK
