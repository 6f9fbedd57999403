"""The floor for a worker: `python -m tests.bench.bare_worker BROKER PREFIX` appends what it fetches, and replies."""

import sys
from zlib import crc32

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from holdgate.streams.log.interface import DEFAULT_RECORD_BYTES


async def serve(broker, prefix):
    commands = TopicPartition(f"{prefix}.commands", 0)
    async with (
        AIOKafkaConsumer(bootstrap_servers=broker, auto_offset_reset="earliest") as consumer,
        AIOKafkaProducer(
            bootstrap_servers=broker, acks="all", max_request_size=DEFAULT_RECORD_BYTES
        ) as producer,
    ):
        consumer.assign([commands])
        while True:
            if fetched := await consumer.getmany(timeout_ms=1000):
                values = [message.value for message in fetched[commands]]
                await producer.send_and_wait(f"{prefix}.events", b"".join(values), partition=0)
                checksums = b" ".join(b"%d" % crc32(value) for value in values)
                await producer.send(f"{prefix}.replies", checksums, b"0/bench", partition=0)


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
