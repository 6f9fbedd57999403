"""Runs every check that the settings call for, side by side, each under a deadline."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack

from holdgate.infra.doctor import audit, kafka, services, stored
from holdgate.infra.doctor.diagnosis import Diagnosis
from holdgate.infra.errors import UserError
from holdgate.infra.server.storage import Storage, open_storage
from holdgate.infra.settings import Settings
from holdgate.schemas.codec import UndecodableError
from holdgate.streams.log.chain import ChainBrokenError
from holdgate.streams.log.interface import LogSetupError, LogUnavailableError
from holdgate.streams.projections.control_history import check_chain

_OPEN_S = 20
_CHECK_S = 10
_LOG_FAULTS = (LogUnavailableError, LogSetupError, UserError, ChainBrokenError, UndecodableError, OSError)
_TOPICS_FIX = "`holdgate init` makes missing topics, and `holdgate init --print` lists their settings"


async def examine(settings: Settings) -> list[Diagnosis]:
    groups = await asyncio.gather(
        _examine_storage(settings),
        services.check_upstreams(settings),
        services.check_identity_provider(settings),
    )
    return [finding for group in groups for finding in group]


async def _examine_storage(settings: Settings) -> list[Diagnosis]:
    """Without the log, the master key and ClickHouse are still checked as far as they can be."""
    async with AsyncExitStack() as stack:
        storage: Storage | None = None
        try:
            async with asyncio.timeout(_OPEN_S):
                storage = await stack.enter_async_context(open_storage(settings))
            await check_chain(storage.log)
        except _LOG_FAULTS as error:
            findings = [_unopened(settings, error)]
        else:
            if settings.kafka:
                findings = await _bounded("kafka", kafka.check_cluster(settings, storage.log))
            else:
                findings = stored.check_embedded_log(settings)
            findings.append(stored.check_formats(settings, storage.control))
            findings += [stored.check_policies(storage.control), stored.check_judge(storage.control)]
            findings += await services.check_named_upstreams(settings, storage)
        findings.append(stored.check_master_key(settings.master_key_path, storage))
        return findings + await _bounded("clickhouse", audit.check_audit(settings, storage))


def _unopened(settings: Settings, error: Exception) -> Diagnosis:
    cause = str(error) or f"not read within {_OPEN_S} s"
    if isinstance(error, ChainBrokenError | UndecodableError):
        return Diagnosis(
            "control", "failure", cause, "upgrade if the format is newer, or else restore a backup"
        )
    if not settings.kafka:
        return Diagnosis("log", "failure", cause, "check --data-dir. The first `holdgate up` makes the log")
    if isinstance(error, LogSetupError) and "topic" in cause:
        return Diagnosis("topics", "failure", cause, _TOPICS_FIX)
    return Diagnosis(
        "kafka", "failure", cause, "check --kafka, the --kafka-* flags and HOLDGATE_KAFKA_PASSWORD"
    )


async def _bounded(check: str, work: Awaitable[list[Diagnosis]]) -> list[Diagnosis]:
    try:
        return await asyncio.wait_for(work, _CHECK_S)
    except _LOG_FAULTS as error:
        cause = str(error) or f"no answer within {_CHECK_S} s"
        return [Diagnosis(check, "failure", cause, "look at that server's health, and run this again")]
