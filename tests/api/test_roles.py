"""Every route, against every role, no key and another org."""

import re
from typing import NamedTuple
from unittest.mock import Mock

import pytest

from holdgate.api.app import build_api
from holdgate.infra.server.api_config import api_config
from holdgate.infra.settings import Settings
from tests.support.org import LARGE, PAYMENTS, bearer
from tests.support.problems import assert_problem

PLATFORM = {"platform-admin"}
ADMINS = {"admin"} | PLATFORM
OPERATORS = {"operator"} | ADMINS
AUDITORS = {"auditor"} | ADMINS
PEOPLE = OPERATORS | AUDITORS
AGENTS = {"agent", "admin"}
EVERYONE = PEOPLE | AGENTS

CALL = {"tool": LARGE.name, "arguments": LARGE.arguments}
RULE = {"tool": "ping", "verdict": "escalate"}
MCP_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ping"}}
MCP_REPORT = {"receipt": "", "ending": "result", "duration_ms": 1}
SLACK = {"bot_token": "dummy", "signing_secret": "dummy", "channel": "C1", "team": "T1"}


def webhook(org):
    return {"url": org.gate.provider.url}


def upstream(org):
    return {"name": "own", "kind": "openai", "url": org.gate.provider.url}


def mcp_server(org):
    return {"name": "own", "url": org.gate.provider.url}


class Route(NamedTuple):
    roles: set[str]
    body: object = None
    statuses: tuple[int, ...] = (200,)
    """For those roles. The first of them may have decided or removed what the others then ask for."""
    names_org: bool = True
    """False where the route is about the caller alone, or about no org at all."""


