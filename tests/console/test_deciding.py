"""An operator decides what they meant to: the queue, notes, shortcuts and grants."""

import asyncio
import json
import re
import time

import aiohttp
import pytest
from playwright.sync_api import expect

from holdgate.schemas.text import visible
from tests.console.browser import PHONE, button, check, hold, opened
from tests.support import refunds
from tests.support.org import LARGE, bearer, policy_of
from tests.support.provider import Reply, Shape
from tests.support.waiting import in_background

ASK_ALWAYS = policy_of(default="escalate")
APPROVE, DENY, GRANT = (f"Control+Shift+{key}" for key in ("Enter", "D", "G"))
PROSE = "so I reject this payment\njust a bad gag\t and a dud \t\n A D G\t \n"


def statuses(org, *ids):
    return [org.status({"id": id}) for id in ids]


def test_a_held_call_arrives_and_one_key_lets_the_agent_continue(console, org):
    page = console.sign_in("olga", "operator", org.name)
    expect(page.get_by_text("All clear")).to_be_visible()
    approval, answer = org.hold()
    panel = opened(page, approval["id"])
    expect(panel.locator(".arguments")).to_have_text("customeracmeamount5000")
    expect(panel.locator(".countdown")).to_have_text(re.compile(r"1\dm \d+s left"))
    page.keyboard.type("nand paid")
    page.keyboard.press("Enter")
    assert not answer.done()
    page.keyboard.press(APPROVE)
    assert "transfer_usd" in answer.result(20).raise_for_status().text
    expect(panel).to_contain_text(re.compile("Approved by olga@example.com on .*: and paid"))


def test_a_key_never_lands_on_a_call_that_was_not_seen(console, org):
    first, second, third = ids = [hold(org) for _ in range(3)]
    page = console.sign_in("olga", "operator", org.name)
    page.clock.install()
    panel = opened(page, first)
    org.decide({"id": first}, "deny")
    expect(panel).to_contain_text("Denied by olga")
    page.keyboard.press(APPROVE)  # meant for the first

    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 10"))
    page.keyboard.press("j")
    page.locator(f"article[data-id='{second}']").wait_for()
    for key in ("Control", "Shift", "Enter"):  # as soon as it shows
        page.keyboard.down(key)
    page.clock.resume()
    opened(page, second)
    page.keyboard.down("Enter")  # the key repeats
    for key in ("Control", "Shift", "Enter"):
        page.keyboard.up(key)
    page.keyboard.press(DENY)
    expect(opened(page, second)).to_contain_text("Denied by olga@example.com")
    page.keyboard.press(DENY)
    page.keyboard.press("j")
    opened(page, third)
    assert statuses(org, *ids) == ["denied", "denied", "pending"]


def decisions_sent(page):
    sent = []
    page.on("request", lambda request: request.method != "GET" and sent.append(request.url))
    return sent


def type_prose(page, text=PROSE):
    for index, part in enumerate(text.split("\t")):
        if index:
            page.keyboard.press("Tab")
        page.keyboard.type(part)


def test_a_note_keeps_its_words_while_the_call_loads_and_after_it_ends(console, org):
    first, second, _ = [hold(org) for _ in range(3)]
    page = console.sign_in("olga", "operator", org.name)
    panel, sent, note = opened(page, first), decisions_sent(page), page.get_by_label("Note")
    page.keyboard.type("nso I ")
    org.decide({"id": first}, "deny")
    expect(panel).to_contain_text("Denied by olga")
    page.keyboard.type("reject this\n payment")
    expect(note).to_have_value("so I reject this payment")

    loading = []
    page.route(f"**/approvals/{second}", lambda route: loading.append(route))
    page.keyboard.press("Escape")
    page.keyboard.type("jnjust a ")
    expect(note).to_have_value("just a ")
    loading[0].continue_()
    opened(page, second)
    page.keyboard.type("bad idea")
    expect(note).to_have_value("just a bad idea")
    assert sent == []


