"""One request's follow-ups: after each refusal, whether the model can be told, and what it then answers."""

from functools import partial
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from holdgate.proxy.config import ProxyConfig
from holdgate.proxy.followup import telling
from holdgate.proxy.followup.chain import Chain, Denial
from holdgate.proxy.followup.next_request import (
    DIALECTS,
    check_spliceable,
    document_of,
    follow_up,
    spliced_body,
)
from holdgate.proxy.followup.sameness import likenesses
from holdgate.proxy.governed.turn import AskModel, Decided, Turn
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.reading import ResponseReader
from holdgate.proxy.upstream.answer import Buffered
from holdgate.proxy.upstream.client import Rewritten
from holdgate.proxy.wire import FoundCalls, Unreadable
from holdgate.proxy.wire.dialect import CannotFollowError, Splice, require
from holdgate.proxy.wire.live import closing_events
from holdgate.schemas.commands import Reply
from holdgate.schemas.events import RELEASING
from holdgate.streams.crypto.sealing import Sealer

logger = structlog.get_logger()


class FollowedUp(NamedTuple):
    """The model's next response, which has yet to be decided."""

    request: ModelRequest
    """The agent's own."""
    response: Buffered
    chain: Chain


class FollowUps:
    """It keeps no body, and only what is particular to the agent's connection. The rest is in the chain."""

    def __init__(
        self, config: ProxyConfig, sealer: Sealer, reader: ResponseReader, ask_model: AskModel, turn: Turn
    ) -> None:
        self._config = config
        self._sealer = sealer
        self._reader = reader
        self._ask_model = ask_model
        self._turn = turn
        self._splice: Splice | None = None
        """Set once the agent's stream passes through it."""
        self._rejoined = False

    def take_up(self, followup: bytes) -> None:
        """For a stream that rejoins a hold, before any of it is sent."""
        chain, writer = Chain.unpack(followup), self._turn.writer
        self._rejoined = True
        if chain.told:
            writer.add_transform(self._begin_splice(chain))
        elif writer.resumed:  # it gets only a part of the body, which a follow-up would have to go on from
            writer.add_transform(self._begin_splice(chain).observe)

    async def tell(self, decided: Decided) -> FollowedUp | None:
        """None where the agent must get the refusal after all."""
        chain, reply, response = Chain.unpack(decided.followup), decided.reply, decided.response
        assert reply is not None
        try:
            require(chain.told < self._config.max_refusals, "--max-refusals has been reached")
            require(response and response.status == 200, "the refused response is gone, or was an error")
            assert response is not None
            return await self._tell(chain, reply, response)
        except (CannotFollowError, Unreadable) as error:
            logger.info("model_not_told", id=reply.id, cause=str(error))
            return None

    async def for_the_agent(self, decided: Decided) -> Decided:
        """The last step, as it is delivered: a refusal with its note, or a response that counts those before it."""
        chain, reply, response = Chain.unpack(decided.followup), decided.reply, decided.response
        decided = decided._replace(followup=b"", known_as=self._splice.id if self._splice else "")
        if response is None or not chain.told:
            return decided
        if reply and _is_for_a_repeat(reply):
            found = await self._reader.calls(self._turn.wire_format, self._request(chain), response)
            denial = chain.denial_of(found.calls[reply.refused_calls[0].call])
            return decided._replace(reply=denial.reply() if denial else reply)
        if chain.streamed or (reply and reply.status not in RELEASING):
            return decided
        splice = partial(spliced_body, self._turn.wire_format, chain, streamed=False)
        body = await self._request(chain).read_aside(
            response.body, response.encoding(), lambda: splice(self._reader.decoded(response))
        )
        return decided._replace(response=response.with_body(body))

    async def _tell(self, chain: Chain, reply: Reply, refused: Buffered) -> FollowedUp:
        turn, request = self._turn, self._request(chain)
        found = await self._reader.calls(turn.wire_format, request, refused)
        require(
            all(call.executed_by == "client" for call in found.calls), "the provider has already run a call"
        )
        texts = await self._results(chain, reply, found)

        def build() -> tuple[bytes, Chain]:
            document = document_of(turn.wire_format, self._reader.decoded(refused), found.streamed)
            return follow_up(turn.wire_format, chain, request.decoded(), document, texts)

        body, longer = await request.read_aside_with(refused, build)
        require(len(body) <= self._config.max_body, "the follow-up would be over --max-body")
        turn.exchange.draw(len(body))
        chain = replace(_with_denial(longer, reply, found), follows=reply.id, streamed=found.streamed)
        if found.streamed:
            await self._end_the_text(refused)
            turn.writer.next_response(self._begin_splice(chain))
        response = await self._ask_model(turn, Rewritten(body))
        require(response.status == 200, f"the provider answered the follow-up with {response.status}")
        check = partial(
            check_spliceable, turn.wire_format, chain, streamed=chain.streamed, limits=self._config.limits
        )
        await request.read_aside(
            response.body, response.encoding(), lambda: check(self._reader.decoded(response))
        )
        return FollowedUp(request, response, chain)

    async def _results(self, chain: Chain, reply: Reply, found: FoundCalls) -> list[str]:
        """A repeat gets the words that the first one got."""
        org, refused = self._turn.caller.agent.org, {}
        for each in reply.refused_calls:
            denial = chain.denial_of(found.calls[each.call])
            cause = denial.reply() if denial and _is_for_a_repeat(reply) else reply
            note = await self._sealer.unseal_text(org, cause.id, cause.note)
            refused[each.call] = telling.refusal_text(
                each.reason or cause.detail, note, again=cause is not reply
            )
        return telling.result_texts(len(found.calls), reply, refused, self._config.opaque)

    async def _end_the_text(self, refused: Buffered) -> None:
        """Closes the block that a live stream left open, so that the next response starts a new one."""
        wire_format, writer = self._turn.wire_format, self._turn.writer
        if writer.forwarded:
            await writer.forward(closing_events(wire_format, refused.body[writer.forwarded :]))
        if self._splice is None:
            self._splice = DIALECTS[wire_format].new_splice()
            self._splice.observe(refused.body[: writer.forwarded])
        require(not self._splice.unfinished, "the agent has the start of a block that cannot be closed")

    def _begin_splice(self, chain: Chain) -> Splice:
        """A client that was cut off may have kept what it had, which no thinking is bound to."""
        self._splice = self._splice or DIALECTS[self._turn.wire_format].new_splice()
        earlier = chain.earlier()
        if self._turn.writer.resumed or (self._rejoined and not chain.must_think):
            earlier = earlier._replace(thinking=())
        self._splice.begin(earlier)
        return self._splice

    def _request(self, chain: Chain) -> ModelRequest:
        return ModelRequest(self._turn.exchange, chain.request, self._config.max_body)


def _is_for_a_repeat(reply: Reply) -> bool:
    """It was never held, and no rule gave a reason."""
    return bool(reply.refused_calls) and not (reply.deadline or reply.refused_calls[0].reason)


def _with_denial(chain: Chain, reply: Reply, found: FoundCalls) -> Chain:
    """Only a hold's refusal is remembered. Policy rejects a call again without troubling anybody."""
    if not reply.deadline:
        return chain
    denied = [likeness for each in reply.refused_calls for likeness in likenesses(found.calls[each.call])]
    return replace(chain, denials=[*chain.denials, Denial.of(reply, denied)])
