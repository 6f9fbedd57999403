"""Routes, redirects, compression and chunking: ways that a call could slip past."""

import gzip
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.org import FORBIDDEN, PAYMENTS, SMALL, bearer
from tests.support.problems import assert_refused
from tests.support.provider import CHAT, SHAPES, Reply, Shape

try:
    from compression import zstd
except ImportError:  # before Python 3.14
    from backports import zstd

CODINGS = {
    "gzip": ("gzip", gzip.compress),
    "gzip-members": ("gzip", lambda body: gzip.compress(body[:60]) + gzip.compress(body[60:])),
    "zlib": ("deflate", zlib.compress),
    "raw-deflate": ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    "brotli": ("br", brotli.compress),
    "zstd": ("zstd", zstd.compress),
    "stacked": ("deflate, GZIP", lambda body: gzip.compress(zlib.compress(body))),
}


def fetch(org, method, path, reply=None, headers=None):
    """A request with the agent's own provider credential, so that only the route can be refused."""
    script = org.gate.provider.script(reply or Reply())
    headers = {"x-holdgate-key": org.agent, **bearer("its-own-dummy-key"), **(headers or {})}
    body = {"model": "scripted"} if method == "POST" else None
    url = f"{org.gate.proxy_url}{path}{'&' if '?' in path else '?'}t={script.token}"
    return org.gate.http.request(method, url, headers=headers, json=body), script


def test_harmless_routes_pass(org):
    for method, path in [
        ("GET", "/v1/models"),
        ("GET", "/v1/models/scripted"),
        ("POST", "/v1/messages/count_tokens"),
        ("POST", "/v1/responses/input_tokens"),
        ("POST", "/v1/embeddings"),
    ]:
        answer, script = fetch(org, method, path, Reply(b'{"data": []}'))
        assert (answer.status_code, answer.content) == (200, script.reply.body), path


def test_other_routes_are_refused_before_they_reach_the_provider(org):
    for method, path in [
        ("POST", "/v1/messages/batches"),
        ("GET", "/v1/messages/batches/b1/results"),
        ("GET", "/v1/chat/completions/c1"),
        ("POST", "/v1beta/models/m1:batchGenerateContent"),
        ("POST", "/model/m1/invoke-with-bidirectional-stream"),
        ("POST", "/v1/threads/runs"),
        ("POST", "/v1/realtime/client_secrets"),
        ("POST", "/v1/invented-tomorrow"),
        ("GET", "/v1/models/%2e%2e/files/f1/content"),
        ("GET", "/v1/models/..%2ffiles%2ff1%2fcontent"),
    ]:
        answer, script = fetch(org, method, path)
        assert script.requests == [], path
        assert_refused(answer)


@pytest.mark.parametrize(
    "path", ["/v1/messages?beta=true", "/v1/messages/", "/v1//messages", "/v1/%6dessages"]
)
def test_another_spelling_of_a_model_route_releases_nothing(org, path):
    assert_refused(fetch(org, "POST", path, Shape("anthropic", False).reply(FORBIDDEN))[0])


@pytest.mark.parametrize("policy", [PAYMENTS, None], ids=["governed", "ungoverned"])
def test_a_refused_route_is_named_with_any_remedy(gate, policy):
    org = gate.new_org(policy)
    for path, said in [
        ("/chat/completions", "POST /chat/completions is not a route, but /v1/chat/completions is: add /v1"),
        ("/v1/v1/messages", "remove the extra /v1"),
        (f"/v1/files/{org.agent}", "(POST /v1/files/KEY)"),
    ]:
        assert (
            said
            in assert_refused(gate.http.post(gate.proxy_url + path, headers=bearer(org.agent)), 403)["detail"]
        )


@pytest.mark.parametrize("stream", [False, True])
def test_a_stored_response_is_inspected(org, stream):
    shape, path = Shape("responses", stream), f"/v1/responses/r1{'?stream=true' if stream else ''}"
    assert fetch(org, "GET", path, shape.reply(SMALL))[0].content == shape.reply(SMALL).body
    assert_refused(fetch(org, "GET", path, shape.reply(FORBIDDEN))[0], 403, "agents may not delete")


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_neither_followed_nor_forwarded(gate, org, status):
    elsewhere = gate.provider.script(CHAT.reply(FORBIDDEN))
    answer = org.send(Reply(b"", status, {"location": f"{gate.provider.url}/{elsewhere.token}"}))
    assert "redirect" in assert_refused(answer)["detail"]
    assert "location" not in answer.headers and elsewhere.requests == []


@pytest.mark.parametrize("policy", [PAYMENTS, None], ids=["governed", "ungoverned"])
def test_a_websocket_upgrade_is_refused(gate, policy):
    org = gate.new_org(policy)
    upgrade = {
        "connection": "Upgrade",
        "upgrade": "websocket",
        "sec-websocket-version": "13",
        "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    answer, script = fetch(org, "GET", "/v1/responses", headers=upgrade)
    assert "websocket" in assert_refused(answer, 426)["detail"].lower()
    assert script.requests == []


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compressed_response_is_inspected_and_passes_unchanged(gate, org, coding):
    name, compress = CODINGS[coding]

    def compressed(shape, call):
        return Reply(
            compress(shape.reply(call).body), headers={"content-encoding": name}, stream=shape.stream
        )

    for shape in (CHAT, Shape("anthropic", True)):
        assert_refused(org.send(compressed(shape, FORBIDDEN), shape), 403)
        script = gate.provider.script(compressed(shape, SMALL))
        answer = gate.http.send(org.request(script, shape), stream=True)
        assert (answer.status_code, answer.headers["content-encoding"]) == (200, name)
        assert b"".join(answer.iter_raw()) == script.reply.body


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        ("gzip", gzip.compress(CHAT.reply(SMALL).body + b" " * (2 << 20))),
        ("gzip", gzip.compress(CHAT.reply(SMALL).body)[:-12]),
        ("invented", bytes(range(256))),
    ],
    ids=["inflates-past-the-cap", "cut-short", "unknown-coding"],
)
def test_a_response_that_cannot_be_decompressed_is_a_502(org, coding, body):
    assert_refused(org.send(Reply(body, headers={"content-encoding": coding})), 502)


def test_a_request_over_the_cap_is_refused(gate, org):
    script = gate.provider.script(CHAT.reply(SMALL))
    request = {"model": "scripted", "input": script.token + "x" * (1 << 20)}
    answer = gate.http.post(f"{gate.proxy_url}/v1/responses", json=request, headers=bearer(org.agent))
    assert_refused(answer, 413)
    assert script.requests == []


def test_chunk_boundaries_change_nothing(gate):
    org = gate.new_org(PAYMENTS)

    @settings(max_examples=30)
    @given(st.sampled_from(SHAPES), st.lists(st.floats(0, 1), max_size=40))
    def check(shape, fractions):
        def send(call):
            reply = shape.reply(call)
            reply.body = reply.body.replace(b"On it.", "Déjà 🧾".encode())
            reply.cuts = [int(fraction * len(reply.body)) for fraction in fractions]
            return org.send(reply, shape), reply

        answer, reply = send(SMALL)
        assert (answer.status_code, answer.content) == (200, reply.body)
        assert_refused(send(FORBIDDEN)[0], 403, "agents may not delete")

    check()