def test_prose_decides_nothing_wherever_the_focus_is(console, org):
    first, _ = hold(org), hold(org)
    page = console.sign_in("olga", "operator", org.name)
    opened(page, first)
    sent = decisions_sent(page)
    page.keyboard.type("adg")
    page.keyboard.type("just a moment")
    opened(page, first)  # the j was taken back
    for control in (page.get_by_label("Note"), *page.locator(".choices button").all()):
        control.focus()
        type_prose(page, " \na d\n")
    page.get_by_label("Note").focus()
    type_prose(page)
    page.keyboard.press(GRANT)
    for control in page.locator("dialog :is(h2, input, [type=submit])").all():
        control.focus()
        page.keyboard.press("Enter")
    page.keyboard.press("Space")
    button(page, "Cancel").click()
    assert sent == []
    button(page, "Deny").focus()
    page.keyboard.press(APPROVE)  # presses the button that has the focus
    expect(opened(page, first)).to_contain_text("Denied by olga@example.com")


def test_a_filter_closes_the_call_that_it_hides(console, org):
    first, second = hold(org), hold(org, arguments={"amount": 7777, "to": "zed"})
    page = console.sign_in("olga", "operator", org.name)
    opened(page, first)
    page.keyboard.type("/nothing")
    expect(page.get_by_text("Nothing is open")).to_be_visible()
    page.keyboard.press(APPROVE)
    page.get_by_label("Filter").fill("zed")
    page.keyboard.press("Enter")
    panel = opened(page, second)
    page.keyboard.press(APPROVE)
    expect(panel).to_contain_text("Approved by")
    assert statuses(org, first, second) == ["pending", "approved"]


def test_tapping_one_spot_decides_one_call(console, org):
    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    ids = [hold(org) for _ in range(12)]
    page = console.sign_in("olga", "operator", org.name, f"/approvals/{ids[0]}", **PHONE)
    panel = opened(page, ids[0])
    spot = centre(button(page, "Approve"))
    page.touchscreen.tap(*spot)
    expect(panel).to_contain_text("Approved by")
    page.touchscreen.tap(*spot)
    assert centre(button(page, "Approve")) == spot
    button(page, "Back to the list").tap()
    expect(page.locator(".queue button")).to_have_count(12)

    def tap(at):
        """The touch carries its own time, so a slow machine does not stretch the gap."""
        for kind, points in (("touchStart", [{"x": spot[0], "y": spot[1]}]), ("touchEnd", [])):
            devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": at})

    devtools, began = page.context.new_cdp_session(page), time.time()
    tap(began)  # on a row, and then on the button that takes its place
    page.locator(f"article[data-armed]:not([data-id='{ids[0]}'])").wait_for()
    tap(began + 0.5)
    expect(page.get_by_text("looked like a double tap")).to_be_visible()
    assert statuses(org, *ids) == ["approved"] + ["pending"] * 11


def test_a_grant_covers_the_approved_tool_unless_it_is_widened(console):
    org = console.gate.new_org(policy_of({"tool": "db_*", "verdict": "escalate"}))
    id = hold(org, "db_select")
    page = console.sign_in("olga", "operator", org.name)
    panel = opened(page, id)
    page.keyboard.press(GRANT)
    page.keyboard.press(APPROVE)
    expect(panel).to_contain_text("with a grant that covers db_select")
    id = hold(org, "db_drop_table")
    expect(page.locator(".queue")).to_contain_text("db_drop_table")
    page.keyboard.press("j")
    panel = opened(page, id)
    page.keyboard.press(GRANT)
    page.get_by_label("Every tool that the rule takes: db_*").check()
    button(page, "Approve and grant").click()
    expect(panel).to_contain_text("with a grant that covers db_*")
    page.get_by_role("link", name="Grants").click()
    expect(page.locator("td[data-label=Covers] code")).to_have_text(["db_*", "db_select"])


