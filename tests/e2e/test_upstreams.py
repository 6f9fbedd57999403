"""Named upstreams: where each request goes, and with whose credential."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support.clouds import AWS_KEYS, CloudShape, account_key, is_signed_by, service_account
from tests.support.gate import Gate
from tests.support.org import FORBIDDEN, PAYMENTS, SMALL, bearer, policy_of
from tests.support.problems import assert_problem
from tests.support.provider import CHAT, Reply, Shape

MESSAGES, GEMINI, CONVERSE = (
    Shape("anthropic", False),
    CloudShape("gemini", False),
    CloudShape("converse", False),
)
CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
VERTEX = "/v1/projects/acme/locations/europe-west1/publishers"


def add(org, name, kind="openai", token=None, expect=201, **fields):
    """At the stand-in, under a path that says which upstream was used."""
    body = {"name": name, "kind": kind, "url": f"{org.gate.provider.url}/{name}", "org": org.name} | fields
    response = org.gate.api("POST", "/upstreams", token, expect, json=body)
    org.gate.settle()
    return response


def send(org, path=CHAT.path, reply=None, method="POST", headers=None, **body):
    """The agent's answer, and what the provider got, if anything."""
    script = org.gate.provider.script(reply or CHAT.reply(SMALL))
    url = f"{org.gate.proxy_url}{path}{'&' if '?' in path else '?'}s={script.token}"
    body = {"model": "m1"} | body if method == "POST" else None
    response = org.gate.http.request(method, url, json=body, headers=headers or bearer(org.agent))
    return response, next(iter(script.requests), None)


def place(org, *arguments, **options):
    response, got = send(org, *arguments, **options)
    return got.path.split("/")[1] if got else response.status_code


def credentials_in(request):
    return {name: request.headers[name] for name in CREDENTIAL_HEADERS if name in request.headers}


@pytest.mark.parametrize(
    ("kind", "ending", "path", "shape", "header"),
    [
        ("openai", "/v1", "/v1/chat/completions", CHAT, "authorization"),
        ("anthropic", "", "/v1/messages", MESSAGES, "x-api-key"),
        ("azure", "", "/openai/deployments/d1/chat/completions?api-version=2025-04-01", CHAT, "api-key"),
        ("azure", "/openai/v1/", "/openai/v1/responses", Shape("responses", False), "api-key"),
        ("gemini", "/", GEMINI.path, GEMINI, "x-goog-api-key"),
        ("vertex", "/v1", f"{VERTEX}/google/models/g3:generateContent", GEMINI, "x-goog-api-key"),
        ("vertex", "", f"{VERTEX}/anthropic/models/claude@1:rawPredict", MESSAGES, "x-goog-api-key"),
        ("bedrock", "", CONVERSE.path, CONVERSE, "authorization"),
    ],
)
def test_each_kind_gets_its_own_key_and_nothing_of_the_agents(org, kind, ending, path, shape, header):
    add(org, "own", kind, url=f"{org.gate.provider.url}/own{ending}", credential="key-of-the-tenant")
    scheme = "Bearer " * (header == "authorization")
    for prefix in ("", "/u/own"):
        response, got = send(org, prefix + path, shape.reply(SMALL), headers={header: scheme + org.agent})
        assert response.status_code == 200 and got.path.startswith(f"/own{path}")
        assert credentials_in(got) == {header: f"{scheme}key-of-the-tenant"} and org.agent not in str(
            got.headers
        )
    assert send(org, path, shape.reply(FORBIDDEN))[0].status_code == 403
    assert {row["upstream"] for row in org.audit(3)} == {"own"}


