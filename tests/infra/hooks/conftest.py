from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.infra.hooks.machine import CALLS, Api, Machine
from tests.support.gate import Gate
from tests.support.org import policy_of
from tests.support.provider import Provider


@pytest.fixture(scope="module")
def gate():
    with Provider() as provider, Gate(provider) as gate:
        yield gate


@pytest.fixture
def org(gate):
    rules = (
        *({"tool": tool, "verdict": "allow"} for tool in ("Bash.ls", "Bash.touch")),
        *({"tool": tool, "verdict": "escalate"} for tool in ("Bash.git", "Bash.mkdir")),
        {"tool": "Bash.unlink", "verdict": "reject", "summary": "agents may not delete"},
    )
    return gate.new_org(policy_of(*rules))


@pytest.fixture
def api():
    with Api() as api:
        yield api


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / 'it\'s a $HOME; "é"')


@pytest.fixture(params=CALLS)
def harness(request, machine, api):
    """Each harness that runs a command, installed."""
    machine.install(request.param, api.url)
    return request.param


@pytest.fixture
def claude(machine, api):
    """Sends Claude Code's hook an event."""
    machine.install("claude-code", api.url)
    return lambda kind="PreToolUse", **fields: machine.run("claude-code", hook_event_name=kind, **fields)


@pytest.fixture
def certificate(tmp_path):
    """The files of a self-signed certificate for 127.0.0.1, and of its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    files = tmp_path / "cert.pem", tmp_path / "key.pem"
    files[0].write_bytes(signed.public_bytes(Encoding.PEM))
    files[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return files
