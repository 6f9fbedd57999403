"""What `holdgate upstreams` and `holdgate mcp` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from holdgate.infra.cli.client import Client
from holdgate.infra.cli.output import read_text

_KEY_FILE_BYTES = 16 * 1024


@Parameter(name="*", negative="", group=Group("Connection", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class AddingClient(Client):
    """For a command whose --url and --key-file are the remote's."""

    url: Annotated[
        str | None, Parameter(name=["--api-url", "--broker-url", "--controlplane"], env_var="HOLDGATE_URL")
    ] = None
    """The API's address. Default: that of a local `up`."""
    key_file: Annotated[Path | None, Parameter(name="--zitadel-key", env_var="HOLDGATE_KEY_FILE")] = None
    """A service account's JSON key file, for --issuer."""


ADDING = AddingClient()
KeyFile = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]


def new_remote(
    name: str, url: str, org: str | None, group: str | None, key_file: Path | None
) -> dict[str, Any]:
    credential = read_text(key_file, _KEY_FILE_BYTES) if key_file else None
    return {"name": name, "url": url, "org": org, "group": group, "credential": credential}


def scope_of(remote: dict[str, Any]) -> str:
    return (
        f"group {remote['org']}/{remote['group']}"
        if remote["group"]
        else f"org {remote['org']}"
        if remote["org"]
        else "every org"
    )
