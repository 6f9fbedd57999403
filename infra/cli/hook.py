"""`holdgate hook`."""

import os
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from cyclopts import App, Parameter

from holdgate.infra.cli.client import Client
from holdgate.infra.cli.output import read_input, say
from holdgate.infra.errors import UserError
from holdgate.infra.hooks.install import HarnessName, Installation
from holdgate.infra.hooks.plugin.holdgate_hook.failure import HookError
from holdgate.infra.hooks.plugin.holdgate_hook.gate import BRIEF_SECONDS, Gate
from holdgate.schemas.text import visible

app = App(name="hook", help="Have a coding agent check its tool calls with Holdgate.")


@app.command
def install(
    harness: HarnessName,
    /,
    *,
    url: Annotated[str | None, Parameter(env_var="HOLDGATE_URL")] = None,
    token_file: Annotated[Path | None, Parameter(env_var="HOLDGATE_TOKEN_FILE")] = None,
    ca_cert: Annotated[Path | None, Parameter(env_var="HOLDGATE_CA_CERT")] = None,
    project: Path | None = None,
) -> None:
    """Set a harness up, and keep its other settings.

    Parameters
    ----------
    url
        The API's address. Default: that of a local `up`.
    token_file
        A file with the agent's key, unless the key itself is in HOLDGATE_TOKEN.
    ca_cert
        The authority that signed the API's certificate.
    project
        Only for the project in this folder. Default: for all of yours.
    """
    if not (token_file or os.environ.get("HOLDGATE_TOKEN", "").strip()):
        raise UserError(
            "the hook needs an agent's key: make one with `holdgate keys create --role agent`, "
            "and give it in --token-file or HOLDGATE_TOKEN"
        )
    client = Client(url=url, token_file=token_file)
    config = {"url": _plain(client.address()), "key": client.token(), "ca_pem": _authority(ca_cert)}
    with _installation(harness, project) as installation:
        installation.install(config)
        gate = Gate.load(str(installation.config))
    say(f"Installed the {harness} hook in {installation.folder}. Its key is in {installation.config}.")
    say("Restart Codex, and trust the hook in /hooks." if harness == "codex" else f"Restart {harness}.")
    if installation.settings and installation.settings.values.get("disableAllHooks"):
        _warn(f"the hook will not run while {installation.settings.file} sets disableAllHooks")
    _try_key(gate)


@app.command
def uninstall(harness: HarnessName, /, *, project: Path | None = None) -> None:
    """Remove a harness's hook and its copy of the key. The key itself works until it is revoked.

    Parameters
    ----------
    project
        The folder that `install` was given.
    """
    with _installation(harness, project) as installation:
        removed = installation.uninstall()
    say(f"Removed the {harness} hook." if removed else f"No {harness} hook is in {installation.folder}.")


@contextmanager
def _installation(harness: HarnessName, project: Path | None) -> Iterator[Installation]:
    if project and not project.is_dir():
        raise UserError(f"--project: {project} is not a folder")
    try:
        yield Installation(harness, project)
    except OSError as error:
        raise UserError(f"cannot change {error.filename or 'the settings'}: {error.strerror}") from None


def _plain(address: str) -> str:
    parts = urlsplit(address)
    if not (address.isascii() and address.isprintable()) or set(address) & set(" @?#"):
        raise UserError("--url: expected a host, port and path in ASCII, with no user name or query")
    return parts.geturl()


def _authority(ca_cert: Path | None) -> str:
    """Copied into the hook's configuration, so that the file may move."""
    if not ca_cert:
        return ""
    pem = read_input(ca_cert, 4 * 1024 * 1024).decode("ascii", "ignore")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError):
        raise UserError(f"--ca-cert: {ca_cert} holds no PEM certificate") from None
    return pem


def _try_key(gate: Gate) -> None:
    try:
        role = gate.request("GET", "/me", None, BRIEF_SECONDS).get("role")
    except HookError as error:
        _warn(f"{error}. Until that is put right, the hook denies every call")
    else:
        if role != "agent":
            _warn(f"this key's role is {role}, and the agent can read it: install again with an agent's key")


def _warn(message: str) -> None:
    print(f"holdgate: warning: {visible(message)}.", file=sys.stderr)
