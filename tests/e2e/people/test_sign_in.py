"""Signing in: through a provider, with a token, a service account, a key or a link."""

import json
import time

import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

from tests.e2e.people.support import CSRF, Browser, held_for
from tests.support.gate import Gate
from tests.support.identity import AUDIENCE, IdentityProvider, new_key, person
from tests.support.org import PAYMENTS, bearer
from tests.support.problems import assert_problem

FRESH = "urn:holdgate:fresh-sign-in"


@pytest.fixture
def keyed(embedded_gate):
    """A browser, and an org, at a gate with no provider."""
    with Browser(embedded_gate.api_url) as browser:
        yield browser, embedded_gate.new_org(PAYMENTS)


def test_a_person_signs_in_approves_and_signs_out(identity, org, browser):
    assert browser.get("/auth/config").json() == {"oidc": True, "keys": False}
    identity.signs_in(person("ann", "operator", org.name))
    assert browser.lands_at(next="/activity?tool=a") == "/activity?tool=a"
    approval, answer = org.hold()
    approve = f"/approvals/{approval['id']}/approve"
    for headers in ({}, {CSRF: "wrong"}):
        assert CSRF in assert_problem(browser.post(f"/api/v1{approve}", headers=headers), 403)["detail"]
    assert browser.change("POST", approve).status_code == 200
    assert answer.result().status_code == 200
    assert org.audit(1, outcome="approved")[0]["decided_by"] == "ann@example.com"
    assert browser.post("/auth/logout").status_code == 204
    assert_problem(browser.me(), 401)


@pytest.mark.parametrize("route", ["//127.0.0.1:1/", "http://127.0.0.1:1", "/\r\nx: y", "/" + "é" * 900])
def test_next_never_leaves_the_console(identity, gate, browser, route):
    identity.signs_in(person("ann", "operator", "acme"))
    assert str(browser.get("/auth/login", params={"next": route}).url).startswith(f"{gate.api_url}/#/")
    assert browser.me().status_code == 200


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        (None, "access_denied"),
        (person("ann", "visitor", "acme"), "no role"),
        (person("ann", "admin", None), "no org"),
        (person("ann", "admin", "acme", nonce="another"), "nonce"),
        (person("ann", "admin", "acme", aud=AUDIENCE), "claim aud"),
        (person("ann", "admin", "acme", azp="another"), "another client"),
        (person("ann", "admin", "acme", auth_time=None), "auth_time"),
    ],
)
def test_a_failed_sign_in_says_why(identity, browser, claims, cause):
    identity.signs_in(claims)
    route, _, error = browser.lands_at(fresh=1).partition("?error=")
    assert route == "/sign-in" and cause in error
    assert_problem(browser.me(), 401)


def test_a_code_works_only_in_the_browser_that_asked_for_it(identity, gate, browser):
    identity.signs_in(person("ann", "operator", "acme"))

    def callback_of(client):
        at_provider = client.get("/auth/login", follow_redirects=False).headers["location"]
        return httpx.URL(client.get(at_provider, follow_redirects=False).headers["location"])

    with Browser(gate.api_url) as other:
        theirs = callback_of(other)
    assert "not started in this browser" in browser.lands_at(theirs)
    ours = callback_of(browser)
    assert "not started in this browser" in browser.lands_at(theirs)
    assert "invalid_grant" in browser.lands_at(ours.copy_set_param("code", theirs.params["code"]))
    assert browser.lands_at(ours) == "/"


def test_two_tabs_sign_in_at_once_and_abandoned_logins_do_not_pile_up(identity, browser):
    identity.signs_in(person("ann", "operator", "acme"))

    def begin(route):
        return browser.get("/auth/login", params={"next": route}, follow_redirects=False).headers["location"]

    for _ in range(30):
        begin("/")
    first, second = begin("/grants"), begin("/judge")
    assert sum(map(len, browser.cookies.values())) <= 4000
    assert [browser.lands_at(first), browser.lands_at(second)] == ["/grants", "/judge"]


def test_only_the_server_can_word_a_refusal(identity, browser):
    identity.signs_in(person("ann", "visitor", "acme"))
    code = browser.lands_at(next="/grants").partition("&refusal=")[2]
    refused = browser.post("/auth/refusal", json={"code": code}).json()
    assert refused["detail"].startswith("no role") and refused["next"] == "/grants"
    assert_problem(browser.post("/auth/refusal", json={"code": code[::-1]}), 401)
    state = httpx.URL(browser.get("/auth/login", follow_redirects=False).headers["location"]).params["state"]
    assert "helpdesk" not in browser.lands_at("/auth/callback", state=state, error="Ring the helpdesk")


