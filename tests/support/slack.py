"""A stand-in for Slack's Web API on loopback, and presses of a message's buttons."""

import hashlib
import hmac
import json
import time
from urllib.parse import urlencode

from tests.support.receiver import Receiver

TEAM, CHANNEL = "T0TEAM", "C0CHANNEL"
BOT_TOKEN, SIGNING_SECRET = "dummy-bot-token", "dummy-signing-secret"


class Slack(Receiver):
    def __init__(self):
        super().__init__()
        self.status = 200
        self.error = None
        """What every method fails with."""
        self.messages = {}
        """Each message as it stands, by its `ts`."""

    def answer_body(self, request):
        error = self.error if request.headers["authorization"] == f"Bearer {BOT_TOKEN}" else "invalid_auth"
        if error:
            return json.dumps({"ok": False, "error": error}).encode()
        ts = request.json.get("ts") or f"1700000000.{len(self.messages):06}"
        if request.path != "/chat.postEphemeral":
            self.messages[ts] = request.json
        return json.dumps({"ok": True, "channel": CHANNEL, "ts": ts}).encode()

    def calls(self, method, about, count=1):
        """The bodies of the calls of that method that hold that text, once there are that many."""
        fitting = self.received(count, lambda r: r.path == f"/{method}" and about.encode() in r.body)
        return [request.json for request in fitting]

    def connect(self, org, **fields):
        settings = {
            "bot_token": BOT_TOKEN,
            "signing_secret": SIGNING_SECRET,
            "channel": CHANNEL,
            "team": TEAM,
        }
        return org.gate.api("PUT", "/notifications/slack", org.admin, 200, json=settings | fields).json()

    def press(self, gate, connection, action, approval, user, team=TEAM, **signing):
        payload = {
            "type": "block_actions",
            "user": {"id": user},
            "team": {"id": team},
            "actions": [{"action_id": action, "value": approval["id"]}],
            "response_url": f"{self.url}/response-url",
        }
        return send_signed(gate, connection, urlencode({"payload": json.dumps(payload)}).encode(), **signing)


def send_signed(gate, connection, body, secret=SIGNING_SECRET, age=0):
    timestamp = str(int(time.time()) - age)
    digest = hmac.new(secret.encode(), f"v0:{timestamp}:".encode() + body, hashlib.sha256).hexdigest()
    headers = {
        "content-type": "application/x-www-form-urlencoded",
        "x-slack-request-timestamp": timestamp,
        "x-slack-signature": f"v0={digest}",
    }
    url = f"{gate.api_url}/api/v1/slack/interactions/{connection['id']}"
    return gate.http.post(url, content=body, headers=headers)


def parts(value):
    """Every object in a message, however deep."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from parts(item)


def buttons(message):
    return {part["action_id"]: part for part in parts(message) if part.get("type") == "button"}


def words(message):
    return "\n".join(part["text"] for part in parts(message["blocks"]) if isinstance(part.get("text"), str))
