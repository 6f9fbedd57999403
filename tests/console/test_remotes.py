"""Upstreams and MCP servers, in a real browser."""

from playwright.sync_api import expect

from tests.console.browser import button
from tests.support.mcp import HttpClient, Server, names_in, tool
from tests.support.provider import CHAT, Reply


def test_an_admin_adds_tests_changes_and_removes_an_upstream(console, org):
    gate, script = console.gate, console.gate.provider.script(CHAT.reply())
    page = console.new_page()
    page.goto(gate.api("POST", "/sign-in-links").json()["url"])
    page.get_by_role("navigation").wait_for()
    page.goto(f"/#/upstreams?org={org.name}")
    button(page, "Add an upstream").click()
    page.get_by_label("Name").fill("local")
    page.get_by_label("URL").fill(f"{gate.provider.url}/{script.token}/v1")
    page.get_by_label("Credential").fill("dummy key")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("a key is one word")
    page.get_by_label("Credential").fill("dummy-key")
    button(page, "Save").click()
    button(page, "Test").click()
    expect(page.get_by_text("accepts the credential")).to_be_visible()

    button(page, "Change…").click()
    page.get_by_label("Only these models").fill("script*, <b>")
    button(page, "Save").click()
    expect(page.get_by_role("cell", name="script*, <b>")).to_be_visible()
    assert org.send(Reply(status=500)).status_code == 200
    assert (
        script.requests[-1].headers["authorization"] == "Bearer dummy-key"
        and "dummy-key" not in page.content()
    )

    button(page, "Remove…").click()
    button(page, "Remove").click()
    expect(page.get_by_text("None. Agents go to")).to_be_visible()


def test_an_admin_adds_an_mcp_server_and_accepts_only_the_change_that_was_shown(console, org):
    page, client = console.new_page(), HttpClient(org)
    page.goto(console.gate.api("POST", "/sign-in-links").json()["url"])
    page.get_by_role("navigation").wait_for()
    page.goto(f"/#/mcp?org={org.name}")
    with Server() as server:

        def listed(description):
            server.tools = [tool("look", description)]
            return names_in(client.ask("tools/list"))

        button(page, "Add an MCP server").click()
        page.get_by_label("Name").fill("shop")
        page.get_by_label("URL").fill(server.url)
        button(page, "Save").click()
        expect(page.get_by_text("/mcp/shop")).to_be_visible()
        assert [listed("Looks."), listed("<img src=x>\u202e")] == [["look"], []]
        page.reload()
        button(page, "Review…").click()
        expect(page.locator("ins")).to_contain_text("<img src=x>\\u202e")
        listed("Worse.")
        button(page, "Accept").click()
        expect(page.get_by_role("alert")).to_contain_text("changed again")
        button(page, "Cancel").click()
        button(page, "Review…").click()
        button(page, "Accept").click()
        expect(page.get_by_text("Accepted.")).to_be_visible()
        assert listed("Worse.") == ["look"]
