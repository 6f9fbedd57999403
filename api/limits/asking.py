"""Putting a query to an org's decider."""

from msgspec.json import decode, encode

from holdgate.api.http.errors import ApiError
from holdgate.engine.history.queries import Answer, Query, answer_sealed_as
from holdgate.schemas.commands import ReadHistory
from holdgate.streams.clock import new_id
from holdgate.streams.services import Services


async def ask(services: Services, org: str, query: Query) -> Answer:
    id, sealer, sender = new_id(), services.sealer, services.sender
    sealed = await sealer.seal(org, id, encode(query))
    reply = await sender.ask(ReadHistory(id=id, org=org, not_after=sender.not_after(), query=sealed))
    packed = await sealer.unseal_synced(org, answer_sealed_as(id), reply.note)
    if packed is None:
        raise ApiError(503, f"the totals cannot be read: {reply.detail or 'their key is unknown here'}")
    return decode(packed, type=Answer)