ROUTES = {
    "GET /me": Route(EVERYONE, names_org=False),
    "POST /sign-in-links": Route(PEOPLE, None, (201,), names_org=False),
    "GET /approvals": Route(OPERATORS),
    "GET /approvals/stream": Route(OPERATORS),
    "GET /approvals/{approval_id}": Route(OPERATORS),
    "POST /approvals/{approval_id}/approve": Route(OPERATORS, None, (200, 409)),
    "POST /approvals/{approval_id}/deny": Route(OPERATORS, None, (200, 409)),
    "GET /limits": Route(OPERATORS),
    "GET /grants": Route(OPERATORS),
    "DELETE /grants/{grant_id}": Route(OPERATORS),
    "POST /check": Route(AGENTS, CALL, names_org=False),
    "GET /check/{check_id}": Route(AGENTS, None, (200, 404)),
    "POST /check/{check_id}/abandon": Route(AGENTS, None, (409, 404)),
    "POST /check/{check_id}/outcome": Route(AGENTS, {"outcome": "denied"}, (200, 404)),
    "POST /rule-requests": Route(AGENTS, RULE, names_org=False),
    "GET /judge": Route(PEOPLE),
    "PUT /judge": Route(ADMINS, {"mode": "off"}),
    "PUT /judge/kill-switch": Route(PLATFORM, {"on": False}, names_org=False),
    "GET /upgrade": Route(PLATFORM, names_org=False),
    "POST /upgrade": Route(PLATFORM, names_org=False),
    "GET /judge/stats": Route(PEOPLE),
    "POST /judge/preview": Route(EVERYONE, CALL, names_org=False),
    "GET /audit": Route(AUDITORS),
    "GET /audit/stats": Route(AUDITORS),
    "GET /audit/values": Route(AUDITORS),
    "GET /audit/export": Route(AUDITORS),
    "GET /audit/public-key": Route(AUDITORS, names_org=False),
    "POST /audit/rebuild": Route(PLATFORM, names_org=False),
    "GET /orgs": Route(ADMINS),
    "POST /orgs": Route(PLATFORM, lambda org: {"name": f"{org.name}-2"}, (201,), names_org=False),
    "GET /team": Route(ADMINS),
    "GET /keys": Route(ADMINS),
    "POST /keys": Route(ADMINS, {"role": "agent", "name": "new"}, (201,)),
    "POST /keys/{key_id}/expire": Route(ADMINS, {"expires": "1h"}, (200, 409)),
    "DELETE /keys/{key_id}": Route(ADMINS),
    "GET /policy": Route(OPERATORS),
    "PUT /policy": Route(ADMINS, PAYMENTS),
    "DELETE /policy": Route(ADMINS, None, (200, 404)),
    "GET /policy/history": Route(OPERATORS),
    "POST /policy/rollback": Route(ADMINS, lambda org: {"version": org.set_policy(PAYMENTS)}),
    "POST /policy/rules": Route(ADMINS, RULE),
    "POST /policy/review": Route(OPERATORS, {"remove": True}),
    "POST /policy/review/replay": Route(OPERATORS, {"remove": True}),
    "GET /policy/diff": Route(OPERATORS),
    "POST /policy/check": Route(OPERATORS, PAYMENTS, names_org=False),
    "POST /policy/explain": Route(OPERATORS, CALL),
    "GET /policy/scopes": Route(OPERATORS),
    "GET /policy/starters": Route(OPERATORS, names_org=False),
    "POST /apply": Route(OPERATORS, lambda org: {"orgs": [org.name], "dry_run": True}, names_org=False),
    "POST /apply/replay": Route(
        OPERATORS, lambda org: {"policies": [{"org": org.name, "text": None}]}, names_org=False
    ),
    "POST /replays": Route(PEOPLE, {"verify": True}, (202,)),
    "POST /replays/stream": Route(PEOPLE, {"verify": True}),
    "GET /replays/{replay_id}": Route(PEOPLE, None, (200, 404)),
    "DELETE /replays/{replay_id}": Route(PEOPLE, None, (200, 403, 404)),
    "GET /notifications": Route(ADMINS),
    "POST /notifications/webhooks": Route(ADMINS, webhook, (201,)),
    "DELETE /notifications/webhooks/{webhook_id}": Route(ADMINS, None, (200, 404)),
    "PUT /notifications/slack": Route(ADMINS, SLACK),
    "DELETE /notifications/slack": Route(ADMINS, None, (200, 404)),
    "GET /upstreams": Route(ADMINS),
    "POST /upstreams": Route(ADMINS, upstream, (201,)),
    "POST /upstreams/{upstream}/test": Route(ADMINS),
    "DELETE /upstreams/{upstream}": Route(ADMINS, None, (200, 404)),
    "GET /audit/tools": Route(AUDITORS),
    "GET /mcp": Route(ADMINS),
    "POST /mcp": Route(ADMINS, mcp_server, (201,)),
    "GET /mcp/{server}/review": Route(ADMINS),
    "POST /mcp/{server}/accept": Route(ADMINS),
    "DELETE /mcp/{server}": Route(ADMINS, None, (200, 404)),
    "GET /mcp/{local}/local": Route(AGENTS, names_org=False),
    "POST /mcp/{local}/local/call": Route(AGENTS, MCP_CALL, names_org=False),
    "POST /mcp/{local}/local/cancel": Route(AGENTS, {"request_id": 1}, names_org=False),
    "POST /mcp/{local}/local/report": Route(AGENTS, MCP_REPORT, (404,), names_org=False),
    "POST /mcp/{local}/local/screen": Route(AGENTS, {"id": 1, "result": {"tools": []}}, names_org=False),
}
OPEN = {
    "GET /api/v1/policy/schema": 200,
    "POST /api/v1/slack/interactions/{connection_id}": 401,
    "GET /auth/config": 200,
    "GET /auth/login": 303,
    "GET /auth/callback": 303,
    "POST /auth/key": 400,
    "POST /auth/link": 400,
    "POST /auth/refusal": 400,
    "POST /auth/logout": 204,
    "GET /": 200,
    "GET /console/{name}": 200,
    "GET /schema/openapi.json": 200,
    "GET /schema": 200,
    "GET /schema/{path}": 404,
}
"""Routes that take no key, and what a bare request gets."""


