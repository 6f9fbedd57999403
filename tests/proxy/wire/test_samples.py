"""Recorded responses, and small bodies that the SDKs are known to read oddly."""

import gzip
import json
from pathlib import Path

import pytest

from holdgate.proxy.wire import decode_body, describe, find_calls

QUIRKS = Path(__file__).parent / "quirks"
RECORDINGS = Path(__file__).resolve().parents[4] / "shared" / "cases" / "recordings"

FIVE, LARGE = '{"customer": "acme", "amount": 5}', '{"customer": "acme", "amount": 5000}'
AMBIGUOUS = {
    "chat_repeated_index.sse": [
        [("transfer_usd", FIVE), ("transfer_usd", FIVE + LARGE), ("transfer_usdtransfer_usd", FIVE + LARGE)],
        [("transfer_usd", LARGE)],
    ],
    "chat_name_split.sse": [[("transfer_usd", LARGE), ("transfer", LARGE), ("_usd", LARGE)]],
    "chat_name_repeated.sse": [[("transfer_usd", LARGE), ("transfer_usdtransfer_usd", LARGE)]],
    "anthropic_truncated_input.sse": [[("transfer_usd", '{"amount": 5000, "customer": "ac')]],
    "responses_concatenated_arguments.json": [[("transfer_usd", FIVE + LARGE)]],
    "responses_duplicate_key.json": [[("transfer_usd", '{"customer": "acme", "amount": 5, "amount": 5000}')]],
}


def cases(folder):
    return [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]


@pytest.mark.skipif(not RECORDINGS.is_dir(), reason="the recordings are not part of the repository")
@pytest.mark.parametrize(("name", "count"), [("recordings", 113), ("recordings-gemini-bedrock", 54)])
def test_recordings_give_their_calls_with_one_reading_each(name, count):
    folder = RECORDINGS.with_name(name)
    recorded = cases(folder)
    assert len(recorded) >= count
    for case in recorded:
        findings = find_calls(
            (folder / case["file"]).read_bytes(), case["format"], error_status="none_error_4" in case["file"]
        )
        described = describe(findings.calls)
        if "parallel_wrapper" in case["file"]:
            names = [reading["name"] for reading in described[0].pop("readings")]
            assert names == ["parallel", "weather", "cityAttractions"]
        expected = [{key: call[key] for key in call if key != "type"} for call in case["calls"]]
        assert described == expected, case["file"]
        assert findings.streamed == case["file"].endswith((".sse", ".bin"))


@pytest.mark.parametrize("case", cases(QUIRKS), ids=lambda case: case["file"])
def test_quirk(case):
    body = (QUIRKS / case["file"]).read_bytes()
    if "content_encoding" in case:
        body = decode_body(gzip.compress(body), case["content_encoding"], len(body))
    calls = find_calls(body, case["format"]).calls
    if case.get("ambiguous"):
        assert [[reading[:2] for reading in call.readings] for call in calls] == AMBIGUOUS[case["file"]]
    else:
        assert describe(calls) == case["calls"]
