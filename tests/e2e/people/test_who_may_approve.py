"""How the names and groups that an identity provider gives decide who may approve."""

import pytest

from tests.e2e.people.support import Browser, held_for
from tests.support import refunds
from tests.support.identity import entra_person, person
from tests.support.org import policy_of
from tests.support.problems import assert_problem


@pytest.mark.parametrize(
    "claims",
    [
        {"preferred_username": "Ann@Example.com"},
        {"email": "ann@example.com"},
        {"email": "ann@example.com", "email_verified": False},
        {"email": "a.smith@example.com", "email_verified": True, "upn": "ann@example.com"},
        {"upn": "ann_example.com#EXT#@tenant.example"},
        {"unique_name": "live.com#ann@example.com"},
        {"emails": [3, "ann@example.com"]},
    ],
)
def test_any_address_of_an_owners_bars_them(identity, org, browser, claims):
    ann = entra_person("ann", "operator", org.name, preferred_username=None) | claims
    held = held_for(org, "ann@example.com")
    assert "that they own" in org.decide(held, "approve", 403, identity.token(ann)).text
    identity.signs_in(ann)
    browser.lands_at()
    assert browser.me().json()["name"] in ("pairwise-ann", "a.smith@example.com")
    assert_problem(browser.change("POST", f"/approvals/{held['id']}/approve"), 403)
    bob = identity.token(entra_person("bob", "operator", org.name))
    approved = org.decide(held, "approve", token=bob).json()
    assert (approved["decided_by"], approved["warnings"]) == ("pairwise-bob", [])


def test_the_user_info_endpoint_gives_what_a_token_lacks(identity, gate, org, browser):
    identity.user_info["00u1"] = person("ann", "operator", org.name, sub="00u1")
    identity.signs_in({"sub": "00u1"})
    browser.lands_at()
    assert browser.me().json()["name"] == "ann@example.com"

    def name(**claims):
        token = identity.token({"roles": ["operator"], "org": org.name} | claims)
        asked = identity.paths.count("/userinfo")
        (name,) = {gate.api("GET", "/me", token, 200).json()["name"] for _ in range(2)}
        assert identity.paths.count("/userinfo") == asked + 1
        return name

    identity.user_info["login"] = identity.user_info["00u1"]
    assert name(sub="login", uid="00u1") == "ann@example.com"
    assert name(sub="login", uid="00u2") == "login"  # the answer is about somebody else
    assert name(sub="00u1", email="boss@example.com") == "00u1"  # another address was verified


def test_a_person_with_no_address_is_told_so_and_refused_while_it_may_be_an_outage(
    identity, gate, org, monkeypatch
):
    held, claims = held_for(org, "ann@example.com"), {"sub": "ci", "roles": ["operator"], "org": org.name}
    with monkeypatch.context() as patch:
        patch.setattr(identity, "user_info_down", True)
        refused = org.decide(held, "approve", 403, identity.token(claims | {"jti": "1"}))
    assert "user-info endpoint failed" in refused.text
    token = identity.token(claims)
    assert "can never match" in gate.api("GET", "/me", token).json()["warnings"][0]
    assert "can never match" in gate.cli("approvals", "approve", held["id"], token=token).stderr


def test_a_new_key_warns_of_an_owner_that_can_never_match(identity, gate, org, browser):
    def warns(owner):
        made = gate.api("POST", "/keys", org.admin, 201, json={"role": "agent", "name": "a", "owner": owner})
        return "can never match" in made.headers.get("x-holdgate-warnings", "")

    assert [warns(owner) for owner in ("Ann Smith", "ann@example.com", "Adam")] == [True, False, False]
    identity.signs_in(entra_person("ann", "operator", org.name, preferred_username=None))
    browser.lands_at()
    assert [warns(owner) for owner in ("ann@example.com", "object-ann")] == [True, False]


def test_one_person_under_two_names_does_not_make_a_quorum(identity, gate):
    org = gate.new_org(policy_of({"tool": "*", "verdict": "ask", "approvals": 2}))
    ann = person("ann", "operator", org.name)
    tokens = [identity.token(ann), identity.token(ann | {"email": None})]
    for first, second in (tokens, tokens[::-1]):
        held = held_for(org, "")
        org.decide(held, "approve", 200, first)
        org.decide(held, "approve", 409, second)


def test_an_owner_cannot_approve_from_slack_under_their_subject(identity, gate, org, browser, slack):
    connection = slack.connect(org, sso_users={"U1": "pairwise-ann", "U2": "pairwise-bob"})
    held = held_for(org, "ann@example.com")
    assert "sign in to the console once" in slack.press(gate, connection, "approve", held, "U1").text
    for name in ("ann", "bob"):
        identity.signs_in(entra_person(name, "operator", org.name))
        browser.lands_at()
    assert "that they own" in slack.press(gate, connection, "approve", held, "U1").text
    assert slack.press(gate, connection, "approve", held, "U2").status_code == 200


def held_for_finance(org):
    call = {"tool": "refund", "arguments": refunds.LARGE.arguments}
    return org.gate.api("POST", "/check", org.agent, 200, json=call).json()


def test_a_tokens_groups_count_for_approvers_and_an_unverified_address_does_not(identity, gate):
    org = gate.new_org(refunds.REFUNDS)
    held = held_for_finance(org)
    for claims, status in (
        ({"groups": ["sales"]}, 403),
        ({"email": "dana@example.com", "email_verified": False}, 403),
        ({"groups": ["sales", 7, "Finance"]}, 200),
    ):
        org.decide(held, "approve", status, identity.token(person("ann", "operator", org.name, **claims)))


def test_the_console_and_slack_go_by_the_groups_of_the_latest_sign_in(identity, gate, browser, slack):
    org = gate.new_org(refunds.REFUNDS)
    connection = slack.connect(org, sso_users={"U1": "ann@example.com"})
    first, second, third = (held_for_finance(org) for _ in range(3))
    assert "no groups of yours" in slack.press(gate, connection, "approve", first, "U1").text
    many = [f"{number:036}" for number in range(200)]  # more than a cookie holds
    identity.signs_in(person("ann", "operator", org.name, groups=[*many, "finance"]))
    browser.lands_at()
    assert browser.change("POST", f"/approvals/{first['id']}/approve").status_code == 200
    assert slack.press(gate, connection, "approve", second, "U1").status_code == 200
    identity.signs_in(person("ann", "operator", org.name))
    with Browser(gate.api_url) as another:
        another.lands_at()
    assert browser.change("POST", f"/approvals/{third['id']}/approve").status_code == 403
    assert slack.press(gate, connection, "approve", third, "U1").status_code == 403
    assert slack.press(gate, connection, "deny", third, "U1").status_code == 200
