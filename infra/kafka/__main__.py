"""`python -m holdgate.infra.kafka`: a broker in the foreground, or around one command."""

import argparse
import os
import signal
import subprocess
import sys

from holdgate.infra.kafka.broker import Broker
from holdgate.infra.kafka.install import BrokerError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _run(command: list[str], broker: Broker) -> int:
    """Runs the command to its end. Stop signals are passed on, so the broker outlives its client."""
    child = subprocess.Popen(command, env={**os.environ, "HOLDGATE_KAFKA": broker.bootstrap})
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, lambda number, _: child.send_signal(number))
    status = child.wait()
    return status if status >= 0 else 128 - status


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m holdgate.infra.kafka",
        description="Run Apache Kafka on loopback. Its data is removed when it stops.",
    )
    parser.add_argument("--port", type=_port, default=9092, help="default 9092; 0 picks a free one")
    parser.add_argument("command", nargs="*", help="after --: run this with HOLDGATE_KAFKA set, then stop")
    options = parser.parse_args()
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        with Broker(options.port) as broker:
            print(f"Kafka is ready on {broker.bootstrap}", file=sys.stderr)
            if options.command:
                return _run(options.command, broker)
            print(f"Try `holdgate up --kafka {broker.bootstrap}`. Ctrl-C stops it.", file=sys.stderr)
            broker.wait()
    except (BrokerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130 if options.command else 0
    return 0


if __name__ == "__main__":
    sys.exit(main())
