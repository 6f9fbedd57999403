"""The entry point."""

import gc
import io
import os
import sys
import threading
from importlib.metadata import version

from cyclopts import App, CycloptsError
from cyclopts.config import Env

from holdgate.infra.cli import (
    apply,
    approvals,
    audit,
    classify,
    console,
    doctor,
    grants,
    hook,
    inspect,
    judge,
    keys,
    limits,
    maintenance,
    mcp,
    notify,
    policy,
    replay,
    servers,
    suggest,
    upgrade,
    upstreams,
)
from holdgate.infra.errors import UserError
from holdgate.schemas.generations import UpgradeNeededError
from holdgate.schemas.text import visible

app = App(
    name="holdgate",
    help="A self-hosted gate for AI agents' tool calls.",
    version=lambda: version("holdgate"),
    result_action="return_value",
)
for server_command in (
    servers.up,
    servers.init,
    servers.serve,
    doctor.doctor,
    maintenance.backup,
    maintenance.restore,
):
    app.command(server_command, config=Env("HOLDGATE_", command=False))
for command in (servers.demo, console.console, inspect.inspect, classify.classify, upgrade.upgrade):
    app.command(command)
app.command(apply.apply)
app.command(replay.replay, version_flags=[])
policy.app.command(suggest.suggest)
for group in (
    keys.app,
    policy.app,
    approvals.app,
    grants.app,
    limits.app,
    audit.app,
    hook.app,
    judge.app,
    notify.app,
    upstreams.app,
    mcp.app,
):
    app.command(group)


def main() -> None:
    gc.set_threshold(20_000, 20, 50)  # by default, a fifth of a server's imports is spent on collecting
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may lack a character of somebody's text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except (CycloptsError, UserError, UpgradeNeededError) as error:
        print("holdgate:", visible(str(error), keep="\n"), file=sys.stderr)
        status = 2 if isinstance(error, CycloptsError) else 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    if threading.active_count() > 1:  # Faust's consumer thread cannot be stopped while its broker is down
        sys.stderr.flush()
        os._exit(status or 0)
    gc.freeze()  # or Python walks every object once more on its way out
    sys.exit(status)
