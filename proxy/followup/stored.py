"""Responses that the provider has stored in another form than the agent got them in.

A live stream that was spliced has its first response's id, and the provider has that one with the refused call
unanswered. It also keeps a call that policy removed. An alias in the log lets any proxy mend a request that
refers to such a response.
"""

from contextlib import suppress

from holdgate.proxy.followup.next_request import document_of
from holdgate.proxy.governed.turn import Decided, Turn
from holdgate.proxy.http.problems import unreadable
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.reading import ResponseReader
from holdgate.proxy.upstream.client import Rewritten
from holdgate.proxy.wire import Unreadable, values
from holdgate.proxy.wire.dialect import CannotFollowError, entries, plain_object
from holdgate.proxy.wire.masking import NOTICE
from holdgate.proxy.wire.responses import followup as responses
from holdgate.proxy.wire.responses import items
from holdgate.proxy.wire.responses.redaction import NOTICE_ID
from holdgate.proxy.wire.values import Object
from holdgate.schemas.custody import Alias, RemovedCall
from holdgate.schemas.durations import DAY_MS
from holdgate.streams.clock import now_ms
from holdgate.streams.held.store import HeldStore

KEPT_MS = 30 * DAY_MS
"""As long as OpenAI keeps a response."""
MOST_ALIAS_CHARACTERS = 4096
REMOVED = "This call was removed by policy, and was not run."


class StoredResponses:
    def __init__(self, store: HeldStore, reader: ResponseReader, max_body: int) -> None:
        self._store = store
        self._reader = reader
        self._max_body = max_body

    async def redirect_retrieval(self, turn: Turn) -> None:
        """A retrieval gets the response that the agent's stream ended with, which is inspected as usual."""
        await self._store.sync()
        start, _, id = turn.exchange.path.rpartition("/")
        alias = self._store.recall(turn.caller.agent.org, id)
        if alias and alias.target.replace("_", "").replace("-", "").isalnum():
            turn.exchange.path = f"{start}/{alias.target}"

    async def mended(self, turn: Turn, body: bytes) -> bytes:
        """The very same object, unless the request refers to something that the provider has in another form."""
        org, request = turn.caller.agent.org, ModelRequest(turn.exchange, body, self._max_body)
        chained = self._store.remembers_for(org) and (request.encoding() or b"previous_response_id" in body)
        if not (chained or NOTICE_ID.encode() in body):
            return body

        def mend() -> bytes:
            with suppress(CannotFollowError, Unreadable):  # the provider will say what is wrong with it
                asked = plain_object(request.decoded(), "the request")
                alias = self._store.recall(org, values.string(asked, "previous_response_id"))
                if (changed := _mended(asked, alias)) != asked:
                    return Rewritten(values.dump(changed).encode())
            return body

        return await request.read_aside(body, request.encoding(), mend)

    async def mended_after_sync(self, turn: Turn, body: bytes) -> bytes:
        """For a request that the provider refused: another proxy may have written its alias a moment ago."""
        if b"previous_response_id" not in body:
            return body
        await self._store.sync()
        return await self.mended(turn, body)

    async def remember(self, turn: Turn, decided: Decided) -> None:
        """Before the agent gets the end of a response."""
        reply, response = decided.reply, decided.response
        removed = {each.call for each in reply.redactions if not each.paths} if reply else set()
        if response is None or not (decided.known_as or removed) or not self._store.active:
            return

        def read() -> Object:
            body = self._reader.decoded(response)
            return document_of("responses", body, not body.lstrip().startswith(b"{"))

        try:
            document = await ModelRequest(turn.exchange, b"", 0).read_aside_with(response, read)
            target, unanswered = values.string(document, "id"), _calls_among(document, removed)
        except (CannotFollowError, Unreadable):
            return  # it has no end, so nothing can continue from it
        id, agent = decided.known_as or target, turn.caller.agent
        if document.get("store") is False or not target or (id == target and not unanswered):
            return
        if len(id + target) + sum(len(each.call_id) for each in unanswered) > MOST_ALIAS_CHARACTERS:
            raise unreadable(
                f"the ids of the response and its removed calls are over {MOST_ALIAS_CHARACTERS} characters"
            )
        await self._store.remember(
            Alias(
                id=id,
                org=agent.org,
                key_id=agent.key_id,
                target=target,
                removed=unanswered,
                until=now_ms() + KEPT_MS,
            )
        )


def _calls_among(response: Object, numbers: set[int]) -> list[RemovedCall]:
    calls = [item for item in entries(response, "output") if items.is_call(item)]
    return [
        RemovedCall(type=call["type"], call_id=values.string(call, "call_id"))
        for number, call in enumerate(calls)
        if number in numbers and responses.is_answerable(call)
    ]


def _mended(request: Object, alias: Alias | None) -> Object:
    changes: Object = {"previous_response_id": alias.target} if alias else {}
    given = responses.input_of(request)
    answered = [item.get("call_id") for item in given]
    unanswered = (
        [call.model_dump() for call in alias.removed if call.call_id not in answered] if alias else []
    )
    whole = [
        *responses.results(unanswered, [REMOVED] * len(unanswered)),
        *map(_with_notice_spelled_out, given),
    ]
    return request | changes | ({"input": whole} if whole != given else {})


def _with_notice_spelled_out(item: Object) -> Object:
    """The provider has never seen a notice's id, and refuses a reference to it, or two items that share it."""
    if values.string(item, "id").startswith(NOTICE_ID):
        return {"role": "assistant", "content": NOTICE}
    return item
