"""The topics that Holdgate needs: making them, and checking what exists."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from holdgate.streams.log.interface import DEFAULT_RECORD_BYTES, LogSetupError, LogUnavailableError, Topic
from holdgate.streams.log.kafka_config import KafkaConfig

_HOUR_MS = 3600 * 1000
_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_NO_LOSS = {"unclean.leader.election.enable": "false"}
_LARGE = {"max.message.bytes": str(DEFAULT_RECORD_BYTES)}
_COMPACT_SOON = {"segment.ms": str(_HOUR_MS), "max.compaction.lag.ms": str(24 * _HOUR_MS)}


class TopicPlan(NamedTuple):
    partitioned: bool
    required: dict[str, str]
    """Settings without which data is lost or a check is blind. Start-up refuses any other value."""
    advised: dict[str, str]


PLANS: dict[Topic, TopicPlan] = {
    "control": TopicPlan(False, _FOR_EVER | _NO_LOSS, _LARGE),
    "keys": TopicPlan(False, {"cleanup.policy": "compact"} | _NO_LOSS, _COMPACT_SOON),
    "commands": TopicPlan(
        True,
        {"cleanup.policy": "delete"},
        {"retention.ms": str(_HOUR_MS), "segment.ms": str(_HOUR_MS)} | _LARGE,
    ),
    "events": TopicPlan(True, _FOR_EVER | _NO_LOSS, _LARGE),
    "replies": TopicPlan(
        True,
        {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"},
        {"retention.ms": "600000", "segment.ms": "600000"} | _LARGE,
    ),
    "snapshots": TopicPlan(True, {"cleanup.policy": "compact"}, _COMPACT_SOON | _LARGE),
    "notifications": TopicPlan(True, {"cleanup.policy": "compact"}, _COMPACT_SOON | _LARGE),
}


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    settings: dict[str, str]


class Layout(NamedTuple):
    partitions: int
    max_message_bytes: int


def topic_specs(config: KafkaConfig, partitions: int, replication_factor: int | None) -> list[TopicSpec]:
    quorum = {"min.insync.replicas": "2"} if (replication_factor or 0) >= 3 else {}
    return [
        TopicSpec(
            config.topic(topic), partitions if plan.partitioned else 1, plan.required | plan.advised | quorum
        )
        for topic, plan in PLANS.items()
    ]


async def create_topics(config: KafkaConfig, partitions: int, replication_factor: int | None) -> None:
    """Makes the topics that are missing. With no factor given, each gets up to three replicas."""
    async with _admin(config) as admin:
        existing = await _partition_counts(admin, config)
        partitions = existing.get(config.topic("events"), partitions)
        factor = replication_factor or min(3, len((await admin.describe_cluster())["brokers"]))
        missing = [
            NewTopic(spec.name, spec.partitions, factor, topic_configs=spec.settings)
            for spec in topic_specs(config, partitions, factor)
            if spec.name not in existing
        ]
        if not missing:
            return
        for name, code, message, *_ in (await admin.create_topics(missing, timeout_ms=4500)).topic_errors:
            if code and for_code(code) is not TopicAlreadyExistsError:
                raise LogSetupError(
                    f"Kafka would not create the topic {name}: {message or for_code(code).__name__}"
                )
        for _ in range(100):  # a broker learns of a topic a moment after the controller makes it
            if len(await _partition_counts(admin, config)) == len(PLANS):
                return
            await asyncio.sleep(0.1)


async def check_topics(config: KafkaConfig) -> Layout:
    """Raises LogSetupError with every fault found."""
    async with _admin(config) as admin:
        counts = await _partition_counts(admin, config)
        if missing := [config.topic(topic) for topic in PLANS if config.topic(topic) not in counts]:
            raise LogSetupError(f"Kafka has no topic {', '.join(missing)}: run `holdgate init` first")
        responses = await admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, n) for n in counts]
        )
    settings: dict[str, dict[str, str]] = {}
    for code, message, _, name, entries in (resource for r in responses for resource in r.resources):
        if code:
            raise LogSetupError(f"cannot read the settings of the topic {name}: {message}")
        settings[name] = {entry[0]: entry[1] for entry in entries}

    partitions, faults = counts[config.topic("events")], []
    for topic, plan in PLANS.items():
        name, wanted = config.topic(topic), partitions if plan.partitioned else 1
        if counts[name] != wanted:
            faults.append(f"{name} has {counts[name]} partitions and needs {wanted}")
        faults += [
            f"{name} has {setting}={settings[name].get(setting)} and needs {value}"
            for setting, value in plan.required.items()
            if settings[name].get(setting) != value
        ]
    if faults:
        raise LogSetupError("Kafka's topics are set up wrongly: " + "; ".join(faults))
    large = [config.topic(topic) for topic, plan in PLANS.items() if "max.message.bytes" in plan.advised]
    return Layout(partitions, min(int(settings[name]["max.message.bytes"]) for name in large))


async def _partition_counts(admin: Any, config: KafkaConfig) -> dict[str, int]:
    ours = {config.topic(topic) for topic in PLANS}
    # Listing all topics, since asking for one by name makes it where the broker creates topics on demand.
    return {t["topic"]: len(t["partitions"]) for t in await admin.describe_topics() if t["topic"] in ours}


@asynccontextmanager
async def _admin(config: KafkaConfig) -> AsyncIterator[Any]:
    admin = AIOKafkaAdminClient(**config.client_options())
    try:
        await admin.start()
        yield admin
    except (KafkaError, OSError):
        raise LogUnavailableError(await config.why_unreachable()) from None
    finally:
        await admin.close()
