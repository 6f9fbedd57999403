"""Starting a server, and commands that are given something wrong."""

import json
import socket
import stat

import pytest

from holdgate.infra.kafka.ports import free_port
from tests.support.org import LARGE, PAYMENTS
from tests.support.provider import Shape


def test_secrets_on_disk_are_private(gate):
    for name in ("admin.token", "master.key"):
        assert stat.S_IMODE((gate.data_dir / name).stat().st_mode) == 0o600


def test_both_ports_serve_health_and_metrics(gate):
    for url in (gate.proxy_url, gate.api_url):
        assert gate.http.get(f"{url}/healthz").status_code == 200
        assert "# TYPE" in gate.http.get(f"{url}/metrics").text


def test_a_client_beside_up_finds_it(embedded_gate):
    org = embedded_gate.new_org()
    policy = embedded_gate.home / "policy.json"
    policy.write_text(json.dumps(PAYMENTS))
    beside = ("--org", org.name, "--data-dir", embedded_gate.data_dir)
    embedded_gate.cli("policy", "llm", "inspection", "--file", policy, *beside, token=False)
    approval, waiting = org.hold()
    embedded_gate.cli("approvals", "approve", approval["id"], *beside, token=False)
    assert waiting.result().status_code == 200


def test_inspect_needs_no_server(embedded_gate, tmp_path):
    from_model = tmp_path / "response.sse"
    from_model.write_bytes(Shape("responses", True).reply(LARGE).body)
    printed = embedded_gate.cli("inspect", from_model, "--format", "responses", "--json", token=False).stdout
    (call,) = json.loads(printed)["calls"]
    assert (call["name"], call["arguments"], call["executed_by"]) == (*LARGE, "client")


@pytest.mark.parametrize("taken", ["--proxy-port", "--api-port"])
def test_a_port_in_use_is_named(embedded_gate, tmp_path, taken):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        ports = {"--proxy-port": free_port(), "--api-port": free_port(), taken: port}
        flags = [f"{flag}={value}" for flag, value in ports.items()]
        error = embedded_gate.cli("up", "--data-dir", tmp_path, *flags, token=False, succeeds=False).stderr
    assert str(port) in error and "in use" in error


@pytest.mark.parametrize(
    ("flag", "value"),
    [("escalation-timeout", "soon"), ("max-body", "-1"), ("inspection-disclosure", "vague")],
)
def test_a_bad_server_flag_is_named(embedded_gate, tmp_path, flag, value):
    ports = (f"--proxy-port={free_port()}", f"--api-port={free_port()}")
    done = embedded_gate.cli(
        "up", "--data-dir", tmp_path, *ports, f"--{flag}={value}", token=False, succeeds=False
    )
    assert flag in done.stderr


def test_a_second_server_cannot_take_the_same_data(embedded_gate):
    gate, ports = embedded_gate, (f"--proxy-port={free_port()}", f"--api-port={free_port()}")
    error = gate.cli("up", "--data-dir", gate.data_dir, *ports, token=False, succeeds=False).stderr
    assert str(gate.data_dir) in error
    gate.cli("keys", "list", "--org", gate.new_org().name, "--data-dir", gate.data_dir, token=False)


def test_a_client_names_what_is_wrong(embedded_gate):
    gate, nobody = embedded_gate, f"127.0.0.1:{free_port()}"
    assert nobody in gate.cli("approvals", "list", "--url", f"http://{nobody}", succeeds=False).stderr
    wrong_token = gate.cli("approvals", "list", token="wrong", succeeds=False).stderr
    assert "key" in wrong_token or "token" in wrong_token
    missing = gate.cli("policy", "llm", "inspection", "--org", "o", "--file", "absent.json", succeeds=False)
    assert "absent.json" in missing.stderr
