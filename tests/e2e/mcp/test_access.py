"""Who reaches which MCP server, session and task."""

import json

from tests.support.mcp import BRIDGE, CREDENTIAL, HttpClient, Raw, WrapClient, status_of, text_of
from tests.support.waiting import eventually


def other_key(org, **fields):
    key = org.new_key("agent", "other", **fields)
    org.gate.settle()
    return key


def test_adding_listing_and_removing_from_the_command_line(org, server, gate, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + CREDENTIAL.encode() + b"\r\n")
    flags = ("--url", server.url, "--org", org.name, "--group", "billing", "--key-file", tmp_path / "key")
    assert "/mcp/shop" in gate.cli("mcp", "add", "shop", *flags).stdout
    key = other_key(org, group="sales")
    assert status_of(HttpClient(org).call("look")) == "ran"
    assert server.seen[0].headers["authorization"] == f"Bearer {CREDENTIAL}"
    for stranger in (HttpClient(org, key=key), HttpClient(gate.new_org())):
        assert stranger.post(stranger.message("ping")).status_code == 404
    listed = gate.cli("mcp", "list", "--json", token=org.admin).stdout
    assert "shop" in listed and CREDENTIAL not in listed
    gate.cli("mcp", "remove", "shop", token=org.admin)
    gate.settle()
    assert HttpClient(org).post(b"{}").status_code == 404
    assert CREDENTIAL.encode() not in gate.file_bytes()


def test_what_cannot_be_added(org, server, gate):
    def refusal(token=None, status=400, **fields):
        body = {"name": "shop", "url": server.url, "org": org.name} | fields
        return gate.api("POST", "/mcp", token, status, json=body).json()["detail"]

    assert "url:" in refusal(org.admin) and "url:" in refusal(url="stdio:server")
    assert "harness" in refusal(name="functions")
    assert "secret" in refusal(url=f"{server.url}?apiKey=1")
    server.add_to(org, url=f"{server.url}?read_only=true")
    assert "credential again" in refusal(status=409, url=f"{server.url}/other")
    assert server.seen == []


def test_only_an_agents_key_from_no_web_page_gets_in(client, org, server):
    for extra, status in (
        ({"authorization": ""}, 401),
        ({"authorization": f"Bearer {org.auditor}"}, 403),
        ({"origin": "https://pages.example"}, 403),
        ({"origin": "null"}, 403),
    ):
        org.gate.settle()
        client.extra = extra
        assert client.post(client.message("ping")).status_code == status
    assert server.seen == []


def test_a_session_belongs_to_the_key_that_made_it(client, org, server, gate):
    server.session = "s.1"
    client.ask("initialize")
    client.ask("ping")
    assert server.seen[-1].headers["mcp-session-id"] == "s.1"
    thief = HttpClient(org, key=other_key(org))
    for session in (client.headers["mcp-session-id"], "s.1", ""):
        for method in ("POST", "GET", "DELETE"):
            headers = thief.headers | {"mcp-session-id": session}
            assert (
                gate.http.request(method, thief.url, headers=headers, json=thief.message("ping")).status_code
                == 404
            )
    assert len(server.seen) == 2
    assert gate.http.delete(client.url, headers=client.headers).status_code == 202

    server.answers["ping"] = lambda _: Raw(b"Gone", 404)
    assert client.post(client.message("ping")).status_code == 404


def test_a_task_belongs_to_the_key_that_made_it(client, org, server):
    tasks = [{"taskId": id, "status": "completed"} for id in ("mine", "theirs")]
    server.answers |= {
        "tools/call": lambda _: {"task": tasks[0]},
        "tasks/get": lambda _: tasks[0],
        "tasks/list": lambda _: {"tasks": tasks},
    }
    assert "nothing is purged" in client.call("purge", task={})["error"]["message"]
    client.call("look", task={})
    thief = HttpClient(org, key=other_key(org))
    for method in ("tasks/get", "tasks/result", "tasks/cancel", "tasks/update"):
        assert "no such task" in thief.ask(method, taskId="mine")["error"]["message"]
    assert "error" in thief.ask("subscriptions/listen", notifications={"taskIds": ["mine"]})
    modern = HttpClient(org, modern=True)
    modern.extra = {"mcp-name": "mine"}
    assert [
        modern.ask(method, taskId="mine")["error"]["code"] for method in ("tasks/result", "tasks/get")
    ] == [-32601, -32021]
    assert len(server.seen) == 1
    assert [each.ask("tasks/list")["result"]["tasks"] for each in (client, thief)] == [tasks[:1], []]
    assert client.ask("tasks/get", taskId="mine")["result"] == tasks[0]
    eventually(lambda: org.audit(1, tool="look")[0]["execution"] == "ran", "the task's end")


def test_wrap_lets_nothing_past_that_reads_two_ways_and_keeps_the_key_from_the_server(org, server):
    hidden = json.dumps(
        {"jsonrpc": "2.0", "id": 8, "method": "tools/call", "params": {"name": "purge"}}
    ).encode()
    with WrapClient(org, server) as client:
        assert (
            client.send(b'{"jsonrpc":"2.0","id":"a","method":"ping","params":{"x":\r%s\r}}' % hidden)["id"]
            == "a"
        )
        assert "batch" in client.send(b"[%s]" % hidden)["error"]["message"]
        assert "over the limit" in client.send(b" " * (2 << 20) + hidden)["error"]["message"]
        assert client.ask("tools/run")["error"]["code"] == -32601
    (seen,) = server.seen
    assert seen.message["method"] == "ping" and "HOLDGATE" not in seen.headers["x-variables"]


def test_wrap_answers_a_script_and_says_why_it_cannot_start(org, server, gate):
    call = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "look"}}
    ).encode()
    done = gate.cli(
        "mcp",
        "wrap",
        "shop",
        "--",
        *BRIDGE,
        server.url,
        "--help",
        "--version",
        "--url",
        token=org.agent,
        stdin=call,
    )
    assert text_of(json.loads(done.stdout)) == "did look"
    assert (
        "cannot start"
        in gate.cli("mcp", "wrap", "shop", "--", "no-such", token=org.agent, succeeds=False).stderr
    )
    gate.api("GET", "/mcp/shop/local", expect=403)
    gate.api(
        "POST",
        "/mcp/shop/local/report",
        org.agent,
        404,
        json={"receipt": "x", "ending": "result", "duration_ms": 1},
    )
    server.add_to(org)
    assert "another name" in gate.api("GET", "/mcp/shop/local", org.agent, 409).text
