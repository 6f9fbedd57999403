"""A client that keeps cookies as a browser does, and a hold for it to decide."""

from urllib.parse import unquote

import httpx

CSRF = "x-holdgate-csrf"


class Browser(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=url, follow_redirects=True, trust_env=False, timeout=40)

    def lands_at(self, url="/auth/login", **query):
        return unquote(self.get(url, params=query or None).url.fragment)

    def me(self):
        return self.get("/api/v1/me")

    def change(self, method, path, **body):
        headers = {CSRF: self.me().json()["csrf_token"]}
        return self.request(method, f"/api/v1{path}", json=body or None, headers=headers)


def held_for(org, owner):
    """An approval of a call by an agent with that owner."""
    key = org.new_key("agent", "owned", owner=owner)
    call = {"tool": "transfer_usd", "arguments": {"amount": 5000}}
    return org.gate.api("POST", "/check", key, 200, json=call).json()
