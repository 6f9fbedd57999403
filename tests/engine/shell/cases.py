"""Model-labelled shell commands. They are data: nothing ever runs them."""

import json
from pathlib import Path

from holdgate.schemas.calls import Reading


def labelled(name):
    return [json.loads(line) for line in Path(__file__).with_name(f"{name}.jsonl").read_text().splitlines()]


def shell(command):
    return Reading("Bash", json.dumps({"command": command}))