def test_a_person_is_an_operator_and_an_auditor_at_once(identity, gate, org, browser):
    both = person("ann", "operator", org.name, roles=["auditor", "operator"])
    identity.signs_in(both)
    browser.lands_at()
    assert browser.me().json()["roles"] == ["operator", "auditor"]
    for path, status in (("/approvals", 200), ("/audit/public-key", 200), ("/keys", 403)):
        assert browser.get(f"/api/v1{path}").status_code == status
        gate.api("GET", path, identity.token(both), status)
    elsewhere = both | {"roles": {"operator": {"1": org.name}, "auditor": {"2": "another"}}}
    gate.api("GET", "/audit/public-key", identity.token(elsewhere), 403)


def test_a_bad_token_is_refused_with_the_cause(identity, gate):
    ann = person("ann", "operator", "acme")
    assert gate.api("GET", "/me", identity.token(ann), 200).json()["name"] == "ann@example.com"
    for cause, token in {
        "has expired": identity.token(ann | {"exp": int(time.time()) - 1}),
        "claim exp": identity.token(ann | {"exp": None}),
        "claim nbf": identity.token(ann | {"nbf": int(time.time()) + 300}),
        "claim aud": identity.token(ann | {"aud": ["another"]}),
        "claim iss": identity.token(ann | {"iss": "http://127.0.0.1:1"}),
        "signature is wrong": identity.token(ann, RSAKey.generate_key(2048, {"kid": identity.key.kid})),
        "does not publish": identity.token(ann, new_key()),
        "asymmetric": jwt.encode({"alg": "HS256", "kid": identity.key.kid}, ann, OctKey.generate_key(256)),
        "algorithm": f"eyJhbGciOiJub25lIn0.{identity.token(ann).split('.')[1]}.",
        "not a signed JWT": "a.b.c",
    }.items():
        assert cause in assert_problem(gate.api("GET", "/me", token), 401)["detail"]


@pytest.mark.parametrize("how", ["signing out", "another person", "another person, with no strict cookie"])
def test_a_sign_in_ends_for_a_copy_of_its_cookie_and_for_its_feed(identity, gate, org, browser, how):
    identity.signs_in(person("ann", "operator", org.name))
    browser.lands_at()
    with Browser(gate.api_url) as copy:
        copy.cookies.update(browser.cookies)
        with copy.stream("GET", "/api/v1/approvals/stream") as feed:
            identity.signs_in(person("bob", "operator", "another"))
            if how == "signing out":
                assert browser.post("/auth/logout").status_code == 204
            elif how == "another person":
                link = gate.api("POST", "/sign-in-links", org.operator).json()["url"]
                browser.post("/auth/link", json={"code": link.partition("?code=")[2]})
            else:
                at_provider = browser.get("/auth/login", follow_redirects=False).headers["location"]
                browser.cookies.delete("holdgate-session")
                browser.lands_at(at_provider)
            held_for(org, "")
            assert b"data:" not in feed.read()
        assert_problem(copy.me(), 401, "this sign-in has ended")


def test_a_feed_ends_with_its_token(identity, gate, org):
    token = identity.token(person("ann", "operator", org.name, exp=int(time.time()) + 5))
    assert gate.api("GET", "/approvals/stream", token, 200).text.startswith(": connected")


def test_judge_changes_need_a_fresh_sign_in(identity, gate, org, browser):
    identity.signs_in(person("ann", "admin", org.name), seconds_ago=301)
    browser.lands_at()
    for change in ({"mode": "shadow"}, {"mode": "off", "daily_cap": 9000}):
        assert assert_problem(browser.change("PUT", "/judge", **change), 403)["type"] == FRESH
    gate.api("PUT", "/judge", org.admin, 200, json={"mode": "decide"})
    assert browser.change("PUT", "/judge", mode="off").json()["mode"] == "off"
    browser.lands_at(fresh=1)
    assert browser.change("PUT", "/judge", mode="shadow").json()["mode"] == "shadow"


def test_only_lifting_the_kill_switch_needs_a_fresh_sign_in(identity, gate):
    def switch(on, auth_time):
        token = identity.token(person("root", "root", None, auth_time=auth_time))
        return gate.api("PUT", "/judge/kill-switch", token, json={"on": on})

    assert switch(True, None).status_code == 200
    for auth_time in (None, "now", time.time() - 301, time.time() + 3600):
        assert assert_problem(switch(False, auth_time), 403)["type"] == FRESH
    assert switch(False, time.time()).status_code == 200


