"""One tenant of a gate, with a key for each role. A new one for each test lets tests share a gate."""

import secrets
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection

from holdgate.infra.demo.responses import ToolCall
from holdgate.infra.demo.run import POLICY, SCRIPT
from tests.support.provider import CHAT
from tests.support.waiting import eventually, in_background

PAYMENTS = {"inspectors": POLICY["inspectors"]}
(SMALL,), (LARGE,), (FORBIDDEN,) = SCRIPT.values()
EMAIL = ToolCall("send_email", {"to": "bob@example.com", "subject": "hello"})


def policy_of(*rules, **inspector):
    return {"inspectors": [{"name": "test", "rules": list(rules), **inspector}]}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


class Org:
    def __init__(self, gate, policy):
        self.gate = gate
        self.name = f"org-{secrets.token_hex(4)}"
        self.agent = self.new_key("agent", "bot", group="billing")
        if policy is None:
            gate.settle()
        else:
            self.set_policy(policy)

    @cached_property
    def operator(self):
        return self.new_key("operator", "olga")

    @cached_property
    def auditor(self):
        return self.new_key("auditor", "audrey")

    @cached_property
    def admin(self):
        return self.new_key("admin", "adam")

    def new_key(self, role, name, **fields):
        return self.gate.new_key(role, self.name, name, **fields)["key"]

    def set_policy(self, document, **scope):
        written = self.gate.api("PUT", "/policy", params={"org": self.name, **scope}, json=document)
        assert written.is_success, written.text
        self.gate.settle()
        return written.json()["version"]

    def request(self, script, shape=CHAT, headers=None):
        """The agent's request for a scripted reply, not yet sent."""
        return self.gate.http.build_request(
            "POST",
            self.gate.proxy_url + shape.path,
            json=shape.request(script.token),
            headers=bearer(self.agent) if headers is None else headers,
        )

    def send(self, reply, shape=CHAT, headers=None):
        """What the agent gets when the provider answers with `reply`."""
        return self.gate.http.send(self.request(self.gate.provider.script(reply), shape, headers))

    @contextmanager
    def waiting_for(self, script, headers=None):
        """The agent sends its request, reads nothing, and hangs up at the end of the block."""
        request = self.request(script, headers=headers)
        with closing(HTTPConnection(request.url.host, request.url.port)) as connection:
            connection.request("POST", request.url.path, request.content, dict(request.headers))
            yield

    def call(self, *calls, key=None):
        """What the agent gets when the model makes these calls."""
        return self.send(CHAT.reply(*calls), headers=bearer(key or self.agent))

    def hold(self, send=None):
        """Sends a request that must be held (the large transfer); gives its approval and future answer."""
        known = {approval["id"] for approval in self.approvals()}
        answer = in_background(send or (lambda: self.call(LARGE)))

        def registered():
            answered = answer.done()
            new = [approval for approval in self.approvals() if approval["id"] not in known]
            assert new or not answered, f"not held: {answer.result()} {answer.result().text}"
            return new

        (approval,) = eventually(registered, "an approval")
        return approval, answer

    def approvals(self, **filters):
        return self.gate.api("GET", "/approvals", self.operator, params=filters, expect=200).json()["items"]

    def audit(self, count, **filters):
        """The audit's items, once there are that many."""

        def reached():
            page = self.gate.api("GET", "/audit", self.auditor, params=filters)
            return page.is_success and len(page.json()["items"]) >= count and page.json()["items"]

        return eventually(reached, f"{count} audit rows")

    def pending(self, count):
        def reached():
            approvals = self.approvals(status="pending")
            return len(approvals) == count and approvals

        return eventually(reached, f"{count} pending approvals")

    def status(self, approval):
        return self.gate.api("GET", f"/approvals/{approval['id']}", self.operator, expect=200).json()[
            "status"
        ]

    def decide(self, approval, decision, expect=200, token=None, **body):
        path = f"/approvals/{approval['id']}/{decision}"
        return self.gate.api("POST", path, token or self.operator, expect, json=body or None)
