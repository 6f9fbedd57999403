"""Running MCP's own programs, each with an empty environment and a scratch home."""

import os
import subprocess
from contextlib import contextmanager

from holdgate.infra.kafka.ports import free_port
from tests.bench.processes import child, wait_listening
from tests.real.desk import PATIENCE_S
from tests.real.install import MCP_MODULES, PYTHON, node_folder
from tests.real.programs import AGENTS
from tests.support.gate import clean_environment

NODE = str(node_folder() / "node")


@contextmanager
def remote_server(file):
    port = free_port()
    with child([PYTHON, "-B", AGENTS / file, port]) as process:
        wait_listening(process, port)
        yield port


def run(home, *command):
    path = f"{MCP_MODULES / '.bin'}:{node_folder()}:{os.defpath}"
    environment = clean_environment(home, PATH=path, NODE_PATH=str(MCP_MODULES))
    return subprocess.run(
        list(map(str, command)),
        env=environment,
        cwd=home,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
