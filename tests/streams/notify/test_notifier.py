"""The notifier beside a decider, in this process."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from holdgate.schemas.codec import UndecodableError
from holdgate.schemas.control import WebhookAdded
from holdgate.schemas.notifications import Outbox, pack_outbox, unpack_outbox
from holdgate.streams.addresses import AddressGuard
from holdgate.streams.log.chain import Cursor
from holdgate.streams.notify import courier
from holdgate.streams.notify.config import NotifyConfig
from holdgate.streams.notify.notifier import Notifier
from holdgate.streams.notify.partition import saved_outbox
from tests.support.cluster import until
from tests.support.engine import call
from tests.support.receiver import Receiver

LOOPBACK = AddressGuard(allow_private=True)


@pytest.fixture
def broker():
    """What the log could change is tested end to end."""


@pytest.fixture
async def receiver(cluster):
    with Receiver() as receiver:
        secret = cluster.sealer.seal_secret("acme", "w", b"whsec_c2VjcmV0")
        webhook = WebhookAdded(
            id="w", org="acme", after=str(Cursor()), include_arguments=True, url=receiver.url, secret=secret
        )
        await cluster.control.write("adam", lambda _: [webhook])
        yield receiver


@asynccontextmanager
async def notifying(cluster, receiver, guard=LOOPBACK, give_up_ms=60_000, owned=(0,)):
    config = NotifyConfig(guard, receiver.url, None, give_up_ms)
    task = asyncio.create_task(
        Notifier(cluster.log, cluster.control, cluster.sealer, config).run(lambda: owned)
    )
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def hold(cluster, count=1):
    decider = await cluster.decider()
    commands = [await cluster.inspection(call("transfer_usd", amount=5000)) for _ in range(count)]
    for command in commands:
        await cluster.ask(decider, command)
    return [command.id for command in commands]


async def saved_backlog(cluster, where):
    async with asyncio.timeout(20):
        while True:
            backlog = (await saved_outbox(cluster.log, 0)).backlogs.get("w")
            if backlog and where(backlog):
                return backlog
            await asyncio.sleep(0.02)


async def test_a_notification_is_given_up_in_the_end(cluster, receiver):
    receiver.status = 500
    async with notifying(cluster, receiver, give_up_ms=900):
        await hold(cluster)
        backlog = await saved_backlog(cluster, lambda backlog: backlog.given_up)
    assert (backlog.given_up, backlog.threads) == (1, {})


async def test_a_full_backlog_gives_up_its_oldest(cluster, receiver, monkeypatch):
    monkeypatch.setattr(courier, "MAX_THREADS", 2)
    receiver.status = 500
    ids = await hold(cluster, 5)
    async with notifying(cluster, receiver):
        backlog = await saved_backlog(cluster, lambda backlog: backlog.given_up == 3)
    assert list(backlog.threads) == ids[3:]


async def test_an_address_that_is_no_longer_allowed_gets_nothing(cluster, receiver):
    await hold(cluster)
    async with notifying(cluster, receiver, AddressGuard()):
        backlog = await saved_backlog(cluster, lambda backlog: backlog.last_error)
    assert "not a public address" in backlog.last_error and not receiver.requests


async def test_the_next_owner_of_a_partition_delivers_what_is_owed(cluster, receiver):
    receiver.status, first_owns = 503, [0]
    async with notifying(cluster, receiver, owned=first_owns):
        ids = await hold(cluster, 6)
        await saved_backlog(cluster, lambda backlog: len(backlog.threads) == 6)
        first_owns.clear()
        await asyncio.sleep(0.5)
        receiver.status = 204
        async with notifying(cluster, receiver):
            await until(lambda: sum(request.status == 204 for request in receiver.requests) == 6)
    delivered = [request.json["data"] for request in receiver.delivered(6)]
    assert sorted(data["id"] for data in delivered) == sorted(ids)
    assert all("5000" in data["calls"][0]["arguments_text"] for data in delivered)


def test_an_outbox_of_a_newer_release_is_refused_by_name():
    packed = pack_outbox(Outbox("1.2.00"))
    assert unpack_outbox(packed) == Outbox("1.2.00")
    with pytest.raises(UndecodableError, match="format 2 is newer"):
        unpack_outbox(b"\x02" + packed[1:])
