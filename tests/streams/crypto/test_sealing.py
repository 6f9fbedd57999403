from unittest.mock import AsyncMock

import pytest

from holdgate.schemas.durations import DAY_MS
from holdgate.streams.crypto.keyring import Keyring
from holdgate.streams.crypto.master_key import MasterKeyError, new_master_key
from holdgate.streams.crypto.retention import destroy_data_keys
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.log.interface import LogUnavailableError
from tests.support.cluster import Cluster, fresh_log
from tests.support.org import PAYMENTS


async def test_sealed_bytes_open_only_for_their_own_org_and_request(cluster):
    sealed = await cluster.sealer.seal("acme", "r1", b"secret")
    other = Sealer(Keyring(cluster.log, lambda: cluster.master_keys))
    assert b"secret" not in sealed
    assert await other.unseal_synced("acme", "r1", sealed) == b"secret"
    assert other.unseal("acme", "r2", sealed) is None
    assert other.unseal("globex", "r1", sealed) is None


async def test_a_key_that_cannot_be_looked_up_is_not_taken_to_be_gone(cluster):
    sealed, behind = (
        await cluster.sealer.seal("acme", "r1", b"secret"),
        Keyring(cluster.log, lambda: cluster.master_keys),
    )
    behind.sync = AsyncMock(side_effect=LogUnavailableError("away"))
    with pytest.raises(LogUnavailableError):
        await Sealer(behind).unseal_synced("acme", "r1", sealed)
    assert await Sealer(behind).unseal_text("acme", "r1", sealed) is None


async def test_another_master_key_is_named_as_the_cause(cluster):
    stranger = Keyring(cluster.log, lambda: [new_master_key()])
    await stranger.sync()
    with pytest.raises(MasterKeyError, match="not the one"):
        await stranger.make_lasting_keys()


async def test_destroying_a_days_key_spares_other_days_and_secrets(cluster):
    keyring, sealer = cluster.keyring, cluster.sealer
    old, secret = await sealer.seal("acme", "r1", b"old"), sealer.seal_secret("acme", "hook", b"kept")
    cluster.skew = DAY_MS
    new = await sealer.seal("acme", "r2", b"new")
    assert await destroy_data_keys(keyring, cluster.now()) == 1
    opened = [sealer.unseal("acme", *pair) for pair in (("r1", old), ("r2", new), ("hook", secret))]
    assert opened == [None, b"new", b"kept"]


async def test_a_destroyed_key_leaves_the_embedded_logs_files(tmp_path):
    async with fresh_log(tmp_path) as log:
        keyring = (await Cluster(log).set_up(PAYMENTS)).keyring
        await Sealer(keyring).seal("acme", "r1", b"old")
        (wrapped,) = [key.wrapped for key in keyring.keys.values() if key.purpose == "data"]

        def on_disk():
            return any(wrapped in file.read_bytes() for file in tmp_path.iterdir())

        assert on_disk()
        await destroy_data_keys(keyring, 2**62)
        assert not on_disk()