def test_the_narrowest_upstream_in_scope_serves_and_changes_need_no_restart(gate, org):
    stranger, outsider = gate.new_org(PAYMENTS), bearer(org.new_key("agent", "outsider", group="sales"))
    model = secrets.token_hex(4)  # so that no other test's org meets the platform's upstream
    assert place(org) == "v1"
    add_for_all = {
        "name": f"all-{model}",
        "kind": "openai",
        "url": f"{gate.provider.url}/all",
        "models": [model],
    }
    gate.api("POST", "/upstreams", expect=201, json=add_for_all)
    add(org, "wide")
    add(org, "llamas", models=["llama*"])
    add(org, "billing", group="billing", models=["gpt-*", "o3"])
    assert [place(org, model=each) for each in (model, "llama-3", "gpt-5", "o3")] == [
        "wide",
        "llamas",
        "billing",
        "billing",
    ]
    assert place(org, model="gpt-5", headers=outsider) == "wide"
    assert [place(stranger, model=each) for each in (model, "llama-3")] == ["all", "v1"]
    assert place(org, MESSAGES.path, MESSAGES.reply()) == "v1"
    gate.api("DELETE", "/upstreams/wide", org.admin, 200)
    assert_problem(gate.api("DELETE", f"/upstreams/all-{model}", org.admin), 403)
    gate.settle()
    assert [place(org, model=each) for each in (model, "m1")] == ["all", "v1"]
    gate.api("DELETE", f"/upstreams/all-{model}", expect=200)


def test_a_named_upstream_serves_only_its_own_org_group_and_models(gate, org):
    add(org, "own", group="billing", models=["gpt-*"])
    path, outsider = "/u/own/v1/chat/completions", bearer(org.new_key("agent", "outsider", group="sales"))
    gate.settle()
    assert place(org, path, model="gpt-5") == place(org, "/u/own/chat/completions", model="gpt-5") == "own"
    assert (
        place(gate.new_org(PAYMENTS), path, model="gpt-5")
        == place(org, path, model="gpt-5", headers=outsider)
        == 404
    )
    assert [
        place(org, path, **body) for body in ({}, {"model": None}, {"model": "gpt-5", "MODEL": "o3"})
    ] == [403] * 3
    assert place(org, "/u/own/openai/deployments/gpt-5/chat/completions", model="o3") == 403
    assert place(org, "/u/own/v1/models", method="GET") == "own"
    assert place(org, "/u/own/v1/models/%2e%2e/%2e%2e/admin", method="GET") == 400
    assert (
        place(
            org,
            "/u/own/v1/models",
            method="GET",
            headers=bearer(org.agent) | {"x-http-method-override": "POST"},
        )
        == 400
    )
    assert credentials_in(send(org, path, model="gpt-5")[1]) == {}


def test_a_new_url_needs_its_credential_again(org):
    add(org, "own", credential="first-key")
    add(org, "own", models=["m*"])
    assert credentials_in(send(org)[1]) == bearer("first-key")
    for change in ({"url": f"{org.gate.provider.url}/elsewhere"}, {"kind": "azure"}):
        assert "needs its credential again" in add(org, "own", expect=409, **change).text
    add(org, "own", url=f"{org.gate.provider.url}/elsewhere", credential="second-key")
    _, got = send(org)
    assert (got.path.split("/")[1], credentials_in(got)) == ("elsewhere", bearer("second-key"))


def test_an_org_admins_addresses_pass_the_guard_and_nothing_is_sent(org):
    script = org.gate.provider.script(Reply())
    private = f"{org.gate.provider.url}/{script.token}"
    assert "not a public address" in add(org, "own", token=org.admin, expect=400, url=private).text
    account = json.dumps(service_account(private))
    refusal = add(org, "own", "vertex", org.admin, 400, url="https://vertex.example.com", credential=account)
    assert "token_uri: 127.0.0.1 is not a public address" in refusal.text
    assert script.requests == []


def test_aws_requests_are_signed_afresh_with_the_stored_keys(org):
    add(org, "own", "bedrock", credential=json.dumps(AWS_KEYS))
    signed = {
        "authorization": f"AWS4-HMAC-SHA256 Credential={org.agent}/20261231/us-east-1/bedrock/aws4_request",
        "x-amz-date": "20261231T000000Z",
        "x-amzn-bedrock-trace": "ENABLED",
    }
    arn = "arn%3Aaws%3Abedrock%3Aeu-west-3%3A1%3Ainference-profile%2Feu.amazon.nova-pro-v1%3A0"
    for action in ("converse", "count-tokens"):
        response, got = send(
            org, f"/model/{arn}/{action}", CONVERSE.reply(SMALL), headers=signed, padding="x" * 600_000
        )
        assert response.status_code == 200 and got.path.startswith(f"/own/model/{arn}/{action}")
        assert is_signed_by(got) and not is_signed_by(got._replace(body=b"{}"))
        assert got.headers["x-amz-security-token"] == AWS_KEYS["aws_session_token"] and org.agent not in str(
            got.headers
        )
    assert org.audit(1)[0]["model"] == "arn:aws:bedrock:eu-west-3:1:inference-profile/eu.amazon.nova-pro-v1:0"