def made(org, method, path, token, body):
    return org.gate.api(method, path, token, json=body).raise_for_status().json()["id"]


def grant(org):
    org.decide(org.hold()[0], "approve", grant={"for": "1h"})
    return org.gate.api("GET", "/grants", org.operator).json()["items"][0]["id"]


IDS = {
    "approval_id": lambda org: org.hold()[0]["id"],
    "grant_id": grant,
    "check_id": lambda org: made(
        org, "POST", "/check", org.agent, CALL | {"harness": "claude-code", "attended": True}
    ),
    "key_id": lambda org: org.gate.new_key("agent", org.name, "spare")["id"],
    "replay_id": lambda org: made(org, "POST", "/replays", org.auditor, {"verify": True}),
    "webhook_id": lambda org: made(org, "POST", "/notifications/webhooks", org.admin, webhook(org)),
    "connection_id": lambda org: made(org, "PUT", "/notifications/slack", org.admin, SLACK),
    "upstream": lambda org: org.gate.api("POST", "/upstreams", org.admin, 201, json=upstream(org)).json()[
        "name"
    ],
    "server": lambda org: org.gate.api("POST", "/mcp", org.admin, 201, json=mcp_server(org)).json()["name"],
    "local": lambda _: "files",
    "name": lambda _: "main.js",
    "path": lambda _: "nothing",
}


def filled(route, org):
    """The method, and the path with an id of something that the org really has."""
    return re.sub(r"{(\w+)}", lambda name: IDS[name[1]](org), route).split()


@pytest.fixture(scope="module")
def stranger(gate):
    return gate.new_org(PAYMENTS)


@pytest.mark.filterwarnings("ignore::litestar.exceptions.LitestarDeprecationWarning")
def test_the_tables_have_every_route():
    app = build_api(Mock(config=api_config(Settings())), Mock())
    served = {
        f"{method} {route.path_format}"
        for route in app.routes
        for method in route.methods - {"OPTIONS", "HEAD"}
    }
    tabled = {route.replace(" ", " /api/v1").replace("{local}", "{server}") for route in ROUTES}
    assert served == tabled | OPEN.keys()


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_serves_its_roles_in_its_org_and_nobody_else(gate, stranger, route):
    org, rule = gate.new_org(PAYMENTS), ROUTES[route]
    method, path = filled(route, org)
    if route == "DELETE /notifications/slack":
        IDS["connection_id"](org)
    body = rule.body(org) if callable(rule.body) else rule.body
    keys = {role: getattr(org, role) for role in ("agent", "auditor", "operator", "admin")}
    keys["platform-admin"] = gate.admin_token

    def send(key, **query):
        url, headers = f"{gate.api_url}/api/v1{path}", bearer(key) if key else {}
        with gate.http.stream(method, url, params=query, json=body, headers=headers) as response:
            if not response.is_success:  # a stream that is let in would not end
                response.read()
            return response

    for key in (None, "hg_unknown"):
        assert_problem(send(key), 401)
    for role in keys.keys() - rule.roles:
        assert_problem(send(keys[role], org=org.name), 403)
    if rule.names_org:
        for role in rule.roles - PLATFORM:
            assert_problem(send(getattr(stranger, role), org=org.name), 404)
            if "{" in route:
                assert_problem(send(getattr(stranger, role)), 404)
    first, *others = [send(key, org=org.name).status_code for role, key in keys.items() if role in rule.roles]
    assert first == rule.statuses[0] and set(others) <= set(rule.statuses)


@pytest.mark.parametrize("route", OPEN)
def test_an_open_route_takes_no_key(gate, stranger, route):
    method, path = filled(route, stranger)
    assert gate.http.request(method, gate.api_url + path).status_code == OPEN[route]
