"""What time brings: deadlines, lapsed leases and checkpoints. Kept in memory, and rebuilt on a claim."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from holdgate.engine.judge.clearing import TIMED_OUT
from holdgate.engine.state import Hold, State
from holdgate.schemas.commands import Abandon, Checkpoint, Command, Detach, Expire, JudgeAnswer

LEASE_MS = 15_000
CHECKPOINT_MS = 60_000
_SCAN_MS = 1000
_STALL_MS = 2000
_ANSWER_MS = 1000
"""For a proxy that is asked whether it is alive."""
_UNASKED_ANSWER_MS = 2500
"""For one whose address a new owner has not learnt. It polls every two seconds."""


@dataclass(slots=True)
class _Lease:
    org: str
    holder: str
    renewed_at: int
    reply_to: str = ""


class Timers:
    def __init__(self, state: State, now: int) -> None:
        """Every hold starts with a whole lease, so that its holder has time to find the new owner."""
        self._leases: dict[str, _Lease] = {}
        self._deadlines: list[tuple[int, str, str]] = []
        self._scanned_at = self._signed_at = self._asked_at = self._awake_since = now
        self._state = state
        for name, org in state.orgs.items():
            for hold in org.holds.values():
                self.opened(hold, now)
            for id in org.deliveries:
                self.delivery_changed(name, id, "", now)

    def opened(self, hold: Hold, now: int) -> None:
        id, org = hold.request.id, hold.request.agent.org
        if hold.terms.leased:
            self._leases[id] = _Lease(org, "hook" if hold.request.session else "proxy", now)
        heapq.heappush(self._deadlines, (hold.terms.deadline, org, id))
        if hold.unanswered():
            heapq.heappush(self._deadlines, (hold.terms.judge_deadline, org, id))

    def renew(self, approval_id: str, reply_to: str, now: int) -> None:
        if lease := self._leases.get(approval_id):
            lease.renewed_at, lease.reply_to = now, reply_to

    def closed(self, org: str, approval_id: str) -> str:
        """Returns the address of whoever waits for the hold, if that is known."""
        lease, delivery = self._leases.get(approval_id), self._state.org(org).deliveries.get(approval_id)
        if delivery and delivery.awaited:
            heapq.heappush(self._deadlines, (delivery.until, org, approval_id))
        if not (delivery and delivery.attached):
            self._leases.pop(approval_id, None)
        return lease.reply_to if lease else ""

    def delivery_changed(self, name: str, id: str, reply_to: str, now: int) -> None:
        """A proxy's lease matters while it has the agent, or the only copy of the response."""
        org = self._state.org(name)
        delivery = org.deliveries[id]
        if delivery.attached:
            self._leases[id] = _Lease(name, "proxy", now, reply_to)
        elif not (id in org.holds and delivery.custody.place == "proxy"):
            self._leases.pop(id, None)
        if delivery.awaited and delivery.until:
            heapq.heappush(self._deadlines, (delivery.until, name, id))

    def silences(self, ids: list[str], waited_ms: int, now: int) -> tuple[list[str], dict[str, str]]:
        """For a request that has waited that long to rejoin one of these holds.

        Gives those whose proxy is taken for dead, and with their addresses those whose proxy may yet answer.
        Taking a live one for dead costs its agent a retry, and delivers nothing twice.
        """
        silent, doubted = [], {}
        for id in ids:
            lease = self._leases.get(id)
            if lease is None or (lease.reply_to and now - lease.renewed_at < waited_ms):
                continue
            if waited_ms >= _ANSWER_MS if lease.reply_to else now - lease.renewed_at >= _UNASKED_ANSWER_MS:
                silent.append(id)
            else:
                doubted[id] = lease.reply_to
        return silent, doubted

    def due(self, now: int, log_reachable_ms: float) -> Iterator[Command]:
        """No lease lapses over a time in which the log, or this process, could not have carried its renewal."""
        if now - self._asked_at > _STALL_MS:
            self._awake_since = now
        self._asked_at, not_after = now, now
        while self._deadlines and self._deadlines[0][0] <= now:
            at, name, id = heapq.heappop(self._deadlines)
            hold, delivery = self._state.org(name).holds.get(id), self._state.org(name).deliveries.get(id)
            if (hold and now >= hold.terms.deadline) or (delivery and delivery.has_lapsed(now)):
                yield Expire(id="", org=name, not_after=not_after, approval_id=id)
            if hold is None or at < min(hold.terms.judge_deadline, hold.terms.deadline):
                continue
            for task in hold.unanswered():
                yield JudgeAnswer(
                    id="", org=name, not_after=not_after, request_id=id, call=task.call, opinion=TIMED_OUT
                )
        if now - self._signed_at >= CHECKPOINT_MS:
            self._signed_at = now
            for name, org in self._state.orgs.items():
                if org.signed_length < org.chain_length:
                    yield Checkpoint(id="", org=name, not_after=not_after)
        if now - self._scanned_at < _SCAN_MS or min(log_reachable_ms, now - self._awake_since) < LEASE_MS:
            return
        self._scanned_at = now
        for id, lease in self._leases.items():
            if now - lease.renewed_at > LEASE_MS:
                yield self._lapse(id, lease, now)
                lease.renewed_at = now

    def _lapse(self, id: str, lease: _Lease, now: int) -> Command:
        delivery, detail = self._state.org(lease.org).deliveries.get(id), f"its {lease.holder} is gone"
        if not (delivery and delivery.custody.place in ("log", "client")):
            return Abandon(id="", org=lease.org, not_after=now, approval_id=id, detail=detail)
        return Detach(
            id="",
            org=lease.org,
            not_after=now,
            approval_id=id,
            holder=delivery.holder,
            detail=detail,
            ago_ms=now - lease.renewed_at,
        )
