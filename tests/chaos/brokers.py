"""Three Kafka nodes, each a broker and a controller."""

import asyncio
from contextlib import ExitStack, contextmanager

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from holdgate.infra.kafka.broker import Broker
from holdgate.streams.log.kafka_config import KafkaConfig
from tests.support.waiting import eventually, in_background

REPLICAS = 3
_PROPERTIES = {
    "offsets.topic.replication.factor": str(REPLICAS),
    "controller.quorum.fetch.timeout.ms": "1000",
    "controller.quorum.election.timeout.ms": "500",
}


class Brokers:
    def __init__(self, nodes):
        self.nodes = nodes
        self.bootstrap = ",".join(node.bootstrap for node in nodes.values())

    def leader_of(self, topic):
        """The node that leads the topic's first partition."""
        return self.nodes[eventually(self._partitions, "Kafka's metadata")[topic, 0]["leader"]]

    def wait_in_sync(self):
        def in_sync():
            return {len(partition["isr"]) for partition in self._partitions().values()} == {REPLICAS}

        eventually(in_sync, f"{REPLICAS} replicas of every partition to be in sync", 90)

    def _partitions(self):
        async def describe():
            admin = AIOKafkaAdminClient(**KafkaConfig(self.bootstrap).client_options())
            try:
                await admin.start()
                return await admin.describe_topics()
            except KafkaError:
                return []
            finally:
                await admin.close()

        return {(t["topic"], p["partition"]): p for t in asyncio.run(describe()) for p in t["partitions"]}


@contextmanager
def three_brokers():
    with ExitStack() as stack:
        nodes = {id: Broker(node_id=id, properties=_PROPERTIES) for id in range(1, REPLICAS + 1)}
        for node in nodes.values():
            stack.callback(node.close)
            node.properties["controller.quorum.voters"] = ",".join(other.voter for other in nodes.values())
        for starting in [in_background(node.start) for node in nodes.values()]:
            starting.result()
        yield Brokers(nodes)
