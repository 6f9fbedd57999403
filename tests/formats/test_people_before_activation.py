"""What generation 1 cannot record about people lets no approval through, and is not claimed to be done."""

import asyncio

import pytest

from holdgate.infra.server.storage import open_log
from holdgate.infra.settings import StorageSettings
from holdgate.schemas.control import ClusterCreated
from holdgate.streams.projections.control import Control
from tests.e2e.people.support import CSRF, Browser, held_for
from tests.support.gate import Gate
from tests.support.identity import IdentityProvider, entra_person
from tests.support.org import PAYMENTS
from tests.support.provider import Provider


async def create_in_first_generation(log_flags):
    log = await open_log(StorageSettings(**log_flags, partitions=2), create=True)
    try:
        await Control(log, {}).write("test", lambda _: [ClusterCreated(partitions=2, format=1)])
    finally:
        await log.close()


@pytest.mark.long
def test_an_owners_alias_bars_them_and_signing_out_says_what_it_cannot_do(kafka):
    with Provider() as provider, IdentityProvider() as identity:
        flags = identity.settings | {"oidc_role_map": "operator=operator", "command_timeout": "30s"}
        gate = Gate(provider, kafka, **flags)
        asyncio.run(create_in_first_generation(gate.log_flags))
        with gate, Browser(gate.api_url) as browser:
            org = gate.new_org(PAYMENTS)
            held = held_for(org, "ann@example.com")
            identity.signs_in(entra_person("ann", "operator", org.name))
            for _ in range(2):  # the second sign-in replaces the first
                browser.lands_at()
            assert browser.me().json()["name"] != "ann@example.com"
            refusal = browser.change("POST", f"/approvals/{held['id']}/approve")
            assert (refusal.status_code, "that they own" in refusal.text) == (403, True)
            org.decide(held, "approve", token=identity.token(entra_person("bob", "operator", org.name)))

            headers = {CSRF: browser.me().json()["csrf_token"], "origin": gate.api_url}
            signed_out = browser.post("/auth/logout", headers=headers)
            assert (signed_out.status_code, "holdgate upgrade" in signed_out.text) == (409, True)
            assert browser.me().status_code == 401
            doctor = gate.cli("doctor", *gate.command("worker")[2:5], token=False)
            assert "generation 1 is active" in doctor.stdout