def test_hostile_arguments_are_harmless_text_and_are_paged_through_before_approval(console):
    org = console.gate.new_org(ASK_ALWAYS)
    hostile = "<img src=x onerror=alert(1)>\x1b[2J\u202egpj.exe\u200b\u00a0\u3164\r\U000e0041"
    fields = json.dumps({hostile: hostile, "quoted": "5000", "body": "long line\n" * 100_000})
    id = hold(org, f"<b>{hostile}", fields[:-1] + ', "exact": 10000000000000000000001.10}')
    repeated = hold(org, "pay", '{"amount": 1, "amount": 9000}')
    page = console.sign_in("olga", "operator", org.name, f"/approvals/{id}")
    panel = opened(page, id)
    expect(panel.locator("h3")).to_have_text(visible(f"<b>{hostile}"))
    expect(panel.locator(".arguments dt").first).to_have_text(visible(hostile))
    expect(panel.locator(".string, .literal")).to_have_text(
        [visible(hostile), '"5000"', "10000000000000000000001.10"]
    )
    shown = page.locator("main").text_content()
    assert shown == visible(shown, keep="\n")
    assert len(shown) < 10_000
    assert page.locator("main img").count() == 0
    expect(panel.get_by_text("Part of the arguments is folded")).to_be_visible()

    page.keyboard.press(APPROVE)
    expect(page.get_by_text("there was more to read")).to_be_visible()
    assert statuses(org, id) == ["pending"]
    panel.get_by_role("button", name="997,000 characters are folded").click()
    panel.get_by_role("button", name="967,000 characters are folded").wait_for()
    panel.locator(".body").press("End")
    expect(panel.locator(".literal")).to_be_in_viewport()
    page.keyboard.press("j")
    expect(opened(page, repeated).locator("pre")).to_have_text('{"amount": 1, "amount": 9000}')


def test_what_an_approval_would_also_release_is_shown(console):
    masking = {"tool": "lookup", "verdict": "redact", "redact": ["ssn"]}
    org = console.gate.new_org(policy_of(masking, default="escalate"))
    content = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "weather"}},
        {"type": "tool_use", "id": "t1", "name": "lookup", "input": {"ssn": "078-05-1120"}},
    ]
    body = json.dumps({"type": "message", "role": "assistant", "content": content}).encode()
    ran, _ = org.hold(lambda: org.send(Reply(body), Shape("anthropic", False)))
    stream = Shape("anthropic", True)
    two_ways = stream.reply(LARGE)
    two_ways.body = re.sub(rb'"input": ?\{\}', b'"input": {"amount": 77}', two_ways.body)
    ambiguous, _ = org.hold(lambda: org.send(two_ways, stream))

    page = console.sign_in("olga", "operator", org.name)
    notices = opened(page, ran["id"]).locator(".notice")
    expect(notices).to_contain_text(["has already run this call"])
    expect(page.get_by_label("Keep redactions")).to_be_checked()
    page.keyboard.press("j")
    panel = opened(page, ambiguous["id"])
    expect(panel).to_contain_text("more than one way")
    assert {"77", "5000"} <= set(panel.locator(".literal").all_text_contents())
    for approval in (ran, ambiguous):
        org.decide(approval, "deny")


@pytest.mark.long
def test_two_thousand_pending_draw_one_page_and_can_be_decided(console, org):
    async def hold_many():
        connector = aiohttp.TCPConnector(limit=32)
        async with aiohttp.ClientSession(
            console.gate.api_url, connector=connector, headers=bearer(org.agent)
        ) as http:

            async def one(number):
                body = {"tool": "transfer_usd", "arguments": {"amount": 5000, "to": f"payee-{number}."}}
                async with http.post("/api/v1/check", json=body) as response:
                    return (await response.json())["approval_id"]

            return await asyncio.gather(*map(one, range(2000)))

    ids = in_background(asyncio.run, hold_many()).result(120)
    page = console.sign_in("olga", "operator", org.name)
    expect(button(page, "Pending 2,000")).to_be_visible()
    assert page.locator("*").count() < 1000
    page.get_by_label("Filter").fill("payee-1777.")
    page.locator(".queue button").click()
    opened(page, ids[1777])
    page.keyboard.press(APPROVE)
    expect(button(page, "Pending 1,999")).to_be_visible()
    assert statuses(org, ids[1777]) == ["approved"]


def test_the_queue_catches_up_after_losing_its_feed(console, org):
    gone = hold(org)
    page = console.sign_in("olga", "operator", org.name)
    panel = opened(page, gone)
    page.route("**/approvals/stream*", lambda route: route.abort())
    page.evaluate("stop()")
    expect(page.get_by_text("The list may be out of date")).to_be_visible()
    org.decide({"id": gone}, "deny")
    hold(org, arguments={"amount": 7777})
    page.unroute_all()
    expect(page.locator(".queue")).to_contain_text("7777")
    expect(panel).to_contain_text("Denied by olga")
    expect(button(page, "Pending 1")).to_be_visible()


