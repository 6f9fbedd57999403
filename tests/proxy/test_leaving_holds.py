"""A request that fails leaves nothing of its hold in the proxy."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from holdgate.proxy.followup.loop import FollowUps
from holdgate.proxy.governed.flow import GovernedFlow
from holdgate.proxy.governed.turn import Decided
from holdgate.proxy.holds.waiting import HeldResponse
from holdgate.schemas.commands import Detach, Reply
from holdgate.schemas.custody import Custody, StoredResponse
from holdgate.schemas.problems import RefusalError

RESPONSE = StoredResponse(status=200, headers=[], body=b"{}", streamed=False, followup=b"chain")


def flow_and_services():
    services = Mock()
    services.held.entries = {b"h1": Mock()}
    config = Mock(hold_memory=RESPONSE.size(), rejoin_window_ms=30_000)
    return GovernedFlow(config, services, Mock()), services


def ended_hold(flow, status, place, holder):
    outcome = asyncio.get_running_loop().create_future()
    outcome.set_result(Reply(id="h1", status=status))
    custody = Custody(place=place, offset=0, outlasts_refusal=True)
    copy = flow.holds._copies.keep_if_room(RESPONSE)
    return HeldResponse("h1", "acme", "key", b"", b"", outcome, custody, holder, copy)


async def test_an_approved_follow_up_that_cannot_be_spliced_now_is_left_for_a_rejoin(monkeypatch):
    flow, services = flow_and_services()
    hold = ended_hold(flow, "approved", "log", "h1")
    flow.holds._add(hold)
    flow._begin = AsyncMock(return_value=Decided(hold.outcome.result(), Mock(), hold, RESPONSE.followup))
    monkeypatch.setattr(FollowUps, "for_the_agent", AsyncMock(side_effect=RefusalError(503, "no room")))
    with pytest.raises(RefusalError):
        await flow.serve(Mock())
    assert len(flow.holds) == 0 and flow.holds._copies.keep_if_room(RESPONSE)
    assert [type(call.args[0]) for call in services.sender.tell.call_args_list] == [Detach]


async def test_a_denied_response_that_only_its_proxy_had_is_freed_when_its_resend_leaves():
    flow, _ = flow_and_services()
    flow.holds.park(ended_hold(flow, "denied", "proxy", ""))
    assert flow.holds._copies.keep_if_room(RESPONSE)
