"""The steps of a governed request. No part of a call is sent before the decider's durable allow."""

import asyncio

from holdgate.proxy.config import ProxyConfig
from holdgate.proxy.context.background import Backgrounds
from holdgate.proxy.context.reading import conversation_of
from holdgate.proxy.followup.chain import Chain
from holdgate.proxy.followup.loop import FollowUps
from holdgate.proxy.followup.stored import StoredResponses
from holdgate.proxy.governed.live import fetch_live
from holdgate.proxy.governed.turn import Decided, Turn
from holdgate.proxy.holds.delivery import Delivery
from holdgate.proxy.holds.patience import patience_s
from holdgate.proxy.holds.resends import Resends
from holdgate.proxy.holds.storing import Draft
from holdgate.proxy.holds.waiting import HeldResponse, HeldResponses
from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.reading import ResponseReader
from holdgate.proxy.upstream.answer import Buffered
from holdgate.proxy.wire.adapters import ADAPTERS
from holdgate.schemas.commands import Capabilities, Reply
from holdgate.schemas.findings import Findings
from holdgate.streams.commands.gatekeeper import Question
from holdgate.streams.services import Services

CAPABILITIES = Capabilities()
_WITHOUT_REDACTION = Capabilities(redaction="refuse")


class GovernedFlow:
    def __init__(self, config: ProxyConfig, services: Services, reader: ResponseReader) -> None:
        self._config = config
        self._services = services
        self._reader = reader
        self.backgrounds = Backgrounds(services, reader)
        self._resends = Resends(config.rejoin_window_ms)
        self.holds = HeldResponses(config, services, self._resends)
        self._stored = StoredResponses(services.held, reader, config.max_body)
        self._delivery = Delivery(config, services.sealer, reader, self.holds, self._stored)

    async def serve(self, turn: Turn) -> None:
        """Each step takes the place of the last, so that no body is kept here during a wait."""
        follow_ups = FollowUps(self._config, self._services.sealer, self._reader, self._ask_model, turn)
        step = await self._settle(turn, await self._begin(turn, follow_ups))
        while step.followup:
            later = await self._follow_up(turn, step, follow_ups)
            del step
            step = await self._settle(turn, later)
            del later
        await self._delivery.answer(turn, step)

    async def _begin(self, turn: Turn, follow_ups: FollowUps) -> Decided | HeldResponse:
        """Returns before any wait, so that a hold keeps no body outside --hold-memory."""
        key_id, limit = turn.caller.agent.key_id, self._config.max_body
        if turn.exchange.method == "GET" and turn.wire_format == "responses":
            await self._stored.redirect_retrieval(turn)
        request = ModelRequest(turn.exchange, await turn.exchange.body(limit), limit)
        patience_s(turn.exchange)  # a bad value is refused before the model is paid for
        joined = await self.holds.rejoin(turn.caller.agent, request, turn.exchange)
        if isinstance(joined, Reply):
            return Decided(joined, None)
        if joined and await self._delivery.resume(turn, joined):
            if joined.is_stream and joined.custody and joined.custody.outlasts_refusal:
                follow_ups.take_up(await self._delivery.followup_of(joined))
            return joined
        if refusal := await self._resends.refusal_of(key_id, request):
            return Decided(refusal, None)
        chain = Chain(request.body) if turn.tells_model else None
        return await self._decide(turn, request, await self._ask_model(turn, request.body), chain)

    async def _follow_up(self, turn: Turn, decided: Decided, follow_ups: FollowUps) -> Decided | HeldResponse:
        """The model's next response if it can be told of a refusal. Otherwise the last step, with no chain."""
        if decided.reply and decided.reply.refused_calls and turn.tells_model:
            if decided.hold:
                self.holds.close(decided.hold)  # the log keeps it, in case the agent is cut off and returns
            if followed := await follow_ups.tell(decided):
                return await self._decide(turn, *followed)
        try:
            return await follow_ups.for_the_agent(decided)
        except BaseException:
            if decided.hold:
                self.holds.park(decided.hold)
            raise

    async def _ask_model(self, turn: Turn, body: bytes) -> Buffered:
        """The provider's whole response. `turn.writer.forwarded` says how much of it the agent has."""
        if turn.wire_format != "responses":
            return await self._fetch(turn, body)
        mended = await self._stored.mended(turn, body)
        response = await self._fetch(turn, mended)
        if response.status == 400 and (later := await self._stored.mended_after_sync(turn, body)) != mended:
            return await self._fetch(turn, later)
        return response

    async def _fetch(self, turn: Turn, body: bytes) -> Buffered:
        if turn.writer.live:
            return await fetch_live(turn, body, self._config.max_body)
        return await turn.upstream.fetch(turn.exchange, turn.caller, turn.route, body)

    async def _decide(
        self, turn: Turn, request: ModelRequest, response: Buffered, chain: Chain | None
    ) -> Decided | HeldResponse:
        agent = turn.caller.agent
        found, background = await self.backgrounds.with_calls(
            turn.exchange, turn.inquiry, turn.route, request, response
        )
        followup = chain.pack() if chain and (found.calls or chain.told) else b""
        if not found.calls:
            return Decided(None, response, None, followup)
        context = None
        if turn.inquiry.policy.context:
            headers, limit = turn.exchange.headers, self._config.max_body
            context = await conversation_of(
                headers, turn.wire_format, request, response, found.streamed, limit
            )
            context = context._replace(model=turn.route.model or context.model)
        room = self.holds.has_room_for(agent.org)
        continuable = turn.writer.live and ADAPTERS[turn.wire_format].continuable
        draft = Draft(self._services, agent, request, response, found.streamed, continuable, followup)
        reply = await turn.inquiry.ask(
            Question(
                Findings(found.calls, background=background),
                CAPABILITIES if turn.can_rewrite else _WITHOUT_REDACTION,
                room_to_hold=room,
                watched=True,
                context=context,
                store=draft.store if self._services.held.active else None,
                follows=chain.follows if chain else "",
                repeats=await asyncio.to_thread(chain.repeats, found.calls)
                if chain and chain.denials
                else (),
            )
        )
        # If the word `pending` was lost, a hold may have ended already. Its response must still be claimed.
        if reply.status == "pending" or (draft.custody and reply.deadline):
            return await self.holds.open(reply, draft)
        if draft.custody:
            await draft.discard()
        return Decided(reply, response, None, followup)

    async def _settle(self, turn: Turn, step: Decided | HeldResponse) -> Decided:
        if isinstance(step, Decided):
            return step
        turn.inquiry.stop_counting()
        turn.exchange.release()  # a held response is within --hold-memory, or on disk
        return await self._delivery.wait(turn, step)
