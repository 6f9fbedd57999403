"""Takes every page, wide and narrow, light and dark: `python -m tests.console.screenshots FOLDER`.

docs/images/approvals.png is a copy of approvals-wide-light.png.
"""

import sys
from pathlib import Path

from playwright.sync_api import expect

from holdgate.infra.demo.responses import ToolCall
from tests.console.browser import check, opened, running_console
from tests.support.org import Org

SIZES = {"wide": {"width": 1280, "height": 720}, "narrow": {"width": 390, "height": 780}}
PAYMENT_RULES = [
    {"id": "two-people", "tool": "transfer_usd", "arg_gt": {"amount": 25_000}, "verdict": "escalate"}
    | {"approvals": 2, "summary": "transfers over $25,000 need two people"},
    {"id": "large", "tool": "transfer_usd", "arg_gt": {"amount": 1000}, "verdict": "escalate"}
    | {"timeout": "5m", "summary": "large transfer"},
    {"id": "no-deletes", "tool": "delete_*", "verdict": "reject", "summary": "agents may not delete"},
]
CODING_RULES = [
    {"id": "shell", "tool": "Bash", "verdict": "judge", "summary": "shell commands are reviewed"},
    {
        "id": "patches",
        "tool": "apply_patch",
        "verdict": "escalate",
        "summary": "changes to code are reviewed",
    },
]
POLICY = {
    "inspectors": [{"name": "payments", "rules": PAYMENT_RULES}, {"name": "coding", "rules": CODING_RULES}]
}
PATCH = """*** Begin Patch
*** Update File: billing/refunds.py
@@ def refund(order, amount):
-    if amount > order.total:
-        raise RefundTooLarge(order.id)
+    amount = min(amount, order.total)
     return gateway.refund(order.charge_id, amount)
*** End Patch"""
WIRE = {
    "payee": "Northwind Logistics GmbH",
    "amount": 48_250.75,
    "account": "DE89 3704 0044 0532 0130 00",
    "invoice": "INV-2291",
    "memo": "Q4 freight. The bank details changed, as their email of this morning says.",
    "same_day": True,
}


def populate(console):
    """A morning's work in the org acme. Gives the approvals that are left waiting."""
    org = Org(console.gate, None)
    org.name = "acme"
    org.set_policy({"inspectors": POLICY["inspectors"][:1]})
    org.set_policy(POLICY)
    org.agent = org.new_key("agent", "payables-bot", group="finance", owner="marta@example.com")
    coder = org.new_key("agent", "release-agent", group="platform")
    org.gate.api("PUT", "/judge", org.admin, 200, json={"mode": "shadow"})
    for number in range(40):
        org.call(ToolCall(("lookup_invoice", "send_email", "lookup_invoice", "delete_user")[number % 4], {}))
    for command, approvals, denials in (("git status", 9, 0), ("ls src", 3, 0), ("cat notes.txt", 2, 2)):
        for outcome in ["approved"] * approvals + ["denied"] * denials:
            asked = check(org, "Bash", {"command": command}, coder, attended=True, permission_mode="default")
            org.gate.api("POST", f"/check/{asked['id']}/outcome", coder, 200, json={"outcome": outcome})
    org.decide(check(org, "transfer_usd", {"payee": "Unknown Ltd", "amount": 4900}), "deny")
    grant = {"for": "1h", "uses": 20, "when": "args.amount < 2000"}
    org.decide(check(org, "transfer_usd", {"payee": "Contoso", "amount": 1800}), "approve", grant=grant)
    console.judge.answer("ask", 0.91, "destructive")
    deploy = "kubectl -n prod rollout restart deploy/api &&\n  kubectl -n prod delete pod -l app=worker"
    waiting = {
        "approvals": check(org, "transfer_usd", WIRE),
        "command": check(org, "Bash", {"command": deploy, "description": "Restart the API"}, coder),
        "patch": check(org, "apply_patch", {"input": PATCH}, coder),
        "hostile": check(
            org, "transfer_usd", {"payee": "Fabrikam\u202e dtL", "amount": 7400, "memo": "<b>ok</b>"}
        ),
    }
    org.decide(waiting["approvals"], "approve", token=org.new_key("operator", "omar@example.com"))
    return waiting


def main(folder):
    def take(name, page):
        for size, viewport in SIZES.items():
            page.set_viewport_size(viewport)
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=folder / f"{name}-{size}-{scheme}.png", animations="disabled")
        page.set_viewport_size(SIZES["wide"])

    with running_console() as console:
        waiting = populate(console)
        page = console.new_page()
        page.goto("/")
        page.get_by_role("link").wait_for()
        take("sign-in", page)
        page = console.sign_in("dana", "admin", "acme")
        opened(page, waiting["approvals"]["id"])
        take("queue", page)
        for name, approval in waiting.items():
            page.goto(f"/#/approvals/{approval['id']}")
            opened(page, approval["id"])
            take(name, page)
        for route in (
            "grants",
            "judge",
            "rule?tool=Read&verdict=judge&tier=interactive&agent=release-agent",
            "activity",
        ):
            page.goto(f"/#/{route}")
            page.locator("main .card").first.wait_for()
            expect(page.locator(".spinner")).to_have_count(0)
            take(route.partition("?")[0], page)
        page.get_by_role("button", name="Set rule").nth(5).click()
        page.get_by_role("dialog").wait_for()
        take("set-rule", page)
        page.goto("/#/policies")
        page.get_by_text("Valid.").wait_for()
        take("policies", page)
        editor = page.get_by_label("Policy", exact=True)
        editor.fill(editor.input_value().replace("1000", "5000"))
        page.get_by_role("button", name="Replay and save").click()
        page.get_by_text("would now pass").wait_for()
        take("replay", page)
        assert not console.faults, console.faults


if __name__ == "__main__":
    main(Path(sys.argv[1]))
