"""What the hook's process costs, against starting Python and the check itself.

    python -m tests.bench.hook [ROUNDS]

They are timed in turn against a real server, and the medians compared. Exits 1 over the budget.
"""

import json
import shlex
import statistics
import subprocess
import sys
import time

from holdgate.infra.hooks.plugin.holdgate_hook.gate import Gate as HookClient
from tests.infra.hooks.machine import CALLS, INTERACTIVE, Machine, verdict
from tests.support.gate import Gate, clean_environment
from tests.support.org import policy_of
from tests.support.provider import Provider

BUDGET = 3
HARNESS = "claude-code"


def medians_ms(steps, rounds):
    times = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            times[name].append((time.perf_counter() - start) * 1000)
    return {name: statistics.median(samples) for name, samples in times.items()}


def measure(gate, rounds):
    org, machine = gate.new_org(policy_of({"tool": "Bash.git", "verdict": "allow"})), Machine(gate.home)
    machine.install(HARNESS, gate.api_url, org.agent)
    event, client = CALLS[HARNESS], HookClient(gate.api_url, org.agent)
    words = shlex.split(machine.command(HARNESS).partition(" || ")[0])
    options = {
        "input": json.dumps(event).encode(),
        "env": clean_environment(gate.home, **INTERACTIVE),
        "capture_output": True,
        "check": True,
    }

    def hook():
        assert verdict(json.loads(subprocess.run(words, **options).stdout))[0] == "allow"

    def check():
        call = {"harness": HARNESS, "tool": event["tool_name"], "arguments": event["tool_input"]}
        assert client.check(call).decision == "allow"

    steps = {
        "python -c pass": lambda: subprocess.run([sys.executable, "-c", "pass"], **options),
        "python -I -S -c pass": lambda: subprocess.run([sys.executable, "-I", "-S", "-c", "pass"], **options),
        "check": check,
        "hook": hook,
    }
    return medians_ms(steps, rounds)


def main(rounds=100):
    with Provider() as provider, Gate(provider) as gate:
        times = measure(gate, int(rounds))
    for name, milliseconds in times.items():
        print(f"{name:<22}{milliseconds:7.1f} ms")
    ratio = (times["hook"] - times["check"]) / times["python -c pass"]
    print(
        f"The hook, less its check, takes {ratio:.2f} times as long as `python -c pass` (budget: {BUDGET})."
    )
    return int(ratio > BUDGET)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
