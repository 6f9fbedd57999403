"""Putting a response in the log, which the decider demands before it holds one."""

from contextlib import suppress

from holdgate.proxy.http.request import ModelRequest
from holdgate.proxy.upstream.answer import Buffered
from holdgate.schemas.custody import Custody, Header, HeldEntry, StoredResponse
from holdgate.schemas.verdicts import Agent
from holdgate.streams.crypto.sealing import Sealer, key_id_in
from holdgate.streams.log.interface import LogUnavailableError
from holdgate.streams.services import Services


def keyed(sealer: Sealer, key_id: str, digest: bytes) -> bytes:
    """So that a reader of the index can neither guess a request nor see that two keys sent the same."""
    return sealer.digest(key_id, digest)[:16]


class Draft:
    """A response that is about to be decided. Nothing is done with it unless it is to be held."""

    __slots__ = (
        "_continuable",
        "_entry",
        "_followup",
        "_services",
        "agent",
        "custody",
        "request",
        "response",
        "streamed",
    )

    def __init__(
        self,
        services: Services,
        agent: Agent,
        request: ModelRequest,
        response: Buffered,
        streamed: bool,
        continuable: bool,
        followup: bytes,
    ) -> None:
        self.agent = agent
        self.request = request
        self.response = response
        self.streamed = streamed
        self.custody: Custody | None = None
        self._services = services
        self._continuable = continuable
        self._followup = followup
        self._entry: HeldEntry | None = None

    def contents(self) -> StoredResponse:
        status, headers, body = self.response
        return StoredResponse(
            status=status,
            headers=[Header(name=name, value=value) for name, value in headers],
            body=body,
            streamed=self.streamed,
            followup=self._followup,
        )

    async def store(self, id: str) -> Custody:
        store, sealer, agent = self._services.held, self._services.sealer, self.agent
        contents = self.contents()
        # Of one that cannot fit, only as much is sealed as shows under which key its calls are.
        fitting = contents if store.fits(contents.size()) else contents.emptied()
        sealed = await store.seal(agent.org, id, fitting)
        stem, turns = await self.request.stem() if self._continuable and self.streamed else (b"", 0)
        self._entry = entry = HeldEntry(
            id=id,
            org=agent.org,
            key_id=agent.key_id,
            fingerprint=keyed(sealer, agent.key_id, await self.request.fingerprint()),
            gist=keyed(sealer, agent.key_id, await self.request.gist()),
            stem=stem and keyed(sealer, agent.key_id, stem),
            turns=turns,
            in_log=fitting is contents and store.fits(len(sealed)),
            sealing_key=key_id_in(sealed),
        )
        self.custody = Custody(
            place="log" if entry.in_log else "proxy",
            offset=await store.add(entry, sealed),
            outlasts_refusal=bool(self._followup),
        )
        return self.custody

    async def discard(self) -> None:
        """For one that was stored and then not held after all. What this leaves, the worker finds later."""
        if self._entry:
            with suppress(LogUnavailableError):
                await self._services.held.remove_response(self._entry)
                await self._services.held.remove(self._entry)