def test_a_service_account_gets_one_token_for_many_requests(org):
    tokens = org.gate.provider.script(Reply(b'{"access_token": "token-of-the-account", "expires_in": 3600}'))
    account = service_account(f"{org.gate.provider.url}/{tokens.token}")
    add(org, "own", "vertex", credential=json.dumps(account | {"universe_domain": "example.com"}))
    path = f"{VERTEX}/google/models/g3:generateContent"
    with ThreadPoolExecutor(4) as pool:
        for _, got in pool.map(lambda _: send(org, path, GEMINI.reply(SMALL)), range(8)):
            assert credentials_in(got) == bearer("token-of-the-account")
    (asked,) = tokens.requests
    assertion = parse_qs(asked.body.decode())["assertion"][0]
    assert (
        jwt.decode(assertion, RSAKey.import_key(account_key().public_key())).claims["iss"]
        == account["client_email"]
    )
    tokens.reply = Reply(b'{"error": "invalid_grant: ' + account["client_email"].encode() + b'"}', 400)
    add(org, "own", "vertex", credential=json.dumps(account))
    response, got = send(org, path)
    assert (response.status_code, got) == (502, None) and "its token_uri answered 400" in response.text


def test_policy_and_the_audit_see_the_upstream_and_the_model(org):
    add(org, "local", models=["llama*"])
    rule = {"tool": "*", "verdict": "reject", "when": 'upstream == "local" && !model.endsWith("70b")'}
    tests = [
        {"tool": "a", "upstream": "local", "model": "llama-8b", "verdict": "reject"},
        {"tool": "a", "verdict": "allow"},
    ]
    org.set_policy(policy_of(rule) | {"tests": tests})
    assert [send(org, model=each)[0].status_code for each in ("llama-8b", "llama-70b", "gpt-5")] == [
        403,
        200,
        200,
    ]
    assert {(row["upstream"], row["model"], row["outcome"]) for row in org.audit(3)} == {
        ("local", "llama-8b", "rejected"),
        ("local", "llama-70b", "allowed"),
        ("", "gpt-5", "allowed"),
    }
    assert send(org, model="gpt-5", Model="llama-8b")[0].status_code == 400
    replayed = org.gate.api("POST", "/replays/stream", org.auditor, 200, json={"verify": True})
    assert json.loads(replayed.text.splitlines()[-1])["report"]["mismatches"] == 0


def test_stored_things_open_on_the_tenants_own_credential_and_calls_in_them_are_judged(org):
    call = {"type": "function_call", "call_id": "c1", "name": FORBIDDEN.name, "arguments": "{}"}
    answered = {
        "object": "list",
        "data": [{"type": "function_call_output", "call_id": "c1", "output": ""}, call],
    }
    result = json.dumps({"custom_id": "1", "response": {"body": json.loads(CHAT.reply(FORBIDDEN).body)}})
    harmless = {
        "DELETE /v1/responses/r1": b'{"deleted": true}',
        "POST /v1/conversations": b'{"id": "conv_1"}',
        "GET /v1/conversations/conv_1/items": json.dumps(answered).encode(),
        "POST /v1/responses/compact": b'{"object": "response.compaction", "output": [{"type": "compaction"}]}',
        "POST /v1/files": b'{"id": "file-1"}',
        "GET /v1/files/file-1/content": b"%PDF\xff\n{ not JSON",
        "POST /v1/audio/speech": b"ID3\0\xff",
    }
    with_a_call = {
        "POST /v1/responses/r1/cancel": {"output": [call]},
        "POST /v1/responses/compact": {"output": [call]},
        "GET /v1/responses/r1/input_items": {"data": [call]},
        "POST /v1/conversations/conv_1/items": {"data": [call]},
        "GET /v1/conversations/conv_1/items/fc_1": call,
    }
    refused = {route: json.dumps(body).encode() for route, body in with_a_call.items()}
    refused["GET /v1/files/file-1/content"] = f"{{}}\n{result}\n".encode()

    def outcomes(routes, **options):
        for route, body in routes.items():
            method, path = route.split()
            response, got = send(org, path, Reply(body), method, **options)
            yield response.status_code, bool(got), response.content == body

    assert set(outcomes(harmless)) == {(403, False, False)}
    assert set(outcomes(harmless, headers={"x-holdgate-key": org.agent, **bearer("sk-own")})) == {
        (200, True, True)
    }
    add(org, "own", credential="key-of-the-tenant")
    assert set(outcomes(harmless)) == {(200, True, True)}
    assert set(outcomes(refused)) == {(403, True, False)}
    assert set(outcomes({"POST /v1/batches": b"{}", "POST /v1/threads/runs": b"{}"})) == {(403, False, False)}


