"""HTTPS on Holdgate's own ports."""

import ssl

import httpx
import pytest

from tests.support.certificates import self_signed
from tests.support.gate import Gate
from tests.support.org import PAYMENTS


class HttpsGate(Gate):
    def __init__(self, provider, certificate, key):
        super().__init__(provider, tls_cert=certificate, tls_key=key)
        self.http.close()
        self.http = httpx.Client(
            trust_env=False, timeout=40, verify=ssl.create_default_context(cafile=certificate)
        )

    def url(self, role):
        return super().url(role).replace("http:", "https:")


def test_a_hold_is_approved_over_https_by_a_client_that_trusts_the_certificate(provider, tmp_path):
    certificate, key = self_signed(tmp_path)
    with HttpsGate(provider, certificate, key) as gate:
        org = gate.new_org(PAYMENTS)
        approval, answer = org.hold()
        approve = ("approvals", "approve", approval["id"])

        assert "is not trusted" in gate.cli(*approve, token=org.operator, succeeds=False).stderr
        assert org.status(approval) == "pending"
        gate.cli(*approve, "--ca-cert", certificate, token=org.operator)
        assert answer.result().status_code == 200

        for url in (gate.proxy_url, gate.api_url):
            with pytest.raises(httpx.TransportError):
                gate.http.get(f"{url.replace('https:', 'http:')}/healthz")
