"""Slack: one message for each approval, kept up to date, and the signature on what Slack sends back."""

import hmac
from contextlib import aclosing
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json

from holdgate.schemas.control import SlackConnected
from holdgate.schemas.events import Held
from holdgate.schemas.notifications import Posted, Thread
from holdgate.streams.addresses import ANYWHERE
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.notify.config import NotifyConfig
from holdgate.streams.notify.courier import Courier, open_secret
from holdgate.streams.notify.http import DeliveryError, Poster
from holdgate.streams.notify.notices import Notable
from holdgate.streams.notify.slack_message import message, refusal, tools_message
from holdgate.streams.notify.tools import ToolNews

_SKEW_S = 300
_ANSWER_BYTES = 1024 * 1024
_UNCHANGEABLE = ("message_not_found", "cant_update_message", "edit_window_closed")


class _Answer(BaseModel):
    ok: bool
    error: str = Field("", pattern=r"^[a-z0-9_]{0,80}$")
    channel: str = Field("", max_length=40)
    ts: str = Field("", max_length=40)


class SlackCourier(Courier[SlackConnected]):
    kind = "slack"

    def _poster(self) -> Poster:
        return Poster(ANYWHERE, self._tools.config.slack_url)

    def _opens_with(self, event: Notable | ToolNews) -> bool:
        return isinstance(event, Held | ToolNews)

    def _is_finished(self, thread: Thread) -> bool:
        return thread.ended

    async def _deliver(self, poster: Poster, thread: Thread) -> int:
        """Shows only the latest state, so an approval that has ended is never posted with buttons."""
        tools, slack, count = self._tools, self.destination, len(thread.unsent)
        if isinstance(event := await tools.notices.event(thread.unsent[-1]), ToolNews):
            content = tools_message(event, tools.config.servers_link(event.org))
        else:
            content = message(await tools.notices.notice(slack, thread.unsent[-1], thread.first))
        if thread.posted:
            method, place = "chat.update", thread.posted._asdict()
        else:
            method, place = "chat.postMessage", {"channel": slack.channel}
        answer = await _call(poster, tools.config, tools.sealer, slack, method, content | place)
        if not (answer.ok or answer.error in _UNCHANGEABLE):
            raise DeliveryError(f"Slack refused {method}: {answer.error}")
        thread.posted = thread.posted or Posted(answer.channel, answer.ts)
        return count


async def tell_refusal(
    config: NotifyConfig, sealer: Sealer, slack: SlackConnected, user: str, cause: str
) -> None:
    """Slack does not show the body of our answer to a press, so the cause goes in a private message."""
    async with aclosing(Poster(ANYWHERE, config.slack_url)) as poster:
        content = refusal(cause) | {"channel": slack.channel, "user": user}
        await _call(poster, config, sealer, slack, "chat.postEphemeral", content)


def signature_fault(secret: str, timestamp: str, signature: str, body: bytes, now_s: int) -> str:
    """Why this request cannot be taken as Slack's, or nothing."""
    if not (timestamp and signature):
        return "the request has no X-Slack-Signature or no X-Slack-Request-Timestamp"
    if not (timestamp.isascii() and timestamp.isdecimal() and len(timestamp) < 20):
        return "X-Slack-Request-Timestamp is not a Unix time"
    expected = hmac.digest(secret.encode(), f"v0:{timestamp}:".encode() + body, "sha256")
    if not hmac.compare_digest(f"v0={expected.hex()}".encode(), signature.encode()):
        return "the signature does not match this connection's signing secret"
    if abs(now_s - int(timestamp)) > _SKEW_S:
        return f"the request is stale: its timestamp is over {_SKEW_S} s from this server's clock"
    return ""


async def _call(
    poster: Poster,
    config: NotifyConfig,
    sealer: Sealer,
    slack: SlackConnected,
    method: str,
    content: dict[str, Any],
) -> _Answer:
    headers = {"Authorization": f"Bearer {open_secret(sealer, slack, slack.bot_token)}"}
    body = b""
    async with poster.post(f"{config.slack_url}/{method}", to_json(content), headers) as answer:
        while chunk := await answer.content.read(_ANSWER_BYTES - len(body)):
            body += chunk
    try:
        return _Answer.model_validate_json(body)
    except ValidationError:
        raise DeliveryError(f"the answer to {method} is not Slack's: see --slack-url") from None
