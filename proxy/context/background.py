"""What the rules over history need of a request: its ids, its earlier calls, and what the provider stores for it.

It is recorded under every policy, so that a rule which is written later can be replayed.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.json import Decoder

from holdgate.engine.policy.remembering.earlier import with_messages, with_unreadable_messages
from holdgate.engine.policy.remembering.keys import storable_id
from holdgate.proxy.context.ids import ids_of
from holdgate.proxy.http.exchange import Exchange, Headers
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.http.routes import Route
from holdgate.proxy.reading import ResponseReader
from holdgate.proxy.upstream.answer import Buffered
from holdgate.proxy.wire import Declared, FoundCalls, Unreadable, needs_repairs, with_repairs
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.proxy.wire.earlier import earlier_in
from holdgate.proxy.wire.lookup import text_at
from holdgate.schemas.calls import Call, WireFormat
from holdgate.schemas.history import NO_BACKGROUND, Background
from holdgate.schemas.problems import RefusalError
from holdgate.streams.commands.gatekeeper import Inquiry
from holdgate.streams.services import Services

_NEVER_SEEN = "unseen"
"""No request becomes this, since every real id gets a prefix."""
_ITS_RESPONSE = "response "
_INLINE_CALLS = 8
_FIRST_DATA = re.compile(rb"^data:(.*)$", re.MULTILINE)


class _Identified(Struct):
    id: str = ""
    response: "_Identified | None" = None
    interaction: "_Identified | None" = None


_decode_identified = Decoder(_Identified).decode


class Backgrounds:
    def __init__(self, services: Services, reader: ResponseReader) -> None:
        self._services = services
        self._reader = reader

    async def with_calls(
        self,
        exchange: Exchange,
        inquiry: Inquiry,
        route: Route,
        request: ModelRequest,
        response: Buffered,
    ) -> tuple[FoundCalls, Background]:
        """A response's calls and their background. Where it has none, the decider is told what it must remember."""
        assert route.wire_format
        found = await self._reader.as_written(route.wire_format, request, response)
        rules = inquiry.policy.remembering
        has_triggers = bool(rules and rules.triggers)
        if not (found.calls or has_triggers):
            return found, NO_BACKGROUND
        background = NO_BACKGROUND
        if self._services.control.directory.generation >= 2:
            background = await self._of_request(
                exchange, inquiry, route, route.wire_format, request, has_triggers
            )
            if background.becomes == _ITS_RESPONSE:
                read = partial(self._id_of, response, found.streamed)
                id = await request.read_aside(response.body, response.encoding(), read)
                background = background._replace(becomes=_response_thread(id))
        if found.calls:
            return await self._reader.repaired(found, request, response), background
        is_marked = background.session and any((background.triggers_met or {}).values())
        if route.creates and response.status == 200 and (background.becomes or is_marked):
            inquiry.remember(background)
        return found, background

    async def _of_request(
        self,
        exchange: Exchange,
        inquiry: Inquiry,
        route: Route,
        wire_format: WireFormat,
        request: ModelRequest,
        whole: bool,
    ) -> Background:
        if not route.asks_model:  # something stored, which is fetched again
            is_response = exchange.method == "GET" and ADAPTERS[wire_format].previous_field
            thread = _response_thread(exchange.path.rpartition("/")[2]) if is_response else ""
            return _identified(exchange.headers, {})._replace(continues=thread or _NEVER_SEEN, becomes=thread)
        read = partial(
            _read, exchange.headers, wire_format, partial(self._target_of, inquiry.agent.org), whole
        )
        background, calls = await request.read_parsed(read)
        if not route.model and (models := await request.models()):
            if len(models) > 1 and inquiry.enforced:
                raise RefusalError(
                    400, "the request names two models, so policy cannot know which answered", "not_allowed"
                )
            inquiry.describe(model=models[0])
        agent, rules = inquiry.agent, inquiry.policy.remembering
        if calls is None:
            return with_unreadable_messages(background, rules)
        if whole and len(calls) > _INLINE_CALLS:
            return await asyncio.to_thread(with_messages, background, calls, rules, agent)
        return with_messages(background, calls, rules, agent)

    def _target_of(self, org: str, id: str) -> str:
        """The response that an agent's stream ended with, where it knows that one by an earlier one's id."""
        alias = self._services.held.recall(org, id)
        return alias.target if alias else id

    def _id_of(self, response: Buffered, streamed: bool) -> str:
        try:
            body = self._reader.decoded(response)
            first = _FIRST_DATA.search(body) if streamed else None
            document = _decode_identified(first[1] if first else body)
        except (DecodeError, RecursionError, UnicodeError, Unreadable):
            return ""  # so whatever builds on it is unseen
        return (document.response or document.interaction or document).id


def _read(
    headers: Headers,
    wire_format: WireFormat,
    target_of: Callable[[str], str],
    whole: bool,
    views: Sequence[Any],
    declared: Declared,
) -> tuple[Background, list[Call] | None]:
    """None for messages that cannot be read."""
    request = views[0] if views and isinstance(views[0], dict) else {}
    background = _identified(headers, request)
    try:
        calls, refers_to_stored = earlier_in(views or (None,), not whole, wire_format)
        if whole and needs_repairs(calls, declared):
            calls = with_repairs(calls, declared)
    except Unreadable:
        return background, None
    if field := ADAPTERS[wire_format].previous_field:
        continues, becomes = _stored_history(request, field, target_of)
        is_doubtful = refers_to_stored or len(views) > 1
        background = background._replace(continues=_NEVER_SEEN if is_doubtful else continues, becomes=becomes)
    elif refers_to_stored:
        background = background._replace(continues=_NEVER_SEEN)
    return background, calls


def _identified(headers: Headers, request: dict[str, Any]) -> Background:
    user, session = ids_of(headers, request)
    return Background(storable_id(session), storable_id(user))


def _stored_history(request: dict[str, Any], field: str, target_of: Callable[[str], str]) -> tuple[str, str]:
    """What a request continues, and becomes. A background one runs on where the gate cannot see it."""
    previous = request.get(field)
    if conversation := request.get("conversation"):
        id = text_at(request, "conversation") or text_at(conversation, "id")
        thread = f"conversation {storable_id(id)}" if id else ""
        return (_NEVER_SEEN if previous or not thread else thread), thread
    becomes = "" if request.get("store") is False or request.get("background") else _ITS_RESPONSE
    if not previous:
        return "", becomes
    return (_response_thread(target_of(previous)) if isinstance(previous, str) else _NEVER_SEEN), becomes


def _response_thread(id: str) -> str:
    return _ITS_RESPONSE + storable_id(id) if id else ""
