"""What a role that serves requests needs of the log."""

from dataclasses import dataclass

from holdgate.streams.commands.gatekeeper import Gatekeeper
from holdgate.streams.commands.sender import Sender
from holdgate.streams.crypto.keyring import Keyring
from holdgate.streams.crypto.sealing import Sealer
from holdgate.streams.held.store import HeldStore
from holdgate.streams.log.interface import Log
from holdgate.streams.mcp.calls import McpCalls
from holdgate.streams.projections.control import Control


@dataclass(frozen=True, slots=True)
class Services:
    log: Log
    control: Control
    keyring: Keyring
    sealer: Sealer
    sender: Sender
    gatekeeper: Gatekeeper
    held: HeldStore
    mcp: McpCalls
