"""Recorded responses and hand-made quirks, through the whole path."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.org import policy_of
from tests.support.problems import assert_refused
from tests.support.provider import Reply, Shape

QUIRKS = Path(__file__).parents[1] / "proxy" / "wire" / "quirks"
RECORDINGS = Path(__file__).parents[3] / "shared" / "cases" / "recordings"


def samples(folder):
    for line in (folder / "expected.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        shape = Shape(case["format"], case["file"].endswith(".sse"))
        reply = Reply((folder / case["file"]).read_bytes(), stream=shape.stream)
        if case.get("content_encoding"):
            reply.body, reply.headers = gzip.compress(reply.body), {"content-encoding": "gzip"}
        yield case, shape, reply


def test_every_quirk_is_caught_by_the_threshold(gate):
    org = gate.new_org(policy_of({"tool": "transfer_usd", "arg_gt": {"amount": 1000}, "verdict": "reject"}))
    statuses = {case["file"]: org.send(reply, shape).status_code for case, shape, reply in samples(QUIRKS)}
    assert statuses and statuses == dict.fromkeys(statuses, 403)


@pytest.mark.skipif(not RECORDINGS.exists(), reason="the recordings are not part of the project")
def test_recordings_pass_unchanged_under_an_allow_and_only_those_with_calls_can_be_rejected(gate):
    lenient, strict = gate.new_org(policy_of()), gate.new_org(policy_of(default="reject"))
    for case, shape, reply in samples(RECORDINGS):
        answer = lenient.send(reply, shape)
        assert (answer.status_code, answer.content) == (200, reply.body), case["file"]
        if case["calls"]:
            assert_refused(strict.send(reply, shape), 403)
        else:
            assert strict.send(reply, shape).content == reply.body, case["file"]