def test_a_quorum_shows_its_progress_on_a_phone(console):
    org = console.gate.new_org(policy_of({"tool": "*", "verdict": "escalate", "approvals": 2}))
    id = hold(org)
    page = console.sign_in("ines", "operator", org.name, viewport={"width": 390, "height": 780})
    page.locator(f"article[data-id='{id}'][data-armed]").wait_for(state="attached")
    page.keyboard.press(DENY)  # only the list is on screen
    page.locator(".queue button").click()
    panel = opened(page, id)
    button(page, "Approve").click()
    expect(panel).to_contain_text("1 of 2 approvals")
    expect(button(page, "Approve")).to_be_disabled()
    org.decide({"id": id}, "approve")
    expect(panel).to_contain_text("Approved by ines@example.com and olga")


def test_a_grant_is_made_used_and_revoked(console, org):
    id = hold(org)
    page = console.sign_in("olga", "operator", org.name)
    panel = opened(page, id)
    page.keyboard.press(GRANT)
    page.get_by_label("Only when").fill("args.amount <")
    button(page, "Approve and grant").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_be_visible()
    page.get_by_label("Only when").fill("args.amount < 6000")
    button(page, "Approve and grant").click()
    expect(panel).to_contain_text("with a grant")
    assert org.call(LARGE).status_code == 200
    page.get_by_role("link", name="Grants").click()
    expect(page.locator("tbody tr")).to_contain_text("args.amount < 600019 of 20")
    button(page, "Revoke").click()
    expect(page.locator("tbody .badge")).to_have_text("revoked")
    assert check(org, *LARGE)["decision"] == "ask"


def test_an_operator_reads_the_context_and_ticks_the_calls_that_they_may_approve(console):
    org = console.gate.new_org(refunds.REFUNDS)
    written = "<img src=x onerror=alert(1)>\u202e"
    reply = Shape("chat", False).reply(refunds.REFUND, refunds.LARGE, text=written)
    approval, answer = org.hold(lambda: org.send(reply))
    page = console.sign_in("olga", "operator", org.name, viewport={"width": 1280, "height": 1100})
    panel = opened(page, approval["id"])
    expect(panel.locator(".context")).to_contain_text(visible(written))
    expect(panel.locator("img")).to_have_count(0)
    expect(panel).to_contain_text("Only finance or dana@example.com may approve refund")
    expect(button(page, "Approve")).to_be_disabled()
    page.get_by_label("Approve 1. refund").uncheck()
    page.keyboard.press("Space")  # stray typing does not tick it again
    expect(button(page, "Grant…")).to_be_disabled()
    button(page, "Approve 1 of 2").click()
    assert answer.result(20).json()["approved_calls"] == [0]
    expect(panel).to_contain_text(re.compile("Approved in part by olga@example.com on .*, for 0. refund"))


def test_the_console_keeps_redactions_unless_told_not_to_and_shows_voters_notes(console):
    org = console.gate.new_org(refunds.REFUNDS)
    approval, answer = org.hold(lambda: org.call(refunds.HUGE, refunds.CHARGE))
    page = console.sign_in("olga", "operator", org.name, viewport={"width": 1280, "height": 1100})
    panel = opened(page, approval["id"])
    org.decide(approval, "approve", token=org.admin, reason="rang them")
    expect(panel.locator(".votes")).to_have_text("adam: rang them")
    expect(panel.get_by_role("checkbox")).to_have_count(1)  # a quorum approves every call or none
    page.keyboard.press(APPROVE)
    assert refunds.CARD not in answer.result(20).raise_for_status().text
    approval, answer = org.hold(lambda: org.call(refunds.REFUND, refunds.CHARGE))
    page.locator(".queue li").nth(1).wait_for()
    page.keyboard.press("j")
    opened(page, approval["id"])
    page.get_by_label("Keep redactions").uncheck()
    page.keyboard.press(APPROVE)
    assert refunds.CARD in answer.result(20).text