def test_a_service_account_runs_commands(identity, gate, org, tmp_path):
    file = tmp_path / "account.json"

    def approvals(account, **options):
        file.write_text(json.dumps(account))
        flags = ("--url", gate.api_url, "--issuer", identity.url, "--zitadel-key", file, "--json")
        return gate.cli("approvals", "list", *flags, token=False, **options)

    account = identity.service_account({"sub": "ci", "roles": {"operator": {"1": org.name}}, "org": org.name})
    approval, _ = org.hold()
    assert [item["id"] for item in json.loads(approvals(account).stdout)["items"]] == [approval["id"]]
    org.decide(approval, "deny")
    stranger = account | {"key": new_key().as_pem(private=True).decode()}
    assert "invalid_grant" in approvals(stranger, succeeds=False).stderr
    assert "not a service account's key file" in approvals(account | {"key": "x"}, succeeds=False).stderr


def test_where_there_is_a_provider_a_key_signs_in_only_by_link(gate, org, browser):
    assert_problem(browser.post("/auth/key", json={"key": org.operator}), 403)
    address, _, code = gate.cli("console", token=org.operator).stdout.strip().partition("?code=")
    assert address == f"{gate.api_url}/#/sign-in"
    assert_problem(
        gate.http.get(f"{gate.api_url}/api/v1/me", headers={"cookie": f"holdgate-session={code}"}), 401
    )
    assert browser.post("/auth/link", json={"code": code}).status_code == 204
    assert browser.me().json()["name"] == "olga"
    assert "has been used" in assert_problem(browser.post("/auth/link", json={"code": code}), 401)["detail"]
    assert_problem(browser.change("POST", "/sign-in-links"), 403)


def test_a_keys_session_dies_with_the_key(keyed):
    browser, org = keyed
    assert browser.get("/auth/config").json() == {"oidc": False, "keys": True}
    assert_problem(browser.post("/auth/key", json={"key": org.agent}), 403)
    assert_problem(browser.post("/auth/key", json={"key": "hg_wrong"}), 401)
    key = org.gate.new_key("admin", org.name, "adam")
    cookie = browser.post("/auth/key", json={"key": key["key"]}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "Secure" not in cookie
    assert browser.change("PUT", "/judge", mode="off", daily_cap=5).status_code == 200
    org.gate.api("DELETE", f"/keys/{key['id']}", expect=200)
    assert_problem(browser.me(), 401, "this key has been revoked")


@pytest.mark.parametrize("headers", [{"sec-fetch-site": "same-site"}, {"origin": "http://127.0.0.1:1"}])
def test_another_site_cannot_sign_a_browser_in_or_out(keyed, headers):
    browser, org = keyed
    for route in ("key", "link", "logout"):
        refused = browser.post(f"/auth/{route}", json={"key": org.operator}, headers=headers)
        assert_problem(refused, 403, "this request came from another site")
    ours = {"origin": org.gate.api_url}
    assert browser.post("/auth/key", json={"key": org.operator}, headers=ours).status_code == 204


@pytest.mark.long
def test_a_session_is_secure_works_on_any_copy_and_ends_while_the_provider_is_down(provider, kafka):
    flags = {"public_url": "https://127.0.0.1:1", "session_lifetime": "4s"}
    with (
        IdentityProvider() as down,
        Gate(provider, kafka, roles=("api", "api-2"), **down.settings, **flags) as gate,
    ):
        down.down = True
        assert "cannot be reached" in assert_problem(gate.api("GET", "/me", down.token({})), 503)["detail"]
        key = gate.new_key("operator", "acme", "olga")["key"]
        address, _, code = gate.api("POST", "/sign-in-links", key, 201).json()["url"].partition("?code=")
        assert address == "https://127.0.0.1:1/#/sign-in"
        cookie = gate.http.post(f"{gate.api_url}/auth/link", json={"code": code}).headers["set-cookie"]
        assert cookie.startswith("__Host-") and "Secure" in cookie
        other, headers = f"{gate.url('api-2')}/api/v1", {"cookie": cookie.partition(";")[0]}
        assert gate.http.get(f"{other}/approvals/stream", headers=headers).text.startswith(": connected")
        assert "expired" in assert_problem(gate.http.get(f"{other}/me", headers=headers), 401)["detail"]
        assert gate.http.get(f"{other}/me", headers=headers | bearer(key)).status_code == 200

        code = gate.api("POST", "/sign-in-links", key, 201).json()["url"].partition("?code=")[2]
        cookie = gate.http.post(f"{gate.api_url}/auth/link", json={"code": code}).headers["set-cookie"]
        headers = {"cookie": cookie.partition(";")[0]}
        assert gate.http.post(f"{gate.api_url}/auth/logout", headers=headers).status_code == 204
        assert_problem(gate.http.get(f"{other}/me", headers=headers), 401, "this sign-in has ended")
