"""How long classifying takes: `python -m tests.bench.classify`. Fails if a typical command takes 0.5 ms."""

import statistics
import sys
import timeit

from holdgate.engine.tools import classify
from holdgate.schemas.calls import Reading
from tests.engine.shell.cases import labelled, shell

TARGET_MS = 0.5
LARGE = {
    "1 MB of commands": "ls -la; " * 125_000,
    "1 MB here-document": "cat > a <<'X'\n" + "some text\n" * 100_000 + "X",
    "10,000 nested substitutions": "$(" * 10_000 + ")" * 10_000,
    "30 KB of broken syntax": 'a=("${ [[ <<' * 2_500,
    "30 KB pipeline": "a|" * 15_000 + "a",
    "30 KB of paths": "cat " + "a/*b " * 6_000,
}


def milliseconds(reading, number):
    return (
        min(timeit.repeat(lambda: classify(reading, "/home/dev/shop"), number=number, repeat=3))
        / number
        * 1e3
    )


def main():
    times = sorted(milliseconds(shell(case["command"]), 3) for case in labelled("sample"))
    median = statistics.median(times)
    print(
        f"{len(times)} commands: median {median:.3f} ms, 99th percentile {times[len(times) * 99 // 100]:.3f} ms"
    )
    print(f"a tool that no harness has: {milliseconds(Reading('transfer_usd', '{}'), 10_000) * 1e3:.2f} µs")
    for name, command in LARGE.items():
        print(f"{name}: {milliseconds(shell(command), 1):.0f} ms", flush=True)
    sys.exit(median >= TARGET_MS)


if __name__ == "__main__":
    main()
