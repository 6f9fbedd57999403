"""Who is buffered, and who is not."""

import threading
import time

import pytest

from tests.support.org import FORBIDDEN, LARGE, PAYMENTS, SMALL, bearer
from tests.support.problems import assert_refused
from tests.support.provider import Reply, Shape
from tests.support.streaming import assert_streams_through

SHADOW = {**PAYMENTS["inspectors"][0], "mode": "shadow"}


def test_an_ungoverned_agent_gets_bytes_as_they_arrive(gate, shape):
    org = gate.new_org()
    assert_streams_through(org, shape)
    assert org.approvals() == []


def test_an_ungoverned_agent_has_no_cap_and_any_route(gate):
    org = gate.new_org()
    script = gate.provider.script(Reply(b"x" * (2 << 20)))
    headers = {"x-holdgate-key": org.agent, **bearer("its-own-dummy-key")}
    answer = gate.http.get(f"{gate.proxy_url}/v1/files/{script.token}/content?a=b%20c", headers=headers)
    assert answer.content == script.reply.body
    assert script.requests[0].path == f"/v1/files/{script.token}/content?a=b%20c"


def test_a_policy_wholly_in_shadow_streams_and_refuses_nothing(gate, shape):
    org = gate.new_org({"inspectors": [SHADOW]})
    assert_streams_through(org, shape)
    assert org.call(LARGE).status_code == 200
    assert org.approvals() == []


def test_a_shadow_inspector_beside_an_enforced_one_changes_nothing(gate):
    enforced = {"name": "strict", "rules": [{"tool": "transfer_usd", "verdict": "reject", "summary": "no"}]}
    org = gate.new_org({"inspectors": [SHADOW, enforced]})
    assert org.call(FORBIDDEN).status_code == 200
    assert_refused(org.call(SMALL), 403, "no")


@pytest.mark.parametrize("wire", ["anthropic", "chat", "responses"])
def test_a_governed_agent_gets_no_byte_before_the_last_has_arrived(gate, org, wire):
    shape, finished = Shape(wire, True), threading.Event()
    reply = shape.reply(SMALL, between_chunks=lambda: (time.sleep(0.15), finished.set()))
    reply.cuts = [len(reply.body) - 1]
    request = org.request(gate.provider.script(reply), shape)
    response = gate.http.send(request, stream=True)
    assert finished.is_set()
    assert response.read() == reply.body