def test_two_orgs_never_get_each_others_key_under_load(gate):
    orgs = [gate.new_org(PAYMENTS), gate.new_org(None)]
    for org in orgs:
        add(org, "own", credential=f"key-{org.name}-0")

    def ask(number):
        org = orgs[number % 2]
        if number % 25 == 0:
            add(org, "own", credential=f"key-{org.name}-{number}")
        response, got = send(org, "/u/own" * (number % 3 == 0) + CHAT.path)
        return response.status_code == 200 and got.headers["authorization"].startswith(
            f"Bearer key-{org.name}-"
        )

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(ask, range(200)))


@pytest.mark.long
def test_the_commands_and_that_a_credential_lasts_and_shows_nowhere(provider, log, tmp_path):
    key = "sk-" + secrets.token_hex(12)
    with Gate(provider, log, log_level="debug", webhook_allow_network="127.0.0.1/32") as gate:
        org, script = gate.new_org(PAYMENTS), provider.script(Reply(b'{"data": []}'))
        (tmp_path / "key").write_bytes(f"\ufeff{key}\r\n".encode())
        flags = ("--kind", "openai", "--url", f"{provider.url}/{script.token}/v1", "--models", "m*,n*")
        shown = gate.cli(
            "upstreams", "add", "own", *flags, "--key-file", tmp_path / "key", token=org.admin
        ).stdout
        add(org, "aws", "bedrock", credential=json.dumps(AWS_KEYS))
        shown += gate.cli("upstreams", "list", token=org.admin).stdout
        assert f"org {org.name}\tm*, n*\tkey" in shown
        assert "accepts the credential" in gate.cli("upstreams", "test", "own").stdout
        script.reply = Reply(f'{{"error": "Incorrect API key: {key}"}}'.encode(), 401, {"x-key": key})
        shown += gate.cli("upstreams", "test", "own", succeeds=False).stdout
        assert "refuses the credential (401)" in shown
        send(org, CONVERSE.path, CONVERSE.reply(SMALL))
        gate.destroy_data_keys()
        for path, method in ((CHAT.path, "POST"), ("/u/own/v1/models", "GET")):
            response, _ = send(org, path, method=method)
            assert (response.status_code, response.json()) == (
                401,
                {"error": "Incorrect API key: [credential]"},
            )
            assert script.requests[-1].headers["authorization"] == f"Bearer {key}"
            shown += str(response.headers)
        log_flags = [f"--{name.replace('_', '-')}={value}" for name, value in gate.log_flags.items()]
        shown += gate.cli(
            "doctor", *log_flags, "--webhook-allow-network=127.0.0.1/32", token=False, succeeds=False
        ).stdout
        assert f"upstream {org.name}/own" in shown
        shown += gate.cli("upstreams", "remove", "own", token=org.admin).stdout
        everything = shown.encode() + b"".join(gate.stored_bytes().values())
        for secret in (key, AWS_KEYS["aws_secret_access_key"], AWS_KEYS["aws_session_token"]):
            assert secret.encode() not in everything
